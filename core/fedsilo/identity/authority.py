"""The federation's certificate authority."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedsilo.identity.credentials import Credentials
from fedsilo.identity.pem import key_from_pem, key_to_pem
from fedsilo.identity.principal import CLOCK_SLACK, Role

_CA_LIFETIME = timedelta(days=20 * 365)

_SERVES = {Role.HUB, Role.AGGREGATOR}


def new_tls_key() -> ec.EllipticCurvePrivateKey:
    # gRPC's TLS does not accept Ed25519 leaf keys.
    return ec.generate_private_key(ec.SECP256R1())


@dataclass(frozen=True)
class Authority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls) -> Authority:
        key = new_tls_key()
        name = _name("fedsilo federation CA")
        certificate = (
            _draft(name, name, key.public_key(), _CA_LIFETIME)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_key_usage(signs_certificates=True), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(key, certificate)

    @classmethod
    def from_pem(cls, key: bytes, certificate: bytes) -> Authority:
        return cls(
            key_from_pem(key, ec.EllipticCurvePrivateKey),
            x509.load_pem_x509_certificate(certificate),
        )

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)

    def certify(
        self,
        role: Role,
        name: str,
        key: ec.EllipticCurvePublicKey,
        lifetime: timedelta,
        hosts: Sequence[str] = (),
    ) -> bytes:
        """Only hubs and aggregators may serve, so no silo can pose as one."""
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if role in _SERVES:
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        names = [x509.UniformResourceIdentifier(role.uri(name)), *map(_host, hosts)]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        return (
            _draft(_name(f"fedsilo {role}"), self.certificate.subject, key, lifetime)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_key_usage(signs_certificates=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self.key, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )

    def issue(
        self, role: Role, name: str, lifetime: timedelta, hosts: Sequence[str] = ()
    ) -> Credentials:
        """Make a key as well, for the coordinator's own parts. A hospital makes its own."""
        key = new_tls_key()
        certificate = self.certify(role, name, key.public_key(), lifetime, hosts)
        return Credentials(self.certificate_pem, certificate, key_to_pem(key))


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SLACK)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
