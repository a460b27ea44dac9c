"""One party's side of mutual TLS."""

from dataclasses import dataclass, field
from pathlib import Path

from fedsilo.files import write_file
from fedsilo.identity.principal import Principal


@dataclass(frozen=True)
class Credentials:
    """All in PEM. On disk they have the names of a Kubernetes TLS Secret's keys."""

    ca: bytes
    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def read(cls, folder: Path) -> Credentials:
        return cls(*((folder / name).read_bytes() for name in ("ca.crt", "tls.crt", "tls.key")))

    def files(self) -> dict[str, bytes]:
        return {"ca.crt": self.ca, "tls.crt": self.certificate, "tls.key": self.key}

    def write(self, folder: Path) -> None:
        for name, content in self.files().items():
            write_file(folder / name, content)

    @property
    def principal(self) -> Principal:
        return Principal.of(self.certificate)
