"""Strategies that also learn from unlabelled images. See docs/semi-supervised.md."""
