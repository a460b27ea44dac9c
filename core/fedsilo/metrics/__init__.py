"""Scores of a classifier, computed from counts that silos can add up under encryption."""
