"""A Poisson bootstrap over patients, whose replicates add up over silos.

Each patient counts a random number of times in each replicate, one on average. That needs no
total, so every silo draws for its own patients.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedsilo.digests import digest
from fedsilo.metrics.counts import Counts, Shapes, patient_shares
from fedsilo.metrics.roc import bin_count, bin_of

REPLICATES = 200

# The Poisson distribution's steps, in 32-bit numbers.
_STEPS = (np.cumsum([2**32 / math.e / math.factorial(k) for k in range(11)])).astype(np.uint32)


def replicate_shapes(classes: int) -> Shapes:
    # Histograms are the bulk, so many classes get fewer and coarser ones.
    with_histograms = min(REPLICATES, max(30, 800 // classes))
    return {
        "replicateClasses": (REPLICATES, 3, classes),  # right, support, predicted
        "replicatePatients": (REPLICATES, 2),  # patients, their shares
        "replicateHistograms": (with_histograms, classes, 2, 64 if classes <= 25 else 32),
        "flagged": (2,),  # at the operating point: other classes' images, the target's
        "replicateFlagged": (REPLICATES, 2),
    }


def patient_weights(patient_of: NDArray[np.int64], digests: Sequence[str]) -> NDArray[np.uint8]:
    """Replicates by patients. They hang on the digests of a patient's images, never on the id:
    whoever could work out a patient's weights could look for them in the sums."""
    held: list[list[str]] = [[] for _ in range(patient_of.max(initial=-1) + 1)]
    for patient, image in zip(patient_of.tolist(), digests, strict=True):
        held[patient].append(image)
    weights = np.empty((REPLICATES, len(held)), np.uint8)
    for patient, images in enumerate(held):
        stream = hashlib.shake_256(digest("bootstrap", *sorted(images))).digest(4 * REPLICATES)
        weights[:, patient] = np.searchsorted(_STEPS, np.frombuffer(stream, "<u4"))
    return weights


def count_replicates(
    probabilities: NDArray[np.float64],
    labels: NDArray[np.int64],
    patient_of: NDArray[np.int64],
    weights: NDArray[np.uint8],
    flagged: NDArray[np.bool_],
    target: int,
) -> Counts:
    """`flagged` marks the images that the operating point answers with `target`."""
    classes = probabilities.shape[1]
    shapes = replicate_shapes(classes)
    counts = {name: np.zeros(shape, np.int64) for name, shape in shapes.items()}
    predicted = probabilities.argmax(axis=1)
    right = predicted == labels
    shares = patient_shares(patient_of, right)
    is_target = (labels == target).astype(np.int64)
    counts["flagged"][:] = np.bincount(is_target[flagged], minlength=2)
    histograms = counts["replicateHistograms"]
    bins = coarse_bins(classes)[bin_of(probabilities)]
    is_own = labels[:, None] == np.arange(classes)
    cells = np.ravel_multi_index((np.arange(classes), is_own, bins), histograms.shape[1:]).ravel()
    for at, of_patient in enumerate(weights):
        times = of_patient[patient_of].astype(np.float64)
        counts["replicateClasses"][at] = [
            np.bincount(labels, times * right, classes),
            np.bincount(labels, times, classes),
            np.bincount(predicted, times, classes),
        ]
        counts["replicatePatients"][at] = of_patient.sum(), of_patient @ shares
        counts["replicateFlagged"][at] = np.bincount(is_target, times * flagged, 2)
        if at < len(histograms):
            histograms[at].flat = np.bincount(cells, times.repeat(classes), histograms[at].size)
    return counts


def coarse_bins(classes: int) -> NDArray[np.int64]:
    """For each bin of the full histograms, the bin of the replicates' that holds it."""
    fine, coarse = bin_count(classes), replicate_shapes(classes)["replicateHistograms"][-1]
    return np.arange(fine) * coarse // fine
