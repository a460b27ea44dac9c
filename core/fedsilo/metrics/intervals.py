"""95% confidence intervals from summed bootstrap replicates.

The replicates give a score's standard error, and the interval is Student's on the log-odds scale.
Percentiles would need far more replicates. Where the replicates do not vary, as when a few patients
are all answered rightly, the interval is Wilson's with each patient as one case.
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
    auc = _auc_draws(counts)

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
    error = draws.std(ddof=1) if len(draws) > 1 else 0.0
    if error < 1e-9 or not 0 < score < 1:
        low, high = _wilson(score, patients)
    else:
        freedom = 1 / (1 / (patients - 1) + 1 / (len(draws) - 1))
        reach = _student(freedom) * error / (score * (1 - score))
        # A mean of F1 over small classes is biased, so the interval also leans the other way.
        lean = (score - draws.mean()) / (score * (1 - score))
        log_odds = math.log(score / (1 - score))
        low = _probability(log_odds + min(0, lean) - reach)
        high = _probability(log_odds + max(0, lean) + reach)
    # Outwards, and so coarsely that CPUs which add in different orders agree.
    return [math.floor(low * 1e4 + 1e-6) / 1e4, math.ceil(high * 1e4 - 1e-6) / 1e4]


def _wilson(score: float, cases: float) -> tuple[float, float]:
    pull = _Z**2 / cases
    half = math.sqrt(pull * score * (1 - score) + pull**2 / 4)
    return (score + pull / 2 - half) / (1 + pull), (score + pull / 2 + half) / (1 + pull)


def _probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _student(freedom: float) -> float:
    """The 97.5% point of Student's t, by the first terms of Abramowitz and Stegun 26.7.5."""
    first = (_Z**3 + _Z) / 4
    second = (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    return _Z + first / freedom + second / freedom**2


def _auc_draws(counts: Counts) -> Draws:
    """Each class's AUC in each replicate.

    The replicates' coarse bins hide some of the variance. The full histograms tell how much.
    """
    fine = counts["histograms"][0]
    starts = np.unique(coarse_bins(len(fine)), return_index=True)[1]
    area, coarse_variance = _area(np.add.reduceat(fine, starts, axis=-1))
    exact, variance = _area(fine)
    strayed = _area(counts["replicateHistograms"])[0] - area
    # An AUC of 0 or 1 has no variance to restore, and must still count in the mean over classes.
    scale = np.where(variance == 0, 0, np.sqrt(_over(variance, coarse_variance)))
    draws: Draws = exact + np.nan_to_num(strayed * scale)
    return draws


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
