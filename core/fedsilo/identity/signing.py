"""A silo's lasting Ed25519 key, whose fingerprint other hospitals approve."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedsilo.files import is_present, write_file
from fedsilo.identity.pem import key_from_pem, key_to_pem


def load_signing_key(path: Path) -> Ed25519PrivateKey:
    """Read the key, making it on first use."""
    if not is_present(path):
        write_file(path, key_to_pem(Ed25519PrivateKey.generate()))
    return key_from_pem(path.read_bytes(), Ed25519PrivateKey)
