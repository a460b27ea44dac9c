"""NVIDIA FLARE as a contender."""
