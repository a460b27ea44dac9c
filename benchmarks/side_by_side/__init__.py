"""fedsilo, NVIDIA FLARE and Flower on the same work, each in its own environment."""
