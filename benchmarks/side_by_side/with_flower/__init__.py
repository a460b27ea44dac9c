"""Flower's contender. It runs in an environment of its own, from requirements.txt."""
