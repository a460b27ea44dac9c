"""Private keys as PEM."""

from collections.abc import Callable
from typing import cast

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from fedsilo.errors import FedsiloError


def key_to_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def key_from_pem[Key](pem: bytes, kind: Callable[..., Key]) -> Key:
    try:
        key = serialization.load_pem_private_key(pem, None)
    except ValueError:
        raise FedsiloError("A private key file is damaged. Restore it from a backup.") from None
    if not isinstance(key, cast(type, kind)):
        raise FedsiloError("A private key file holds the wrong kind of key.")
    return cast(Key, key)
