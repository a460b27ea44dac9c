"""The named arrays that make up one sum."""

import math
from dataclasses import dataclass
from enum import StrEnum

from fedsilo.digests import digest


class Encoding(StrEnum):
    CHANGE = "change"
    """Approximate: the weighted mean of changes to weights, each within the job's bound."""

    MEAN = "mean"
    """Exact, in fixed point: the weighted mean of statistics, whose size is unknown."""

    COUNT = "count"
    """Exact: the plain sum of integers."""


@dataclass(frozen=True)
class Field:
    name: str
    shape: tuple[int, ...]
    encoding: Encoding

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Layout = tuple[Field, ...]


def layout_digest(layout: Layout) -> bytes:
    return digest(*(digest(field.name, field.encoding, *field.shape) for field in layout))
