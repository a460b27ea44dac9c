"""Whether probabilities mean what they say, and the temperature that makes them."""

from fractions import Fraction
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from fedsilo.metrics.counts import Counts, Shapes, tally

# From 1/8 to 960. Each is exact in binary, so no CPU rounds it differently.
TEMPERATURES = tuple((eighths << power) / 64 for power in range(13) for eighths in range(8, 16))
FEWEST_PATIENTS = 30
BINS = 10

# An image adds at most 2^30 in fixed point: 2^24 images keep the sum below 2^55.
_ONE = 2**18
_LARGEST = 2**12


def fitting_shapes(classes: int) -> Shapes:
    return {"lossByTemperature": (len(TEMPERATURES), classes), "leads": (classes,)}


def count_fitting(logits: NDArray[np.float64], labels: NDArray[np.int64]) -> Counts:
    images, classes = logits.shape
    own = logits[np.arange(images), labels]
    lead = own - (logits.sum(axis=1) - own) / (classes - 1)
    losses = (_log_loss(logits / temperature, labels) for temperature in TEMPERATURES)
    return {
        "lossByTemperature": np.array([_fixed_sums((classes,), loss, labels) for loss in losses]),
        "leads": _fixed_sums((classes,), lead, labels),
    }


def fit(counts: Counts, *, class_balance: bool) -> float | None:
    """The temperature of least log loss on summed validation counts. None if patients are few.

    All in exact fractions, because every silo must reach the same model.
    """
    patients = int(counts["patients"][0])
    if patients < FEWEST_PATIENTS:
        return None
    support: list[int] = counts["confusion"][0].sum(axis=1).tolist()
    weights = [Fraction(1, images) if class_balance and images else 1 for images in support]

    def weighed(by_class: NDArray[np.int64]) -> Fraction:
        return Fraction(sum(w * n for w, n in zip(weights, by_class.tolist(), strict=True)))

    # Platt's doubt in the labels: without it, a validation set with no mistake would make the
    # model certain. Spreading it over the other classes adds the own class's lead to the loss.
    doubt = weighed(counts["leads"]) / (patients + 2)
    losses = {
        temperature: weighed(loss) + doubt / Fraction(temperature)
        for temperature, loss in zip(TEMPERATURES, counts["lossByTemperature"], strict=True)
    }
    return min(losses, key=lambda temperature: (losses[temperature], abs(temperature - 1)))


def calibration_shapes(classes: int) -> Shapes:
    by_bin = dict.fromkeys(("binImages", "binRight", "binConfidence"), (classes, BINS))
    return by_bin | {"binPatients": (BINS,), "logLoss": (classes,), "brier": (classes,)}


def count_calibration(
    logits: NDArray[np.float64], labels: NDArray[np.int64], patient_of: NDArray[np.int64]
) -> Counts:
    classes = logits.shape[1]
    probabilities = softmax(logits)
    confidence = probabilities.max(axis=1)
    bins = np.minimum(confidence * BINS, BINS - 1).astype(np.int64)
    right = probabilities.argmax(axis=1) == labels
    brier = ((probabilities - (labels[:, None] == np.arange(classes))) ** 2).sum(axis=1)
    return {
        "binImages": tally((classes, BINS), labels, bins),
        "binRight": tally((classes, BINS), labels[right], bins[right]),
        "binConfidence": _fixed_sums((classes, BINS), confidence, labels, bins),
        "binPatients": tally((BINS,), np.unique(patient_of * BINS + bins) % BINS),
        "logLoss": _fixed_sums((classes,), _log_loss(logits, labels), labels),
        "brier": _fixed_sums((classes,), brier, labels),
    }


def calibration_scores(counts: Counts) -> dict[str, Any]:
    """Once with every image weighing the same, and once with every class. It needs an image."""
    support = counts["binImages"].sum(axis=1)
    each_image = np.full(len(support), 1 / support.sum())
    each_class = 1 / (np.maximum(support, 1) * np.count_nonzero(support))
    return {"observed": _weighed(counts, each_image), "balanced": _weighed(counts, each_class)}


def softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: NDArray[np.float64] = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def _weighed(counts: Counts, weights: NDArray[np.float64]) -> dict[str, Any]:
    share, right = weights @ counts["binImages"], weights @ counts["binRight"]
    confidence = weights @ counts["binConfidence"] / _ONE
    return {
        "ece": _shown(np.abs(right - confidence).sum()),
        "brier": _shown(weights @ counts["brier"] / _ONE),
        "logLoss": _shown(weights @ counts["logLoss"] / _ONE),
        "reliability": [
            {
                "confidence": _shown(confidence[at] / share[at]),
                "accuracy": _shown(right[at] / share[at]),
                "share": _shown(share[at]),
                "patients": int(counts["binPatients"][at]),
            }
            for at in np.flatnonzero(share)
        ],
    }


def _shown(value: SupportsFloat) -> float:
    """Silos sign these figures. Their CPUs add in different orders, and fractions of small
    counts fall exactly on rounding ties, so the last bits go first."""
    return round(round(float(value), 11), 6)


def _log_loss(logits: NDArray[np.float64], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    shifted = logits - logits.max(axis=1, keepdims=True)
    own = shifted[np.arange(len(labels)), labels]
    loss: NDArray[np.float64] = np.log(np.exp(shifted).sum(axis=1)) - own
    return loss


def _fixed_sums(
    shape: tuple[int, ...], values: NDArray[np.float64], *indices: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Rounded for each image, so the total does not depend on which silo holds which."""
    sums = np.zeros(shape, np.int64)
    np.add.at(sums, indices, np.rint(values.clip(-_LARGEST, _LARGEST) * _ONE).astype(np.int64))
    return sums
