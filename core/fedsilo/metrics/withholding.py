"""Keeping scores that rest on very few patients from the coordinator."""

from collections.abc import Sequence

from fedsilo.metrics.counts import Counts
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
    return shown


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
