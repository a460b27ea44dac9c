"""Scores as rows of text, so that the terminal and the report label and round them alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fedsilo.metrics.scores import Scores

UNDEFINED = "undefined"
NO_SCORES = "There are no scores, because there were too few labelled test patients."
RUNS = {
    "federated": "Federated",
    "start": "Starting model",
    "centralized": "Centralised",
    "independent": "Independent",
}


def percent(value: float) -> str:
    return f"{value:.1%}"


def whole(value: float) -> str:
    """A count, or a mean of counts."""
    return f"{value:,.1f}".removesuffix(".0")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _decimal(value: float) -> str:
    return f"{value:z.3f}"


def _odds(value: float) -> str:
    return f"{value:,.2f}" if value < 100 else f"{value:,.0f}"


@dataclass(frozen=True)
class Measure:
    label: str
    format: Callable[..., str] = percent


MEASURES = {
    "images": Measure("Images", whole),
    "patients": Measure("Patients", whole),
    "support": Measure("Images", whole),
    "accuracy": Measure("Accuracy"),
    "patientAccuracy": Measure("Patient accuracy"),
    "balancedAccuracy": Measure("Balanced accuracy"),
    "oneVsRestAccuracy": Measure("One-vs-rest accuracy"),
    "auc": Measure("AUC", _decimal),
    "sensitivity": Measure("Sensitivity"),
    "specificity": Measure("Specificity"),
    "precision": Measure("Precision"),
    "f1": Measure("F1"),
    "kappa": Measure("Kappa", _decimal),
    "kappaBand": Measure("Agreement", str),
    "dor": Measure("DOR", _odds),
    "dorCorrected": Measure("DOR, cells + 0.5", _odds),
    "stabilityError": Measure("Stability error"),
}
_ODDS = ("dor", "dorCorrected")
_MEANS = ("sensitivity", "specificity", "precision", "f1")
CLASS_RATES = ("support", "sensitivity", "specificity", "precision", "f1", "auc")
CLASS_SCORES = (*CLASS_RATES, *_ODDS)
# Beyond this, the exact AUC could differ from ours by more than a reader would assume.
_NOTABLE_AUC_MARGIN = 0.02


@dataclass(frozen=True)
class TextTable:
    """The first cell of each row names the row."""

    header: list[str]
    rows: list[list[str]]


def shown(scores: Scores, key: str) -> str:
    value = scores.get(key)
    if scores.get("support", 0) is None or key in scores.get("withheldRates", ()):
        return "withheld"
    return UNDEFINED if value is None else MEASURES[key].format(value)


def scored_runs(scores: Mapping[str, Scores]) -> dict[str, Scores]:
    """The runs that had test images, federated first."""
    return {run: scores[run] for run in RUNS if scores.get(run) and scores[run]["images"]}


def side_by_side(columns: Mapping[str, Scores]) -> TextTable:
    """A row for each overall score and a column for each run or magnification."""
    classes = next(iter(columns.values()))["perClass"]
    binary = len(classes) == 2
    # With two classes, three of the means only repeat the accuracy or the balanced accuracy.
    left_out = ("oneVsRestAccuracy", "sensitivity", "specificity") if binary else _ODDS
    rows = []
    for key, measure in MEASURES.items():
        if key not in ("support", *left_out):
            label = f"{measure.label}, mean" if key in _MEANS else measure.label
            rows.append([label, *(shown(scores, key) for scores in columns.values())])
        # Published results for two classes take one of them as the positive class.
        if binary and key in ("sensitivity", "f1"):
            for name in classes:
                cells = [shown(scores["perClass"][name], key) for scores in columns.values()]
                rows.append([f"{measure.label}, {name}", *cells])
    return TextTable(["Score", *columns], rows)


def titled(runs: Mapping[str, Scores]) -> dict[str, Scores]:
    return {RUNS[run]: scores for run, scores in runs.items()}


def comparison(runs: Mapping[str, Scores]) -> TextTable:
    return side_by_side(titled(runs))


def per_class(scores: Scores, keys: Sequence[str] = CLASS_SCORES) -> TextTable:
    return TextTable(
        ["Class", *(MEASURES[key].label for key in keys)],
        [[name, *(shown(of, key) for key in keys)] for name, of in scores["perClass"].items()],
    )


def by_run(runs: Mapping[str, Scores], heading: str, breakdown: str, key: str) -> TextTable:
    """One score, with a row for each class or magnification and a column for each run."""
    rows = [
        [name, *(shown(scores[breakdown].get(name, {}), key) for scores in runs.values())]
        for name in next(iter(runs.values()))[breakdown]
    ]
    return TextTable([heading, *(RUNS[run] for run in runs)], rows)


def caveats(runs: Mapping[str, Scores]) -> list[str]:
    """What a reader needs to know before trusting these runs' scores."""
    classes = next(iter(runs.values()))["perClass"]
    notes = []
    if absent := [name for name, of in classes.items() if of["support"] == 0]:
        notes.append(f"No test images of {', '.join(absent)}: sensitivity and AUC leave them out.")
    if few := [
        f"{name} ({of['support']})" for name, of in classes.items() if 0 < (of["support"] or 0) < 10
    ]:
        notes.append(f"Fewer than 10 test images, so their scores are rough: {', '.join(few)}.")
    if withheld := next(iter(runs.values())).get("withheld"):
        notes.append(f"Withheld, as they have very few patients: {', '.join(withheld)}.")
    margin = max(scores["aucMargin"] or 0 for scores in runs.values())
    if margin > _NOTABLE_AUC_MARGIN:
        notes.append(
            f"Many images got nearly the same probability: AUC may be off by up to {margin:.2f}."
        )
    if "independent" in runs:
        notes.append("Independent is the mean over models that each trained on one silo alone.")
    return notes
