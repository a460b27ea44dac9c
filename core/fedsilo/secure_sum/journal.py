"""What a silo must remember through a restart, so that no step is ever opened twice over."""

from collections.abc import Sequence
from typing import Literal

from fedsilo.secure_sum.attempt import Attempt
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.spec.base import Typed


class Unlocked(Typed):
    step: int
    base: str
    contributors: tuple[str, ...]


class Journal(Typed):
    """One for each job. Steps only go forward, so the last unlock stands for all before it."""

    format_version: Literal[1] = 1
    attempt: int = 0
    """The highest attempt that the silo joined."""

    unlocked: Unlocked | None = None
    is_lost: bool = False
    """The journal was lost, and no step has opened since."""

    first_step: int = 0
    """No step before this one is joined."""

    @classmethod
    def lost(cls) -> "Journal":
        return cls(is_lost=True)

    def seeing(self, step: int) -> "Journal":
        """A silo that lost its journal may have unlocked the open step, so it sits that one out."""
        return self._with(is_lost=False, first_step=step + 1) if self.is_lost else self

    def bars(self, step: int) -> bool:
        return self.is_lost or step < self.first_step

    def has_unlocked(self, step: int, contributor: str) -> bool:
        entry = self.unlocked
        return entry is not None and entry.step == step and contributor in entry.contributors

    def joining(self, attempt: Attempt) -> "Journal":
        if self.bars(attempt.step):
            raise ProtocolViolation("this silo lost its journal, and sits out the open step")
        if attempt.number <= self.attempt:
            raise ProtocolViolation(
                "the attempt is not new: a replay, or this silo restarted in it"
            )
        if self.unlocked and attempt.step < self.unlocked.step:
            raise ProtocolViolation("a later step is unlocked already")
        return self._with(attempt=attempt.number)

    def unlocking(self, attempt: Attempt, contributors: Sequence[str]) -> "Journal":
        entry = Unlocked(
            step=attempt.step,
            base=attempt.base.hex(),
            contributors=tuple(contributors) if attempt.holds_data else (),
        )
        if self.unlocked and self.unlocked.step == entry.step and self.unlocked != entry:
            raise ProtocolViolation("this step was unlocked for other contributors")
        return self._with(unlocked=entry)

    def _with(self, **changes: object) -> "Journal":
        return self.model_copy(update=changes)
