"""SHA-256 over values that cannot run into each other."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = Mapping[str, NDArray[Any]]


def digest(*parts: bytes | str | int) -> bytes:
    hasher = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else str(part).encode()
        hasher.update(len(content).to_bytes(8, "little"))
        hasher.update(content)
    return hasher.digest()


def tensors_digest(tensors: Tensors, names: Iterable[str] | None = None) -> bytes:
    """Covers names, types, shapes and values, in any order. Takes one tensor at a time."""

    def of(name: str, value: NDArray[Any]) -> bytes:
        content = hashlib.sha256(np.ravel(value).data).digest()
        return digest(name, value.dtype.str, *value.shape, content)

    return digest(
        *(of(name, tensors[name]) for name in sorted(tensors if names is None else names))
    )


def file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
