"""A job's two scoring steps: validation, which settles the decision, and the test."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fedsilo.data.sample import Sample
from fedsilo.metrics import bootstrap, calibration, threshold
from fedsilo.metrics.counts import Counts, Shapes, count_predictions, count_shapes, numbered
from fedsilo.metrics.decision import Decision, OperatingPoint, margins
from fedsilo.metrics.intervals import operating_scores, with_intervals
from fedsilo.metrics.scores import Scores, compute_scores

# A row for each sample. Log-probabilities do as well.
Logits = NDArray[np.floating[Any]]

# Below this, the class's probability underflows in float32, and `decide` could not apply it.
_LOWEST_MARGIN = -80


class Target(Protocol):
    """A job's `evaluation.targetSensitivity`."""

    @property
    def class_name(self) -> str: ...

    @property
    def at_least(self) -> float: ...


def shapes_for_validation(classes: int) -> Shapes:
    fitting = calibration.fitting_shapes(classes) | threshold.THRESHOLD_SHAPES
    return count_shapes(classes, []) | fitting


def count_validation(
    logits: Logits, samples: Sequence[Sample], classes: Sequence[str], target: Target | None = None
) -> Counts:
    """One holder's counts, for `compute_scores` and `choose_decision`."""
    exact, labels = np.asarray(logits, np.float64), _labels(samples, classes)
    index = classes.index(target.class_name) if target else None
    return (
        _count_answers(calibration.softmax(exact), labels, samples, [])
        | calibration.count_fitting(exact, labels)
        | threshold.count_margins(exact, labels, index)
    )


def choose_decision(
    counts: Counts | None,
    classes: Sequence[str],
    *,
    class_balance: bool,
    calibrate: bool = True,
    target: Target | None = None,
    training_images: Sequence[int] | None = None,
) -> Decision:
    """From summed validation counts, if there are any. Every CPU gives the same bytes.

    The caller must divide the last layer by the temperature: the margin assumes it.
    """
    total = sum(training_images or [])
    temperature = point = None
    if counts and calibrate:
        temperature = calibration.fit(counts, class_balance=class_balance)
    if counts and target:
        point = _operating_point(counts, classes, target, temperature or 1)
    return Decision(
        temperature=temperature,
        class_balance=class_balance,
        prevalence=[images / total for images in training_images or []] if total else None,
        operating_point=point,
    )


def shapes_for_test(classes: int, magnifications: Sequence[int]) -> Shapes:
    final = calibration.calibration_shapes(classes) | bootstrap.replicate_shapes(classes)
    return count_shapes(classes, magnifications) | final


def count_test(
    logits: Logits,
    samples: Sequence[Sample],
    classes: Sequence[str],
    magnifications: Sequence[int],
    decision: Decision,
) -> Counts:
    """One holder's counts, for `score_test`. The logits are already divided by the temperature."""
    exact, labels = np.asarray(logits, np.float64), _labels(samples, classes)
    probabilities = calibration.softmax(exact)
    patient_of = numbered([sample.patient for sample in samples])
    weights = bootstrap.patient_weights(patient_of, [s.digest or s.path for s in samples])
    target, flagged = 0, np.zeros(len(samples), bool)
    if point := decision.operating_point:
        target = classes.index(point.class_name)
        flagged = margins(exact, target)[0] >= point.margin
    return (
        _count_answers(probabilities, labels, samples, magnifications)
        | calibration.count_calibration(exact, labels, patient_of)
        | bootstrap.count_replicates(probabilities, labels, patient_of, weights, flagged, target)
    )


def score_test(
    counts: Counts, classes: Sequence[str], magnifications: Sequence[int], decision: Decision
) -> Scores:
    """What `compute_scores` gives, with intervals, calibration and the operating point."""
    scores = compute_scores(counts, classes, magnifications)
    if not scores["images"]:
        return scores
    scores = with_intervals(scores, counts)
    settings = {"temperature": decision.temperature, "classBalance": decision.class_balance}
    scores["calibration"] = settings | calibration.calibration_scores(counts)
    if point := decision.operating_point:
        reached = operating_scores(counts, classes.index(point.class_name))
        scores["operatingPoint"] = point.model_dump() | reached
    return scores


def _operating_point(
    counts: Counts, classes: Sequence[str], target: Target, temperature: float
) -> OperatingPoint | None:
    margin = threshold.choose_margin(counts, classes.index(target.class_name), target.at_least)
    if margin is None or margin / temperature < _LOWEST_MARGIN:
        return None
    return OperatingPoint(
        class_name=target.class_name,
        target_sensitivity=target.at_least,
        margin=margin / temperature,
    )


def _labels(samples: Sequence[Sample], classes: Sequence[str]) -> NDArray[np.int64]:
    return np.array([classes.index(sample.label or "") for sample in samples], np.int64)


def _count_answers(
    probabilities: NDArray[np.float64],
    labels: NDArray[np.int64],
    samples: Sequence[Sample],
    magnifications: Sequence[int],
) -> Counts:
    patients = [sample.patient for sample in samples]
    zooms = [sample.magnification for sample in samples]
    return count_predictions(probabilities, labels, patients, zooms, magnifications)
