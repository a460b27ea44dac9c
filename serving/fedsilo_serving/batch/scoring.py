"""The one piece of scoring code that threads and Spark's workers both run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsilo.data.errors import BadImage
from fedsilo.data.images import decode_image, read_image_file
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
    def __init__(self, graphs: Graphs, read: Callable[[str], bytes] = read_image_file) -> None:
        self._read = read
        self._scorers = [Scorer(config, graph) for config, graph in graphs]

    def score(self, item: Item) -> Outcome:
        """An image is decoded once for all models, and never depends on its neighbours."""
        if item.error:
            return Outcome(error=item.error)
        try:
            image = decode_image(self._read(item.path))
            scored = [scorer.score([scorer.prepare(image)])[0] for scorer in self._scorers]
        except BadImage as error:
            return Outcome(error=str(error))
        if not all(np.isfinite(each.probabilities).all() for each in scored):
            return Outcome(error="a model's outputs are not finite")
        return Outcome([each.probabilities.tolist() for each in scored])


def score_all(graphs: Graphs, items: Iterable[Item]) -> Iterator[Outcome]:
    return map(BatchScorer(graphs).score, items)
