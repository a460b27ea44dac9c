"""The steps of a job, which every party derives from the terms."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import pydantic

from fedsilo.metrics.counts import Shapes
from fedsilo.metrics.evaluation import shapes_for_test, shapes_for_validation
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.layout import Encoding, Field, Layout
from fedsilo.spec.base import Typed
from fedsilo.spec.terms import Terms

MOST_TENSORS = 20_000
SPLITS = ("train", "validation", "test")
# No tensor has a space in its name.
TRAINING_FIT = Field("loss and accuracy", (2,), Encoding.MEAN)
# Before the names of the starting model's counts in the test step.
OF_START = "start "

# Room for the names and notes in a safetensors file.
_HEADER_BYTES = 1 << 24

_Tensors = Annotated[Layout, pydantic.Field(max_length=MOST_TENSORS)]


class Kind(StrEnum):
    CENSUS = "census"
    """Sums the class counts, once."""

    ROUND = "round"
    VALIDATION = "validation"
    TEST = "test"
    CLOSE = "close"
    """Sums nothing. Its certificate releases the model, and no step can follow it."""


_ENDS = (Kind.TEST, Kind.CLOSE)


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

    trained: _Tensors
    """The tensors that rounds change."""

    sums: dict[int, _Tensors] = pydantic.Field(default={})
    """What a round sums, from each of these rounds on. Only the silos know the strategy."""

    model_bytes: int
    """Of all its tensors, which bounds what the aggregator accepts as the model."""

    config: dict[str, Any]
    """The model's config.json."""

    def most_checkpoint_bytes(self) -> int:
        """The current model, the best one, and a strategy's state of four times a round's sum."""
        sizes = [sum(f.size for f in layout) for layout in (self.trained, *self.sums.values())]
        return 8 * (2 * sizes[0] + 4 * max(sizes)) + _HEADER_BYTES

    def most_model_bytes(self) -> int:
        return self.model_bytes + _HEADER_BYTES

    def summed_in(self, round_number: int) -> Layout:
        since = [first for first in self.sums if first <= round_number]
        return self.sums[max(since)] if since else (*self.trained, TRAINING_FIT)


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
        steps = [step for step in steps if self._is_due(step)]
        return steps[:1] + [step for step in steps[1:] if step.kind in _ENDS]

    def next(self, done: int | None, *, skip_to_end: bool = False) -> Step | None:
        steps = self.after(done)
        return next((s for s in steps if not skip_to_end or s.kind in _ENDS), None)

    def awaits_everyone(self, step: Step) -> bool:
        """A silo that misses this round has no other, so it is waited for longer."""
        return step.kind is Kind.ROUND and self.terms.is_closed_form

    def objection(self) -> str | None:
        """Why the census leaves the job nothing to do, if it does."""
        assert self.census is not None
        counts = zip(self.terms.classes, self.census.images["train"], strict=True)
        missing = [name for name, images in counts if not images]
        if missing and self.terms.uses_unlabelled and self.terms.rounds:
            return (
                f"No training image anywhere is labelled {', '.join(missing)}, and pseudo-labels "
                "cannot make up for that. Label some, or take the class out of spec.classes."
            )
        return None

    def magnifications(self, step: Step) -> list[int]:
        return self.terms.evaluation.magnifications if step.kind is Kind.TEST else []

    def layout(self, step: Step) -> Layout:
        classes = len(self.terms.classes)
        match step.kind:
            case Kind.CENSUS:
                return tuple(Field(split, (classes,), Encoding.COUNT) for split in SPLITS)
            case Kind.ROUND:
                assert self.census is not None
                return self.census.summed_in(step.round)
            case Kind.VALIDATION:
                return _counts(shapes_for_validation(classes))
            case Kind.TEST:
                shapes = shapes_for_test(classes, self.magnifications(step))
                return _counts(shapes) + (
                    _counts(shapes, OF_START) if self.terms.scores_start else ()
                )
            case Kind.CLOSE:
                return ()

    def _is_due(self, step: Step) -> bool:
        assert self.census is not None
        is_between = (
            step.round % self.terms.evaluation.every_rounds and step.round < self.terms.rounds
        )
        if step.kind is Kind.VALIDATION and is_between:
            return False
        return step.kind not in SPLITS or any(self.census.images[step.kind])


def _counts(shapes: Shapes, prefix: str = "") -> Layout:
    return tuple(Field(prefix + name, shape, Encoding.COUNT) for name, shape in shapes.items())
