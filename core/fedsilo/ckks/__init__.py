"""Secret-key CKKS with coefficient encoding, under keys that add up."""
