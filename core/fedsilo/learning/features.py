"""A frozen backbone's features: computed once for each image, and kept on disk."""

import json
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fedsilo.data.sample import Sample
from fedsilo.digests import digest
from fedsilo.learning.augmentation import view
from fedsilo.learning.network import Network

# Part of the key: raise it when decoding or preprocessing changes.
_VERSION = 1


def feature_matrix(
    network: Network,
    samples: Sequence[Sample],
    cache: Path,
    load: Callable[[Sequence[Sample]], Iterable[torch.Tensor]],
    view_number: int = 0,
) -> NDArray[np.float32]:
    """A row for each sample, mapped from a temporary file so that it need not fit in memory."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    weights = network.backbone_digest()
    with closing(_open(cache / f"{_key(network, weights, view_number)}.sqlite")) as known:

        def look_up(sample: Sample) -> bytes | None:
            query = "SELECT features FROM images WHERE digest = ?"
            row = known.execute(query, [sample.digest]).fetchone()
            return row[0] if row else None

        missing = [sample for sample in samples if look_up(sample) is None]
        digests = (sample.digest for sample in missing)
        views = (view(images, view_number) for images in load(missing))
        for rows in network.backbone(weights).rows(views) if missing else ():
            with known:
                new = [(next(digests), row.astype("<f4").tobytes()) for row in rows]
                known.executemany("INSERT OR IGNORE INTO images VALUES (?, ?)", new)
        with tempfile.TemporaryFile(dir=cache) as file:
            for sample in samples:
                file.write(look_up(sample) or b"")
            file.flush()
            return np.asarray(np.memmap(file, "<f4", "r")).reshape(len(samples), -1)


def _key(network: Network, weights: bytes, view_number: int) -> str:
    """Covers the backbone's weights, the preprocessing and the arithmetic, and not the classes."""
    settings = [network.config[key] for key in ("architecture", "model_args", "pretrained_cfg")]
    described = json.dumps(settings, sort_keys=True)
    arithmetic = f"float32 on {network.device.type}"
    return digest(_VERSION, weights, described, arithmetic, view_number).hex()[:32]


def _open(path: Path) -> sqlite3.Connection:
    # Several agents may share a cache.
    database = sqlite3.connect(path, timeout=600)
    database.execute("CREATE TABLE IF NOT EXISTS images (digest TEXT PRIMARY KEY, features BLOB)")
    return database
