"""A released model's scores on a data set."""

from pathlib import Path

import numpy as np

from fedsilo.data.source import DataSource
from fedsilo.errors import FedsiloError
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import count_test, score_test
from fedsilo.metrics.scores import Scores
from fedsilo_cli.probabilities import probabilities_of
from fedsilo_cli.samples import usable_samples
from fedsilo_serving.model.release import Release


def evaluate_model(folder: Path, source: DataSource) -> Scores:
    release = Release.read(folder)
    classes, decision = release.config["label_names"], Decision.of(release.config)
    samples = [sample for sample in usable_samples(source, classes) if sample.label]
    if not samples:
        raise FedsiloError(f"{source.path} has no labelled image. Use `fedctl predict` for those.")
    probabilities = probabilities_of(release, samples)
    logits = np.log(np.maximum(probabilities, np.finfo(float).smallest_subnormal))
    magnifications = sorted({sample.magnification for sample in samples if sample.magnification})
    counts = count_test(logits, samples, classes, magnifications, decision)
    return score_test(counts, classes, magnifications, decision)
