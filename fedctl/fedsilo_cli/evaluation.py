"""A released model's scores on a data set."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

from fedsilo.data.sample import Sample
from fedsilo.data.source import DataSource
from fedsilo.errors import FedsiloError
from fedsilo.learning.ahead import map_ahead
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import count_test, score_test
from fedsilo.metrics.scores import Scores
from fedsilo_cli.output import stderr
from fedsilo_cli.samples import usable_samples
from fedsilo_serving.batch.listing import Item
from fedsilo_serving.batch.scoring import BatchScorer
from fedsilo_serving.model.release import ONNX_FILE, Release, default_cache

# From about this many images on, ONNX Runtime makes up for the time that an export takes.
_WORTH_AN_EXPORT = 200
_BATCH = 32


def evaluate_model(folder: Path, source: DataSource) -> Scores:
    release = Release.read(folder)
    classes, decision = release.config["label_names"], Decision.of(release.config)
    samples = [sample for sample in usable_samples(source, classes) if sample.label]
    if not samples:
        raise FedsiloError(f"{source.path} has no labelled image. Use `fedctl predict` for those.")
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Predicting", total=len(samples))
        probabilities = _predict(release, samples, lambda images: bar.advance(task, images))
    logits = np.log(np.maximum(probabilities, np.finfo(float).smallest_subnormal))
    magnifications = sorted({sample.magnification for sample in samples if sample.magnification})
    counts = count_test(logits, samples, classes, magnifications, decision)
    return score_test(counts, classes, magnifications, decision)


def _predict(
    release: Release, samples: Sequence[Sample], on_progress: Callable[[int], object]
) -> NDArray[np.float64]:
    graph = _graph_if_quicker(release, len(samples))
    if graph is None:
        from fedsilo.learning.predictor import Predictor

        return Predictor(release.folder).predict(samples, on_progress)
    scorer = BatchScorer([(release.config, graph)])

    def probabilities(sample: Sample) -> list[float]:
        outcome = scorer.score(Item(sample.path, sample.path))
        if outcome.probabilities is None:
            raise FedsiloError(f"{sample.path}: {outcome.error}")
        return outcome.probabilities[0]

    rows: list[list[float]] = []
    batches = (samples[start : start + _BATCH] for start in range(0, len(samples), _BATCH))
    for batch in map_ahead(probabilities, batches, os.cpu_count() or 1):
        rows += batch
        on_progress(len(batch))
    return np.array(rows)


def _graph_if_quicker(release: Release, images: int) -> bytes | None:
    """PyTorch is for a GPU, for a few images, and for a model that ONNX cannot express."""
    is_worth_it = images >= _WORTH_AN_EXPORT or (release.folder / ONNX_FILE).exists()
    # Asking torch about a GPU would take as long as hundreds of images do.
    if not is_worth_it or shutil.which("nvidia-smi"):
        return None
    try:
        return release.graph(default_cache())
    except FedsiloError:
        return None
