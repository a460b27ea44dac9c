"""Uploads on disk, and their sum. Memory holds one piece of each at a time."""

import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from fedsilo.ckks import cipher
from fedsilo.digests import file_digest
from fedsilo.files import read_pieces, replacing


class Spool:
    """Nothing here outlives an attempt, so a restart begins with it empty."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)

    def path(self, blob: str, silo: str = "") -> Path:
        return self._folder / f"{blob}.{silo}"

    def size(self, blob: str, silo: str) -> int:
        path = self.path(blob, silo)
        return path.stat().st_size if path.exists() else 0

    def write(self, blob: str, silo: str, offset: int, data: bytes) -> None:
        """By position, as a stream that was cut off may still be writing the same bytes."""
        with os.fdopen(
            os.open(self.path(blob, silo), os.O_WRONLY | os.O_CREAT, 0o600), "wb"
        ) as file:
            file.seek(offset)
            file.write(data)

    def digest(self, blob: str, silo: str) -> bytes:
        return file_digest(self.path(blob, silo))

    def add(self, blob: str, silos: Sequence[str], total: str) -> None:
        with ExitStack() as stack:
            uploads = [stack.enter_context(self.path(blob, silo).open("rb")) for silo in silos]
            out = stack.enter_context(replacing(self.path(total), durable=False))
            readers = [read_pieces(upload, cipher.PIECE_BYTES) for upload in uploads]
            for pieces in zip(*readers, strict=True):
                out.write(cipher.add(np.frombuffer(piece, cipher.WORD) for piece in pieces).data)

    def keep_only(self, blobs: Collection[str]) -> None:
        for path in self._folder.iterdir():
            if not path.name.startswith(".") and path.name.partition(".")[0] not in blobs:
                path.unlink(missing_ok=True)
