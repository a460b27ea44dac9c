"""Keeping scores that rest on very few patients from the coordinator."""

from collections.abc import Sequence

from fedsilo.metrics.counts import Counts, other_patients
from fedsilo.metrics.scores import Scores


def withhold(
    scores: Scores, counts: Counts, magnifications: Sequence[int], fewest: int
) -> Scores | None:
    """Blank each class, and drop each magnification, that has fewer than `fewest` patients.

    None if there are too few in all. The list `withheld` names what is missing.
    """
    if counts["patients"][0] < fewest:
        return None
    shown = _without_small_classes(scores, counts["classPatients"][0].tolist(), fewest)
    shown["perMagnification"] = {}
    for group, name in enumerate((f"{each}X" for each in magnifications), 1):
        if counts["patients"][group] >= fewest:
            patients = counts["classPatients"][group].tolist()
            part = _without_small_classes(scores["perMagnification"][name], patients, fewest)
            shown["perMagnification"][name] = part
            shown["withheld"] += [f"{of} at {name}" for of in part["withheld"]]
        elif name in scores["perMagnification"]:
            shown["withheld"].append(name)
    if "calibration" in scores:
        _drop_small_bins(shown, fewest)
    if "operatingPoint" in scores:
        _blank_small_rates(shown, counts, fewest)
    return shown


def _drop_small_bins(shown: Scores, fewest: int) -> None:
    whole = shown["calibration"]
    observed, balanced = (
        [each for each in whole[weighing]["reliability"] if each["patients"] >= fewest]
        for weighing in ("observed", "balanced")
    )
    # Weighed like a whole class, a withheld class's few images would stand out in their bins.
    if any(of["support"] is None for of in shown["perClass"].values()):
        balanced = []
    shown["calibration"] = whole | {
        "observed": whole["observed"] | {"reliability": observed},
        "balanced": whole["balanced"] | {"reliability": balanced},
    }


def _blank_small_rates(shown: Scores, counts: Counts, fewest: int) -> None:
    point = shown["operatingPoint"]
    target = list(shown["perClass"]).index(point["className"])
    behind = {
        "sensitivity": counts["classPatients"][0, target],
        "specificity": other_patients(counts)[target],
    }
    blank = {rate: None for rate, patients in behind.items() if 0 < patients < fewest}
    marks = {"intervals": point["intervals"] | blank, "withheldRates": list(blank)}
    shown["operatingPoint"] = point | blank | marks
    shown["withheld"] += [f"{rate} at the operating point" for rate in blank]


def _without_small_classes(scores: Scores, patients: Sequence[int], fewest: int) -> Scores:
    small = [name for name, n in zip(scores["perClass"], patients, strict=True) if 0 < n < fewest]
    rows = zip(scores["perClass"], scores["confusion"], strict=True)
    return scores | {
        "perClass": {
            n: dict.fromkeys(of) if n in small else of for n, of in scores["perClass"].items()
        },
        "confusion": [None if name in small else row for name, row in rows],
        "withheld": small,
    }
