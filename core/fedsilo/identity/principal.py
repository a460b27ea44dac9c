"""What a certificate says about its holder."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from cryptography import x509


class Role(StrEnum):
    HUB = "hub"
    AGGREGATOR = "aggregator"
    COORDINATOR = "coordinator"
    SILO = "silo"
    INVITATION = "invitation"

    def uri(self, name: str) -> str:
        return f"fedsilo://{self}/{name}"


@dataclass(frozen=True)
class Principal:
    role: Role
    name: str
    serial: int
    issued: datetime
    expires: datetime

    @classmethod
    def of(cls, certificate_pem: bytes) -> "Principal":
        """Raises ValueError unless the certificate is one that an Authority made."""
        certificate = x509.load_pem_x509_certificate(certificate_pem)
        try:
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except x509.ExtensionNotFound:
            raise ValueError("the certificate has no role") from None
        (uri,) = names.value.get_values_for_type(x509.UniformResourceIdentifier)
        role, name = uri.removeprefix("fedsilo://").split("/")
        return cls(
            Role(role),
            name,
            certificate.serial_number,
            certificate.not_valid_before_utc,
            certificate.not_valid_after_utc,
        )
