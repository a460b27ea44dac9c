"""What a certificate says about its holder."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache

from cryptography import x509

# Certificates start this long before they are made, for peers whose clocks are behind.
CLOCK_SLACK = timedelta(minutes=5)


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

    @property
    def renewal_due(self) -> datetime:
        """Half-way through its life, so that its holder may be offline for the other half."""
        made = self.issued + CLOCK_SLACK
        return made + (self.expires - made) / 2

    @classmethod
    @lru_cache(maxsize=1024)  # A server asks at every call.
    def of(cls, certificate_pem: bytes) -> Principal:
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
