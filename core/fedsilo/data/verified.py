"""The images that have passed a check before. Hashing one costs far less than decoding it."""

from contextlib import suppress
from pathlib import Path

import PIL

# Part of the file's name: raise it when the decoder starts to refuse more.
_VERSION = 1


class Verified:
    """A digest on each line. Several programs may append, and a damaged line matches nothing."""

    def __init__(self, cache: Path) -> None:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = cache / f"verified-{_VERSION}-pillow-{PIL.__version__}.txt"
        self._digests: set[str] = set()
        with suppress(FileNotFoundError):
            self._digests = set(self._path.read_text("ascii", "replace").split())

    def __contains__(self, digest: object) -> bool:
        return digest in self._digests

    def add(self, digests: set[str]) -> None:
        if new := digests - self._digests:
            with self._path.open("a") as file:
                file.write("".join(f"\n{digest}" for digest in new))
            self._digests |= new
