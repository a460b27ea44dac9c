"""A released model: a folder that plain timm loads as `local-dir:FOLDER`."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from fedsilo.digests import Tensors, digest, tensors_digest
from fedsilo.files import write_file

WEIGHTS_FILE = "model.safetensors"
CONFIG_FILE = "config.json"
RESULT_FILE = "result.json"
FORMAT_VERSION = 1


def model_digest(frozen_digest: bytes, trained_digest: bytes) -> bytes:
    """In two parts, so that a frozen backbone is hashed once and not every round."""
    return digest("model", frozen_digest, trained_digest)


def digest_of_model(tensors: Tensors, trained: Collection[str]) -> bytes:
    return model_digest(
        tensors_digest({name: tensors[name] for name in tensors if name not in trained}),
        tensors_digest({name: tensors[name] for name in tensors if name in trained}),
    )


def serialise(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    # safetensors would write a strided array's memory as it lies.
    plain = {name: np.asarray(value, order="C") for name, value in tensors.items()}
    return safetensors.numpy.save(plain, metadata)


def write_model(folder: Path, tensors: Tensors, config: Mapping[str, Any]) -> None:
    write_file(folder / WEIGHTS_FILE, serialise(tensors), mode=0o644)
    write_file(folder / CONFIG_FILE, json.dumps(config, indent=2).encode(), mode=0o644)
