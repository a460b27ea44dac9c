"""Scores from pooled counts. A score that is undefined is None. See docs/scores.md."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from fedsilo.metrics.counts import WHOLE_PATIENT, Counts, count_shapes
from fedsilo.metrics.roc import mean_curve, roc_scores

Scores = dict[str, Any]

_KAPPA_BANDS = ((0.2, "slight"), (0.4, "fair"), (0.6, "moderate"), (0.8, "substantial"))
# A mean of these would describe no model.
_OF_ONE_MODEL = ("intervals", "reliability", "temperature", "margin")


def compute_scores(counts: Counts, classes: Sequence[str], magnifications: Sequence[int]) -> Scores:
    expected = count_shapes(len(classes), magnifications)
    shapes = {name: array.shape for name, array in counts.items() if name in expected}
    if shapes != expected:
        raise ValueError(f"these counts are of another job: {shapes} is not {expected}")

    def score(group: int) -> Scores:
        return _score_group({name: counts[name][group] for name in expected}, classes)

    per_magnification = {
        f"{magnification}X": score(group)
        for group, magnification in enumerate(magnifications, start=1)
        if counts["confusion"][group].any()
    }
    return score(0) | {"perMagnification": per_magnification}


def mean_scores(all: Sequence[Scores]) -> Scores:
    """The mean over models that were scored on one test set. It also takes their headlines."""
    if not all:
        raise ValueError("there are no scores to average")
    mean: Scores = {}
    for key in dict.fromkeys(key for scores in all for key in scores):
        values = [scores.get(key) for scores in all]
        if key in ("perClass", "perMagnification"):
            parts = [part for part in values if part]
            names = dict.fromkeys(name for part in parts for name in part)
            mean[key] = {n: mean_scores([part[n] for part in parts if n in part]) for n in names}
        elif key in _OF_ONE_MODEL:
            mean[key] = None
        elif key in ("calibration", "observed", "balanced", "operatingPoint"):
            parts = [part for part in values if part]
            mean[key] = mean_scores(parts) if parts else None
        else:
            mean[key] = _mean_value(key, values)
    if "kappaBand" in mean:
        mean["kappaBand"] = kappa_band(mean["kappa"])
    return mean


def headline(scores: Scores) -> Scores:
    """The part that is small enough to keep for every round."""
    scalars = {key: value for key, value in scores.items() if not isinstance(value, dict | list)}
    per_class = {
        name: {"sensitivity": of["sensitivity"]} for name, of in scores["perClass"].items()
    }
    return scalars | {"perClass": per_class}


def main_scores(scores: Scores) -> dict[str, float]:
    """The few that a status line or a dashboard shows, where they are defined."""
    names = ("accuracy", "patientAccuracy", "balancedAccuracy", "auc", "f1", "kappa")
    return {name: scores[name] for name in names if scores.get(name) is not None}


def kappa_band(kappa: float | None) -> str | None:
    if kappa is None:
        return None
    if kappa < 0:
        return "no agreement"
    # The bands are published to two decimals, with gaps such as 0.20 to 0.21 between them.
    return next((name for top, name in _KAPPA_BANDS if round(kappa, 2) <= top), "almost perfect")


def _score_group(counts: Counts, classes: Sequence[str]) -> Scores:
    confusion = counts["confusion"]
    # Python's integers from here on: products of counts overflow int64.
    right: list[int] = confusion.diagonal().tolist()
    support: list[int] = confusion.sum(axis=1).tolist()
    predicted: list[int] = confusion.sum(axis=0).tolist()
    images, patients = sum(support), int(counts["patients"])
    per_class = [
        _score_class(right[c], support[c], predicted[c], images)
        | {"thresholdSensitivity": _ratio(int(counts["aboveThreshold"][c]), support[c])}
        | roc_scores(counts["histograms"][c])
        for c in range(len(classes))
    ]
    # A class that neither occurs nor is predicted would only add a free, perfect specificity.
    involved = [of for of in per_class if of["support"] or of["predicted"]]

    def macro(key: str) -> float | None:
        return _mean(of[key] for of in involved)

    by_chance = sum(s * p for s, p in zip(support, predicted, strict=True))
    kappa = _ratio(images * sum(right) - by_chance, images * images - by_chance)
    sensitivity, above = macro("sensitivity"), macro("thresholdSensitivity")
    binary = len(classes) == 2
    return {
        "images": images,
        "patients": patients,
        "accuracy": _ratio(sum(right), images),
        "patientAccuracy": _ratio(int(counts["patientShares"]), patients * WHOLE_PATIENT),
        "balancedAccuracy": sensitivity,
        "oneVsRestAccuracy": macro("oneVsRestAccuracy"),
        "auc": macro("auc"),
        "aucMargin": macro("aucMargin"),
        "f1": macro("f1"),
        "sensitivity": sensitivity,
        "specificity": macro("specificity"),
        # Never predicting a class must not raise the mean.
        "precision": _mean(of["precision"] or 0.0 for of in involved),
        "kappa": kappa,
        "kappaBand": kappa_band(kappa),
        "dor": per_class[0]["dor"] if binary else None,
        "dorCorrected": per_class[0]["dorCorrected"] if binary else None,
        "thresholdSensitivity": above,
        "stabilityError": None
        if sensitivity is None or above is None
        else abs(sensitivity - above),
        "confusion": confusion.tolist(),
        "perClass": dict(zip(classes, per_class, strict=True)),
    }


def _score_class(tp: int, support: int, predicted: int, images: int) -> Scores:
    fn, fp = support - tp, predicted - tp
    tn = images - tp - fn - fp
    corrected = (tp + 0.5) * (tn + 0.5) / ((fp + 0.5) * (fn + 0.5))
    return {
        "support": support,
        "predicted": predicted,
        "sensitivity": _ratio(tp, support),
        "specificity": _ratio(tn, tn + fp),
        "precision": _ratio(tp, predicted),
        "f1": _ratio(2 * tp, support + predicted),
        "oneVsRestAccuracy": _ratio(tp + tn, images),
        "dor": _ratio(tp * tn, fp * fn),
        "dorCorrected": corrected if 0 < support < images else None,
    }


def _mean_value(key: str, values: Sequence[Any]) -> Any:
    defined = [value for value in values if value is not None]
    # An odds ratio is undefined for the best and the worst models: the rest would be a biased mean.
    if not defined or key == "kappaBand" or (key == "dor" and len(defined) < len(values)):
        return None
    if all(value == defined[0] for value in defined):
        return defined[0]
    if key == "roc":
        return mean_curve(defined)
    if key == "confusion":
        return [
            None if None in rows else list(map(fmean, zip(*rows, strict=True)))
            for rows in zip(*defined, strict=True)
        ]
    return fmean(defined)


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
