"""Writing safetensors files straight from the arrays' memory.

The library reads them. Its own writers either hold two more copies of all the tensors, or go
through a temporary file of their own and report a full disk as a string.
"""

import json
import struct
from pathlib import Path
from typing import IO

import numpy as np

from fedsilo.digests import Tensors
from fedsilo.files import replacing


def save_tensors(path: Path, tensors: Tensors, notes: dict[str, str] | None = None) -> None:
    with replacing(path) as file:
        write_tensors(file, tensors, notes)


def write_tensors(file: IO[bytes], tensors: Tensors, notes: dict[str, str] | None = None) -> None:
    # The widest types come first, so that every tensor is aligned.
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))
    header: dict[str, object] = {"__metadata__": notes} if notes else {}
    end = 0
    for name in names:
        value = tensors[name]
        kind = "BOOL" if value.dtype == bool else f"{value.dtype.kind.upper()}{8 * value.itemsize}"
        span = [end, end := end + value.nbytes]
        header[name] = {"dtype": kind, "shape": value.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    file.writelines(np.ravel(tensors[name]).data for name in names)
