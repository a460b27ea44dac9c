"""95% confidence intervals from summed bootstrap replicates.

A score's variance over the replicates tells how many independent cases it is worth, and the
interval is Wilson's for that many. Percentiles would need far more replicates, and would shrink to
a point wherever a few patients are all answered rightly.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsilo.metrics.bootstrap import coarse_bins
from fedsilo.metrics.counts import WHOLE_PATIENT, Counts, other_patients
from fedsilo.metrics.scores import Scores

Interval = list[float] | None
# A score in each replicate, along the first axis, and NaN where it is undefined.
Draws = NDArray[np.float64]

_Z = NormalDist().inv_cdf(0.975)


def with_intervals(scores: Scores, counts: Counts) -> Scores:
    """`scores` with `intervals` beside its main scores, and beside each class's."""
    right, support, predicted = counts["replicateClasses"].astype(np.float64).transpose(1, 0, 2)
    images = support.sum(axis=1, keepdims=True)
    sensitivity = _over(right, support)
    specificity = 1 - _over(predicted - right, images - support)
    accuracy = _over(right.sum(axis=1), images[:, 0])
    by_chance = _over((support * predicted).sum(axis=1), images[:, 0] ** 2)
    kappa = _over(accuracy - by_chance, 1 - by_chance)
    drawn, shares = counts["replicatePatients"].T
    auc = _auc_deviations(counts)

    patients, own, others = scores["patients"], counts["classPatients"][0], other_patients(counts)
    # A mean over classes is worth fewer patients than there are, unless the classes are even.
    even = np.count_nonzero(own) ** 2 / (1 / own[own > 0]).sum()
    halved = None if scores["kappa"] is None else (scores["kappa"] + 1) / 2
    overall = {
        "accuracy": interval(scores["accuracy"], accuracy, patients),
        "patientAccuracy": interval(
            scores["patientAccuracy"], _over(shares / WHOLE_PATIENT, drawn), patients
        ),
        "balancedAccuracy": interval(scores["balancedAccuracy"], _class_mean(sensitivity), even),
        "auc": interval(scores["auc"], _class_mean(auc), even),
        "f1": interval(scores["f1"], _class_mean(_over(2 * right, support + predicted)), even),
        "kappa": (ends := interval(halved, (kappa + 1) / 2, even))
        and [round(2 * end - 1, 4) for end in ends],
    }

    def of_class(at: int, of: Scores) -> Scores:
        return {
            "sensitivity": interval(of["sensitivity"], sensitivity[:, at], own[at]),
            "specificity": interval(of["specificity"], specificity[:, at], others[at]),
            "auc": interval(of["auc"], auc[:, at], min(own[at], others[at])),
        }

    per_class = {
        name: of | {"intervals": of_class(at, of)}
        for at, (name, of) in enumerate(scores["perClass"].items())
    }
    return scores | {"intervals": overall, "perClass": per_class}


def operating_scores(counts: Counts, target: int) -> Scores:
    """Sensitivity and specificity at the operating point, with their intervals."""

    def rates(flagged: NDArray[np.int64], support: NDArray[np.int64]) -> tuple[Draws, Draws]:
        others = support.sum(axis=1) - support[:, target]
        return _over(flagged[:, 1], support[:, target]), _over(others - flagged[:, 0], others)

    whole = rates(counts["flagged"][None], counts["confusion"][:1].sum(axis=2))
    sensitivity, specificity = (None if np.isnan(rate[0]) else float(rate[0]) for rate in whole)
    draws = rates(counts["replicateFlagged"], counts["replicateClasses"][:, 1])
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "intervals": {
            "sensitivity": interval(sensitivity, draws[0], counts["classPatients"][0, target]),
            "specificity": interval(specificity, draws[1], other_patients(counts)[target]),
        },
    }


def interval(score: float | None, draws: Draws, patients: float) -> Interval:
    """For a score from 0 to 1 that rests on `patients`. None if that is fewer than two."""
    if score is None or patients < 1.999:
        return None
    draws = draws[~np.isnan(draws)]
    variance = draws.var(ddof=1) if len(draws) > 1 else 0.0
    if variance < 1e-18 or not 0 < score < 1:
        # Nothing varies, so nothing shows that a patient's images are worth more than one.
        cases, quantile = patients, _Z
    else:
        cases = score * (1 - score) / variance
        quantile = _student(1 / (1 / (patients - 1) + 1 / (len(draws) - 1)))
    pull = quantile**2 / cases
    centre = (score + pull / 2) / (1 + pull)
    half = math.sqrt(pull * score * (1 - score) + pull**2 / 4) / (1 + pull)
    return [max(0.0, math.floor((centre - half) * 1e4 + 1e-6) / 1e4), _up(centre + half)]


def _up(end: float) -> float:
    return min(1.0, math.ceil(end * 1e4 - 1e-6) / 1e4)


def _student(freedom: float) -> float:
    """The 97.5% point of Student's t, by the first terms of Abramowitz and Stegun 26.7.5."""
    first = (_Z**3 + _Z) / 4
    second = (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    return _Z + first / freedom + second / freedom**2


def _auc_deviations(counts: Counts) -> Draws:
    """How far each class's AUC strays in each replicate.

    The replicates' coarse bins hide some of the variance. The full histograms tell how much.
    """
    fine = counts["histograms"][0]
    starts = np.unique(coarse_bins(len(fine)), return_index=True)[1]
    area, coarse_variance = _area(np.add.reduceat(fine, starts, axis=-1))
    hidden = np.sqrt(_over(_area(fine)[1], coarse_variance))
    deviations: Draws = (_area(counts["replicateHistograms"])[0] - area) * hidden
    return deviations


def _area(histograms: NDArray[np.int64]) -> tuple[Draws, Draws]:
    """The AUC, and DeLong's variance, which takes the images for independent."""
    totals = histograms.sum(axis=-1, keepdims=True)
    shares = _over(histograms, totals)
    below = shares.cumsum(axis=-1) - shares / 2
    placements = np.stack([1 - below[..., 1, :], below[..., 0, :]], axis=-2)
    area = (shares * placements)[..., 1, :].sum(axis=-1)
    spread = _over(shares * (placements - area[..., None, None]) ** 2, totals)
    return area, spread.sum(axis=(-2, -1)).round(18)


def _class_mean(draws: Draws) -> Draws:
    return _over(np.nansum(draws, axis=1), (~np.isnan(draws)).sum(axis=1))


def _over(part: NDArray[Any], whole: NDArray[Any]) -> Draws:
    return np.asarray(part / np.where(whole == 0, np.nan, whole), np.float64)
