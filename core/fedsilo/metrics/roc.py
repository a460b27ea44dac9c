"""ROC curves and their areas from histograms of predicted probabilities.

Silos cannot pool sorted scores, and must agree on bins before they see any. A barely trained model
puts every image close to 1 / classes, and a confident one tells images apart at 1e-30, so the bins
are even in the logarithm of the distance from chance, measured in log-odds.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Curve = dict[str, list[float]]

# Just beyond the log-odds of the float64 values nearest to 0 and to 1.
_LOG_ODDS_RANGE = (-750.0, 40.0)
# Nearer to chance than this, in log-odds, bins stop getting narrower.
_EVEN_WITHIN = 0.01
_MOST_POINTS = 100


def bin_count(classes: int) -> int:
    """Fewer bins for many classes, to bound what a silo sends."""
    return min(800, max(256, 5600 // classes))


def bin_of(probabilities: NDArray[np.float64]) -> NDArray[np.int64]:
    classes = probabilities.shape[1]

    def stretch(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.arcsinh((log_odds + math.log(classes - 1)) / _EVEN_WITHIN)

    with np.errstate(divide="ignore"):
        position = stretch(np.log(probabilities) - np.log1p(-probabilities))
    low, high = stretch(np.array(_LOG_ODDS_RANGE))
    bins = bin_count(classes)
    found: NDArray[np.float64] = np.clip((position - low) / (high - low) * bins, 0, bins - 1)
    return found.astype(np.int64)


def roc_scores(histograms: NDArray[np.int64]) -> dict[str, Any]:
    """One class against the rest, from the histograms of the others' images and of its own."""
    filled = histograms[:, histograms.any(axis=0)][:, ::-1]
    totals = filled.sum(axis=1, keepdims=True)
    if not totals.all():
        return {"auc": None, "aucMargin": None, "roc": None}
    rates = np.zeros((2, filled.shape[1] + 1))
    rates[:, 1:] = filled.cumsum(axis=1) / totals
    others, own = filled / totals
    # Pairs that share a bin count as half right, so they alone can differ from the exact area.
    tied = float(others @ own) / 2
    return {
        "auc": min(1.0, float(others @ rates[1, :-1]) + tied),
        "aucMargin": tied,
        "roc": _thin(rates),
    }


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """The mean true-positive rate at each false-positive rate, whose area is the mean area."""
    steps = np.unique(np.concatenate([curve["fpr"] for curve in curves]))
    # A curve can rise straight up, so it has a height just before each step and one just after.
    around = np.stack([np.nextafter(steps, -1), np.nextafter(steps, 2)], axis=1).ravel()
    heights = np.mean([np.interp(around, c["fpr"], c["tpr"]) for c in curves], axis=0)
    return _thin(np.stack([steps.repeat(2), heights]))


def _thin(rates: NDArray[np.float64]) -> Curve:
    """Keep the corners, or where they are many, those around even steps along the curve."""
    rates = rates[:, np.append(True, (np.abs(np.diff(rates)) > 1e-12).any(axis=0))]
    corner = np.ones(rates.shape[1], dtype=bool)
    corner[1:-1] = (rates[:, :-2] != rates[:, 2:]).all(axis=0)
    rates = rates[:, corner]
    if rates.shape[1] > _MOST_POINTS:
        after = np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, _MOST_POINTS // 2)[1:-1])
        rates = rates[:, np.unique(np.concatenate([[0, rates.shape[1] - 1], after - 1, after]))]
    fpr, tpr = rates.round(4).tolist()
    return {"fpr": fpr, "tpr": tpr}
