"""The short form of a signing key that people compare."""

import hashlib


def fingerprint(public_key: bytes) -> str:
    """128 bits, grouped for reading aloud."""
    return hashlib.sha256(public_key).digest()[:16].hex("-", 2)
