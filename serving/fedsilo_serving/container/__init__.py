"""The model container."""
