"""Scoring a folder or a manifest into a table, in this process or on Spark."""
