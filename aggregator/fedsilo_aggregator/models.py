"""The two models that the aggregator ever holds: the one it hands out, and the released one."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from fedsilo.files import replacing
from fedsilo.learning.release import (
    WEIGHTS_FILE,
    decision_in,
    digest_of_model,
    digest_of_start,
    fits_preprocessing,
    write_config,
)
from fedsilo.metrics.decision import Decision
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.plan import Census

START_FILE = "start.safetensors"
LENT_FILE = "lent.safetensors"


def start_digest(path: Path) -> bytes:
    with _opened(path) as tensors:
        return digest_of_start(tensors, tensors.decision)


def accept_model(upload: Path, certified_digest: bytes, census: Census, folder: Path) -> None:
    """One silo sends the model, so it counts only if it is the one that a threshold signed."""
    # Checked as a copy, which a stream that is still open cannot write to.
    with replacing(folder / WEIGHTS_FILE, mode=0o644) as copy:
        with suppress(FileNotFoundError), upload.open("rb") as received:
            shutil.copyfileobj(received, copy)
        copy.flush()
        with _opened(Path(copy.name)) as tensors:
            digest = digest_of_model(tensors, {field.name for field in census.trained})
            if (digest, tensors.decision) != (certified_digest, Decision.of(census.config)):
                raise ProtocolViolation("the model is not the one that the silos signed")
            if not fits_preprocessing(tensors.notes, census.config):
                raise ProtocolViolation("the model names other preprocessing than the job's")
    write_config(folder, census.config)


class _OnDisk(Mapping[str, NDArray[Any]]):
    """Reads a tensor when it is asked for, so that no model need fit in memory."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.notes = file.metadata()
        self.decision = decision_in(self.notes)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.asarray(self._file.get_tensor(name))

    def __iter__(self) -> Iterator[str]:
        yield from self._file.keys()

    def __len__(self) -> int:
        return len(self._file.keys())


@contextmanager
def _opened(path: Path) -> Iterator[_OnDisk]:
    try:
        with safe_open(path, "numpy", backend="pread") as file:
            yield _OnDisk(file)
    except SafetensorError, TypeError, ValidationError:
        raise ProtocolViolation("the model is not a whole safetensors file") from None
