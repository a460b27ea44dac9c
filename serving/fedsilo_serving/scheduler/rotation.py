"""Smooth weighted round robin: weights 5:2:1 give a b a a c a b a, and not a a a a a b b c."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(eq=False)
class Backend:
    address: str
    weight: int
    version: str | None = None
    """None while it is not healthy."""

    was_checked: bool = False
    credit: int = 0


def take_turn(backends: Sequence[Backend]) -> Backend:
    for backend in backends:
        backend.credit += backend.weight
    chosen = max(backends, key=lambda backend: backend.credit)
    chosen.credit -= sum(backend.weight for backend in backends)
    return chosen
