"""The task scheduler. It handles only sealed bytes, and holds no key and no model."""
