"""A served tool's key pair, which comes from one secret that all its replicas share."""

import base64
import hashlib
import secrets
from pathlib import Path

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import mlkem, x25519

from fedsilo.errors import FedsiloError

_X25519_BYTES = 32
_MLKEM_SEED_BYTES = 64
_LEAST_SECRET_LENGTH = 32


def new_secret() -> str:
    """For a tool's key, or for a token."""
    return secrets.token_hex(32)


def read_secret(path: Path) -> str:
    secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if len(secret) < _LEAST_SECRET_LENGTH or not (secret.isascii() and secret.isprintable()):
        raise FedsiloError(
            f"{path} must hold one line of {_LEAST_SECRET_LENGTH} or more random ASCII characters. "
            "`openssl rand -hex 32` makes one."
        )
    return secret


def private_key(secret: str) -> hpke.MLKEM768X25519PrivateKey:
    return hpke.MLKEM768X25519PrivateKey(*_halves(secret))


def public_key(secret: str) -> str:
    """One line of base64."""
    raw = b"".join(half.public_key().public_bytes_raw() for half in _halves(secret))
    return base64.b64encode(raw).decode()


def parse_public_key(text: str) -> hpke.MLKEM768X25519PublicKey:
    try:
        raw = base64.b64decode("".join(text.split()), validate=True)
        return hpke.MLKEM768X25519PublicKey(
            mlkem.MLKEM768PublicKey.from_public_bytes(raw[:-_X25519_BYTES]),
            x25519.X25519PublicKey.from_public_bytes(raw[-_X25519_BYTES:]),
        )
    except ValueError:
        raise FedsiloError(
            "That is not a tool's whole public key. `fedsilo-serving public-key` prints it."
        ) from None


def _halves(secret: str) -> tuple[mlkem.MLKEM768PrivateKey, x25519.X25519PrivateKey]:
    hasher = hashlib.shake_256(b"fedsilo tool key 1 " + secret.encode())
    seed = hasher.digest(_MLKEM_SEED_BYTES + _X25519_BYTES)
    return (
        mlkem.MLKEM768PrivateKey.from_seed_bytes(seed[:_MLKEM_SEED_BYTES]),
        x25519.X25519PrivateKey.from_private_bytes(seed[_MLKEM_SEED_BYTES:]),
    )
