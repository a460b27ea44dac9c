"""The margin at which a class reaches a target sensitivity, from a histogram of its margins."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from fedsilo.metrics.counts import Counts, Shapes, tally
from fedsilo.metrics.decision import margins

FEWEST_PATIENTS = 10

# Each bin's lower edge, from -4032 to 0 in steps of 2 to 3%, and exact in binary. None is above 0:
# where the class is the most probable, it stays the answer.
_EDGES = np.array(
    [-steps * 2**power / 2**11 for power in range(17, -1, -1) for steps in range(63, 31, -1)] + [0]
)

THRESHOLD_SHAPES: Shapes = {"margins": _EDGES.shape}


def count_margins(
    logits: NDArray[np.float64], labels: NDArray[np.int64], target: int | None
) -> Counts:
    found = np.empty(0) if target is None else margins(logits[labels == target], target)[0]
    return {"margins": tally(_EDGES.shape, np.searchsorted(_EDGES[1:], found, side="right"))}


def choose_margin(counts: Counts, target: int, sensitivity: float) -> float | None:
    """From summed validation counts, in their logits. None if the class has too few patients."""
    if counts["classPatients"][0, target] < FEWEST_PATIENTS:
        return None
    # A new image falls below the kth lowest of n with probability k / (n + 1). Letting a plain
    # share of n through would miss the target on average.
    rank = math.floor((int(counts["margins"].sum()) + 1) * (1 - Fraction(str(sensitivity))))
    return float(_EDGES[np.searchsorted(counts["margins"].cumsum(), max(rank, 1))])
