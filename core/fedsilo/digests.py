"""SHA-256 over values that cannot run into each other."""

import hashlib
from collections.abc import Mapping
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


def tensors_digest(tensors: Tensors) -> bytes:
    """Covers names, types, shapes and values, in any order."""
    return digest(
        *(
            digest(
                name, value.dtype.str, *value.shape, hashlib.sha256(np.ravel(value).data).digest()
            )
            for name, value in sorted(tensors.items())
        )
    )
