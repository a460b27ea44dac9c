"""The one piece of scoring code that threads and Spark's workers both run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedsilo.data.errors import BadImage
from fedsilo.data.images import MAX_BYTES, UNSUPPORTED_SUFFIXES, decode_image
from fedsilo.data.tree import suffix_of
from fedsilo_serving.batch.listing import Item
from fedsilo_serving.model.scoring import Scorer

Graphs = Sequence[tuple[dict[str, Any], bytes]]
"""Each model's config.json and ONNX graph."""


@dataclass(frozen=True, slots=True)
class Outcome:
    probabilities: list[list[float]] | None = None
    """A row for each model."""

    error: str | None = None


class BatchScorer:
    def __init__(self, graphs: Graphs) -> None:
        self._scorers = [Scorer(config, graph) for config, graph in graphs]

    def score(self, item: Item) -> Outcome:
        """An image is decoded once for all models, and never depends on its neighbours."""
        try:
            image = decode_image(_read(item))
            scored = [scorer.score([scorer.prepare(image)])[0] for scorer in self._scorers]
        except BadImage as error:
            return Outcome(error=str(error))
        except OSError as error:
            return Outcome(error=f"cannot be read ({error.strerror})")
        if not all(np.isfinite(each.probabilities).all() for each in scored):
            return Outcome(error="a model's outputs are not finite")
        return Outcome([each.probabilities.tolist() for each in scored])


def score_all(graphs: Graphs, items: Iterable[Item]) -> Iterator[Outcome]:
    return map(BatchScorer(graphs).score, items)


def _read(item: Item) -> bytes:
    if problem := item.error or UNSUPPORTED_SUFFIXES.get(suffix_of(item.path)):
        raise BadImage(problem)
    path = Path(item.path)
    if path.stat().st_size > MAX_BYTES:
        raise BadImage(f"over {MAX_BYTES >> 20} MiB; shrink it, or tile it if it is a slide")
    if not path.is_file():
        raise BadImage("not a plain file")
    return path.read_bytes()
