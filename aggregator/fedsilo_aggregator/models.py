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

from fedsilo.files import replacing, write_file
from fedsilo.learning.release import (
    WEIGHTS_FILE,
    decision_in,
    digest_of_model,
    digest_of_start,
    serialise,
    write_config,
)
from fedsilo.metrics.decision import Decision
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.plan import Census
from fedsilo.spec.settings import AggregatorSettings

START_FILE = "start.safetensors"


def prepare_start(settings: AggregatorSettings) -> bytes | None:
    """The digest of the starting model that the aggregator supplies, or nothing if the silos load
    their own. None while the model of an earlier job is still to be handed over."""
    model, path = settings.terms.model, settings.state / START_FILE
    if model.start_from and not path.exists():
        return None
    if model.weights == "pretrained" and not model.start_from:
        return b""
    if not path.exists():
        # Only this case needs torch, and its memory.
        from fedsilo.learning.network import Network
        from fedsilo.learning.weights import find_weights

        weights = find_weights(model.name, settings.weights) if model.weights == "relayed" else None
        write_file(path, serialise(Network(settings.terms, pretrained=weights).whole()))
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
    write_config(folder, census.config)


def accept_start(upload: Path, settings: AggregatorSettings) -> bytes:
    with _opened(upload) as tensors:
        digest = digest_of_start(tensors, tensors.decision)
    upload.replace(settings.state / START_FILE)
    return digest


class _OnDisk(Mapping[str, NDArray[Any]]):
    """Reads a tensor when it is asked for, so that no model need fit in memory."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.decision = decision_in(file.metadata())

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
    except (SafetensorError, TypeError, ValidationError):
        raise ProtocolViolation("the model is not a whole safetensors file") from None
