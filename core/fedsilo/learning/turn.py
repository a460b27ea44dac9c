"""What a silo is given to do its part of a round."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from fedsilo.digests import Tensors

NEVER = threading.Event()


@dataclass(frozen=True)
class Shared:
    """The same bytes at every silo."""

    model: Tensors
    """The tensors that rounds change."""

    state: Tensors = field(default_factory=dict)
    """The strategy's own, such as an optimiser's moments. Empty at first."""


@dataclass(frozen=True)
class Turn:
    round: int
    shared: Shared
    class_counts: Sequence[int]
    """Labelled training images in the whole federation."""

    memory: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Stays at this silo. What a strategy leaves here is there in the silo's next round."""

    stop: threading.Event = NEVER
    """Once it is set, the work raises CancelledError within a batch."""


def until[T](stop: threading.Event, batches: Iterable[T]) -> Iterator[T]:
    for batch in batches:
        if stop.is_set():
            raise CancelledError
        yield batch
