"""How far to trust the scores, as text: intervals, calibration and the operating point."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedsilo.metrics import calibration, threshold
from fedsilo.metrics.scores import Scores
from fedsilo_cli.report.tables import MEASURES, TextTable, percent, shown

# Each run's scores, under the title that it is shown by.
Titled = Mapping[str, Scores]

RATES = ("sensitivity", "specificity")
_CALIBRATION = {"ece": "Calibration error", "brier": "Brier score", "logLoss": "Log loss"}


def interval(scores: Scores, key: str) -> str:
    """Empty where there is none."""
    ends = (scores.get("intervals") or {}).get(key)
    return " to ".join(map(MEASURES[key].format, ends)) if ends else ""


def with_interval(scores: Scores, key: str) -> str:
    ends = interval(scores, key).replace("%", "")
    return f"{shown(scores, key)} ({ends})" if ends else shown(scores, key)


def intervals(runs: Titled) -> TextTable | None:
    columns = {title: scores for title, scores in runs.items() if scores.get("intervals")}
    if not columns:
        return None
    rows = [
        [
            MEASURES[key].label + (", mean" if key == "f1" else ""),
            *(with_interval(scores, key) for scores in columns.values()),
        ]
        for key in next(iter(columns.values()))["intervals"]
    ]
    return TextTable(["Score (95% CI)", *columns], rows)


def class_intervals(scores: Scores, keys: Sequence[str] = (*RATES, "auc")) -> TextTable | None:
    if not scores.get("intervals"):
        return None
    return TextTable(
        ["Class", *(MEASURES[key].label for key in keys)],
        [[name, *(with_interval(of, k) for k in keys)] for name, of in scores["perClass"].items()],
    )


def calibration_table(runs: Titled) -> TextTable | None:
    columns = _having(runs, "calibration")
    rows = [
        [label + suffix, *(f"{of[weighing][key]:.3f}" for of in columns.values())]
        for weighing, suffix in (("observed", ""), ("balanced", ", equal classes"))
        for key, label in _CALIBRATION.items()
    ]
    return TextTable(["Lower is better", *columns], rows) if columns else None


def calibration_note(scores: Scores) -> str:
    if not (settings := scores.get("calibration")):
        return ""
    if settings["temperature"]:
        note = f"The model was calibrated with a temperature of {settings['temperature']:g}."
    else:
        note = (
            "The model is not calibrated: that takes evaluation.calibrate and "
            f"{calibration.FEWEST_PATIENTS} validation patients."
        )
    if settings["classBalance"]:
        note += (
            " Its probabilities assume that all classes are equally common, so they overstate "
            "rare ones: judge them by the figures for equal classes."
        )
    return note


def operating_table(runs: Titled) -> TextTable | None:
    columns = _having(runs, "operatingPoint")
    rows = [
        [f"{name}: {point['className']}", *(with_interval(point, key) for key in RATES)]
        for name, point in columns.items()
    ]
    header = ["At the threshold", *(MEASURES[key].label for key in RATES)]
    return TextTable(header, rows) if rows else None


def operating_note(scores: Scores, spec: Mapping[str, Any]) -> str:
    if point := scores.get("operatingPoint"):
        target, reached = point["targetSensitivity"], point["sensitivity"]
        short = " On these images it falls short of that." if (reached or 0) < target else ""
        return (
            f"The threshold was chosen on validation patients to find {percent(target)} of the "
            f"images of {point['className']}.{'' if reached is None else short} The model's "
            "answers use it. All other scores here take the most probable class."
        )
    if wanted := (spec.get("evaluation") or {}).get("targetSensitivity"):
        return (
            f"No threshold was chosen for {wanted['className']}, so the model answers with the "
            f"most probable class. A threshold takes {threshold.FEWEST_PATIENTS} validation "
            "patients of that class, and probabilities that do not round to 0."
        )
    return ""


def _having(runs: Titled, key: str) -> dict[str, Scores]:
    return {title: scores[key] for title, scores in runs.items() if scores.get(key)}
