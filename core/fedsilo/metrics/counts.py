"""What a silo counts about its predictions. Every count adds up over silos.

The first axis of every array is the group: all images, then each of the job's magnifications.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsilo.errors import FedsiloError
from fedsilo.metrics.roc import bin_count, bin_of

Counts = dict[str, NDArray[np.int64]]
Shapes = dict[str, tuple[int, ...]]

# A patient's share of right answers in fixed point: 2^24 patients keep the sum below 2^48.
WHOLE_PATIENT = 2**24 - 1
# For the stability error, an image counts as every class whose probability is above this.
STABILITY_THRESHOLD = 0.4


def count_shapes(classes: int, magnifications: Sequence[int]) -> Shapes:
    groups = 1 + len(magnifications)
    return {
        "confusion": (groups, classes, classes),  # true class, predicted class
        "aboveThreshold": (groups, classes),
        "histograms": (groups, classes, 2, bin_count(classes)),  # other classes' images, its own
        "patients": (groups,),
        "classPatients": (groups, classes),
        "patientShares": (groups,),
    }


def count_predictions(
    probabilities: NDArray[np.floating[Any]],
    labels: NDArray[np.integer[Any]],
    patients: Sequence[str],
    magnification_of: Sequence[int | None],
    magnifications: Sequence[int],
) -> Counts:
    """Count one silo's predictions. All of a patient's images must be in the same call."""
    exact = np.asarray(probabilities, dtype=np.float64)
    truth = np.asarray(labels, dtype=np.int64)
    _check(exact, truth, patients, magnification_of)
    patient_of = numbered(patients)
    bins = bin_of(exact)
    groups = [np.ones(len(truth), dtype=bool)]
    groups += [np.array([m == each for m in magnification_of], bool) for each in magnifications]
    counted = [_count_group(exact[g], bins[g], truth[g], patient_of[g]) for g in groups]
    return {name: np.array([c[name] for c in counted], dtype=np.int64) for name in counted[0]}


def _count_group(
    probabilities: NDArray[np.float64],
    bins: NDArray[np.int64],
    labels: NDArray[np.int64],
    patient_of: NDArray[np.int64],
) -> Counts:
    images, classes = probabilities.shape
    predicted = probabilities.argmax(axis=1)
    above = probabilities[np.arange(images), labels] > STABILITY_THRESHOLD
    is_own = labels[:, None] == np.arange(classes)
    shares = patient_shares(patient_of, predicted == labels)
    return {
        "confusion": tally((classes, classes), labels, predicted),
        "aboveThreshold": tally((classes,), labels[above]),
        "histograms": tally((classes, 2, bin_count(classes)), np.arange(classes), is_own, bins),
        "patients": np.array(len(shares)),
        "classPatients": tally((classes,), np.unique(patient_of * classes + labels) % classes),
        "patientShares": np.array(shares.sum()),
    }


def numbered(patients: Sequence[str]) -> NDArray[np.int64]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(p, len(numbers)) for p in patients], dtype=np.int64)


def patient_shares(patient_of: NDArray[np.int64], is_right: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Rounded for each patient, so the total does not depend on which silo holds whom."""
    seen = np.bincount(patient_of)
    right = np.bincount(patient_of[is_right], minlength=len(seen))
    right, seen = right[seen > 0], seen[seen > 0]
    return (right * WHOLE_PATIENT + seen // 2) // seen


def other_patients(counts: Counts) -> list[int]:
    """For each class, the fewest patients who can have an image of another. One may have both."""
    own: list[int] = counts["classPatients"][0].tolist()
    patients = int(counts["patients"][0])
    return [max(patients - n, *own[:at], *own[at + 1 :]) for at, n in enumerate(own)]


def tally(shape: tuple[int, ...], *indices: NDArray[Any]) -> NDArray[np.int64]:
    cells = np.ravel_multi_index(indices, shape).ravel()
    return np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape)


def _check(
    probabilities: NDArray[np.float64],
    labels: NDArray[np.int64],
    patients: Sequence[str],
    magnification_of: Sequence[int | None],
) -> None:
    if probabilities.ndim != 2 or probabilities.shape[1] < 2:
        raise ValueError(f"probabilities must be (images, classes), not {probabilities.shape}")
    images, classes = probabilities.shape
    if labels.shape != (images,) or len(patients) != images or len(magnification_of) != images:
        raise ValueError(f"each of the {images} images needs a label, patient and magnification")
    if ((labels < 0) | (labels >= classes)).any():
        raise ValueError(f"labels must be from 0 to {classes - 1}")
    if not np.isfinite(probabilities).all():
        raise FedsiloError(
            "The model's outputs are not finite, so it cannot be scored. "
            "Training has probably diverged: lower training.learningRate."
        )
    if ((probabilities < 0) | (probabilities > 1)).any():
        raise ValueError("probabilities must be from 0 to 1")
