"""The steps of a job, which every party derives from the terms."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import pydantic

from fedsilo.metrics.counts import count_shapes
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.layout import Encoding, Field, Layout
from fedsilo.spec.base import Typed
from fedsilo.spec.terms import Terms

MOST_TENSORS = 20_000
SPLITS = ("train", "validation", "test")
# No tensor has a space in its name.
TRAINING_FIT = "loss and accuracy"


class Kind(StrEnum):
    CENSUS = "census"
    """Sums the class counts, once."""

    ROUND = "round"
    VALIDATION = "validation"
    TEST = "test"
    CLOSE = "close"
    """Sums nothing. Its certificate releases the model, and no step can follow it."""


@dataclass(frozen=True)
class Step:
    number: int
    kind: Kind
    round: int = 0

    def __str__(self) -> str:
        return f"{self.kind} {self.round}" if self.round else self.kind


class Census(Typed):
    """What the first step settles for the rest of the job."""

    images: dict[str, list[int]]
    """By split, then class."""

    trained: Annotated[Layout, pydantic.Field(max_length=MOST_TENSORS)]
    """The tensors that rounds change."""

    model_bytes: int
    """Of all its tensors, which bounds what the aggregator accepts as the model."""

    config: dict[str, Any]
    """The model's config.json."""


@dataclass(frozen=True)
class Plan:
    terms: Terms
    census: Census | None

    def step(self, number: int) -> Step:
        last_validation = 2 * self.terms.rounds
        if number == 0:
            return Step(number, Kind.CENSUS)
        if number <= last_validation:
            return Step(number, Kind.ROUND if number % 2 else Kind.VALIDATION, (number + 1) // 2)
        if number <= last_validation + 2:
            return Step(number, Kind.TEST if number % 2 else Kind.CLOSE)
        raise ProtocolViolation(f"the job has no step {number}")

    def after(self, done: int | None) -> list[Step]:
        """The steps that may follow: the next one, then those to which an early end may skip."""
        if done is None:
            return [self.step(0)]
        close = 2 * self.terms.rounds + 2
        numbers = {done + 1, done + 2, close - 1, close}
        steps = [self.step(n) for n in sorted(numbers) if done < n <= close]
        steps = [step for step in steps if self._has_images(step)]
        return steps[:1] + [step for step in steps[1:] if step.kind in (Kind.TEST, Kind.CLOSE)]

    def magnifications(self, step: Step) -> list[int]:
        return self.terms.evaluation.magnifications if step.kind is Kind.TEST else []

    def layout(self, step: Step) -> Layout:
        classes = len(self.terms.classes)
        match step.kind:
            case Kind.CENSUS:
                return tuple(Field(split, (classes,), Encoding.COUNT) for split in SPLITS)
            case Kind.ROUND:
                assert self.census is not None
                return (*self.census.trained, Field(TRAINING_FIT, (2,), Encoding.MEAN))
            case Kind.VALIDATION | Kind.TEST:
                shapes = count_shapes(classes, self.magnifications(step))
                return tuple(Field(name, shape, Encoding.COUNT) for name, shape in shapes.items())
            case Kind.CLOSE:
                return ()

    def _has_images(self, step: Step) -> bool:
        assert self.census is not None
        return step.kind not in SPLITS or any(self.census.images[step.kind])
