"""Signing and sealing. Both bind a message to its context, kind, sender and receiver."""

from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import mlkem, x25519
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from fedsilo.digests import digest
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.v1.secure_sum_pb2 import Signed

PROTOCOL_VERSION = 2
# Charters and certificates are stored with their signatures, so this outlasts protocol versions.
_SIGNATURE_VERSION = 1
# What sealing adds to a message: the two encapsulated keys and the tag.
SEALING_OVERHEAD = 1088 + 32 + 16

_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_X25519_BYTES = 32
# These are passed on to every silo as they came, so padding could push a notice past its limit.
_MOST_BYTES = {Signed.KIND_ENLISTMENT: 128, Signed.KIND_SNAPSHOT_REQUEST: 2048}


def binding(context: bytes, kind: int, sender: str, receiver: str) -> bytes:
    return digest("fedsilo", _SIGNATURE_VERSION, context, kind, sender, receiver)


@dataclass(frozen=True)
class Signer:
    name: str
    key: Ed25519PrivateKey

    @property
    def public_key(self) -> bytes:
        return self.key.public_key().public_bytes_raw()

    def sign(self, context: bytes, kind: Signed.Kind, payload: bytes, receiver: str = "") -> Signed:
        signature = self.key.sign(digest(binding(context, kind, self.name, receiver), payload))
        return Signed(
            kind=kind, sender=self.name, receiver=receiver, payload=payload, signature=signature
        )


def verify(
    message: Signed, key: bytes, context: bytes, kind: Signed.Kind, receiver: str = ""
) -> None:
    """Check the signature against what the reader expects, not what the message claims."""
    if len(message.payload) > _MOST_BYTES.get(kind, len(message.payload)):
        raise ProtocolViolation(f"the {describe(kind)} of {message.sender} is padded")
    signed = digest(binding(context, kind, message.sender, receiver), message.payload)
    try:
        if (message.kind, message.receiver) != (kind, receiver):
            raise InvalidSignature
        Ed25519PublicKey.from_public_bytes(key).verify(message.signature, signed)
    except InvalidSignature, ValueError:
        raise ProtocolViolation(
            f"the {describe(kind)} of {message.sender} is forged, or belongs elsewhere"
        ) from None


def describe(kind: Signed.Kind) -> str:
    return Signed.Kind.Name(kind).removeprefix("KIND_").replace("_", " ").lower()


class SealingKey:
    """X25519 with ML-KEM-768, so that recorded shares stay sealed against a quantum computer."""

    def __init__(self) -> None:
        lattice = mlkem.MLKEM768PrivateKey.generate()
        curve = x25519.X25519PrivateKey.generate()
        self._key = hpke.MLKEM768X25519PrivateKey(lattice, curve)
        self.public = (
            lattice.public_key().public_bytes_raw() + curve.public_key().public_bytes_raw()
        )

    def unseal(self, sealed: bytes, bound_to: bytes) -> bytes:
        try:
            return _SUITE.decrypt(sealed, self._key, bound_to)
        except InvalidTag, ValueError:
            raise ProtocolViolation("a sealed message does not open") from None


def seal(content: bytes, public: bytes, bound_to: bytes) -> bytes:
    try:
        key = hpke.MLKEM768X25519PublicKey(
            mlkem.MLKEM768PublicKey.from_public_bytes(public[:-_X25519_BYTES]),
            x25519.X25519PublicKey.from_public_bytes(public[-_X25519_BYTES:]),
        )
        return _SUITE.encrypt(content, key, bound_to)
    except ValueError:
        raise ProtocolViolation("a sealing key is malformed") from None
