"""What silos sum in a round, and what they make of the sum. See docs/training.md."""
