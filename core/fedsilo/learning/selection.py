"""Which round's model to keep."""

from collections.abc import Mapping
from typing import Any

# With fewer patients, the best round on validation is mostly chance, and the last is kept.
FEWEST_VALIDATION_PATIENTS = 30


def merit(validation: Mapping[str, Any]) -> float | None:
    """Higher is better, and a later round wins a tie. None if the scores cannot choose."""
    if validation["patients"] < FEWEST_VALIDATION_PATIENTS:
        return None
    balanced_accuracy: float | None = validation["balancedAccuracy"]
    return balanced_accuracy


def is_best_yet(candidate: float | None, best: float | None) -> bool:
    return candidate is not None and (best is None or candidate >= best)
