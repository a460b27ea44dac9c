"""An Adam step that every silo takes alike, on a sum that the aggregator never sees."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsilo.digests import Tensors

_FIRST, _SECOND = 0.9, 0.99
# Above the secure sum's noise, which would otherwise move weights that have no gradient.
_EPSILON = 1e-6


def adam_directions(
    state: Tensors, gradients: Iterable[tuple[str, NDArray[Any]]]
) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
    """For each gradient, the step at rate 1 that goes along it. And then the next state."""
    # Kept as running products, as libraries' powers differ in the last bit.
    faded = state.get("faded", np.ones(2)) * [_FIRST, _SECOND]
    first_share, second_share = (1 - faded).tolist()
    directions, following = {}, {"faded": faded}
    for name, exact in gradients:
        gradient = exact.astype(np.float32)
        first = (1 - _FIRST) * gradient + _FIRST * state.get(f"first {name}", 0)
        second = (1 - _SECOND) * gradient * gradient + _SECOND * state.get(f"second {name}", 0)
        following[f"first {name}"], following[f"second {name}"] = first, second
        spread = np.sqrt(second) * (first_share / math.sqrt(second_share))
        directions[name] = first / (spread + _EPSILON)
    return directions, following
