"""What every part of fedsilo shares."""
