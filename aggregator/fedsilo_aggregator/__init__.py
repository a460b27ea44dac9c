"""Runs one job: leads its steps and adds ciphertexts that it cannot open."""
