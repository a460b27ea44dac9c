"""The fedctl command."""
