"""A frozen backbone's features: computed once for each image, and kept on disk."""

import json
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched, chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fedsilo.data.sample import Sample
from fedsilo.digests import digest
from fedsilo.errors import ReportableError
from fedsilo.learning.augmentation import view
from fedsilo.learning.network import Network

# Part of the key: raise it when decoding or preprocessing changes.
_VERSION = 1
_ROWS_A_COMMIT = 64

Load = Callable[[Sequence[Sample]], Iterable[torch.Tensor]]


def feature_matrix(
    network: Network,
    samples: Sequence[Sample],
    cache: Path,
    load: Load,
    view_number: int = 0,
) -> NDArray[np.float32]:
    """A row for each sample, mapped from a temporary file so that it need not fit in memory."""
    with (
        _cached(network, samples, cache, load, view_number) as known,
        tempfile.TemporaryFile(dir=cache) as file,
    ):
        for sample in samples:
            row = known.execute("SELECT features FROM images WHERE digest = ?", [sample.digest])
            file.write(row.fetchone()[0])
        file.flush()
        return np.asarray(np.memmap(file, "<f4", "r")).reshape(len(samples), -1)


def fill_cache(network: Network, samples: Sequence[Sample], cache: Path, load: Load) -> None:
    with _cached(network, samples, cache, load, view_number=0):
        pass


@contextmanager
def _cached(
    network: Network, samples: Sequence[Sample], cache: Path, load: Load, view_number: int
) -> Iterator[sqlite3.Connection]:
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    weights = network.backbone_digest()
    try:
        with closing(_open(cache / f"{_key(network, weights, view_number)}.sqlite")) as known:
            query = "SELECT 1 FROM images WHERE digest = ?"
            missing = [s for s in samples if not known.execute(query, [s.digest]).fetchone()]
            if missing:
                views = (view(images, view_number) for images in load(missing))
                rows = chain.from_iterable(network.backbone(weights).rows(views))
                new = zip((s.digest for s in missing), (r.tobytes() for r in rows), strict=True)
                for some in batched(new, _ROWS_A_COMMIT):
                    with known:
                        known.executemany("INSERT OR IGNORE INTO images VALUES (?, ?)", some)
            yield known
    except sqlite3.DatabaseError as error:
        raise ReportableError(
            f"The cache of features cannot be used ({error}). It is safe to delete its folder."
        ) from error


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
