"""A silo's request for a certificate. It proves that the silo holds both of its keys."""

from dataclasses import dataclass

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from google.protobuf.message import DecodeError

from fedsilo.digests import digest
from fedsilo.errors import ReportableError
from fedsilo.v1.federation_pb2 import CertificateRequest

_MOST_BYTES = 2048


def make_request(
    silo: str, tls_key: ec.EllipticCurvePrivateKey, signing_key: Ed25519PrivateKey
) -> CertificateRequest:
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    csr = builder.sign(tls_key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)
    return CertificateRequest(
        csr=csr,
        signing_key=signing_key.public_key().public_bytes_raw(),
        signature=signing_key.sign(digest("certificate request", silo, csr)),
    )


@dataclass(frozen=True)
class CheckedRequest:
    content: bytes
    """The serialised request. The hub passes it on, and the operator checks it again."""

    tls_key: ec.EllipticCurvePublicKey
    signing_key: bytes

    @classmethod
    def of(cls, silo: str, content: bytes) -> CheckedRequest:
        try:
            request = CertificateRequest.FromString(content[:_MOST_BYTES])
            signed = digest("certificate request", silo, request.csr)
            Ed25519PublicKey.from_public_bytes(request.signing_key).verify(
                request.signature, signed
            )
            csr = x509.load_der_x509_csr(request.csr)
            key = csr.public_key()
            is_p256 = isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == "secp256r1"
            if is_p256 and csr.is_signature_valid and len(content) <= _MOST_BYTES:
                assert isinstance(key, ec.EllipticCurvePublicKey)
                return cls(content, key, request.signing_key)
        except (
            DecodeError,
            InvalidSignature,
            UnsupportedAlgorithm,
            ValueError,
            x509.InvalidVersion,
        ):
            pass
        raise ReportableError("the certificate request is malformed")

    @property
    def key_id(self) -> str:
        """The same for a repeat of the request, whose bytes may differ."""
        point = self.tls_key.public_bytes(
            serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
        )
        return digest(point, self.signing_key).hex()[:32]
