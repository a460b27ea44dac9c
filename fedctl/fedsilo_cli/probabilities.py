"""A released model's probabilities for some images, by ONNX Runtime or PyTorch."""

import os
import shutil
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

from fedsilo.data.sample import Sample
from fedsilo.errors import FedsiloError
from fedsilo.learning.ahead import map_ahead
from fedsilo_cli.output import stderr
from fedsilo_serving.batch.listing import Item
from fedsilo_serving.batch.scoring import BatchScorer
from fedsilo_serving.model.release import Release, default_cache

# From about this many images on, ONNX Runtime makes up for the time that an export takes.
_WORTH_AN_EXPORT = 200
_BATCH = 32


def probabilities_of(release: Release, samples: Sequence[Sample]) -> NDArray[np.float64]:
    """A row for each sample."""
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Predicting", total=len(samples))
        return _predict(release, samples, lambda images: bar.advance(task, images))


def _predict(
    release: Release, samples: Sequence[Sample], on_progress: Callable[[int], object]
) -> NDArray[np.float64]:
    graph = _graph_if_quicker(release, len(samples))
    if graph is None:
        from fedsilo.learning.predictor import Predictor

        return Predictor(release.folder).predict(samples, on_progress)
    # Read as for PyTorch, so that a pipe such as /dev/stdin works either way.
    scorer = BatchScorer([(release.config, graph)], lambda path: Path(path).read_bytes())

    def probabilities(sample: Sample) -> list[float]:
        outcome = scorer.score(Item(sample.path, sample.path))
        if outcome.probabilities is None:
            raise FedsiloError(f"{sample.path}: {outcome.error}")
        return outcome.probabilities[0]

    rows: list[list[float]] = []
    for batch in map_ahead(probabilities, batched(samples, _BATCH), os.process_cpu_count() or 1):
        rows += batch
        on_progress(len(batch))
    return np.array(rows)


def _graph_if_quicker(release: Release, images: int) -> bytes | None:
    """PyTorch is for a GPU, a few images with no graph yet, and what ONNX cannot express."""
    # Asking torch about a GPU would take as long as hundreds of images do.
    if shutil.which("nvidia-smi"):
        return None
    find = release.graph if images >= _WORTH_AN_EXPORT else release.ready_graph
    try:
        return find(default_cache())
    except FedsiloError, OSError:
        return None
