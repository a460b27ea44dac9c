"""Differential privacy: each silo adds the whole noise itself. See docs/privacy.md."""
