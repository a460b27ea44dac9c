"""What a silo must remember through a restart, so that no step is ever opened twice over."""

import secrets
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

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
    id: str = Field(default_factory=lambda: secrets.token_hex(16))
    """Goes into the charter, so a journal that was made anew does not pass for the first."""

    attempt: int = 0
    step: int = 0
    """The last attempt that the silo joined, and its step."""

    shared: int | None = None
    """The last step for which shares of a key left. That step takes the same values ever after."""

    unlocked: Unlocked | None = None
    is_lost: bool = False
    """The journal was lost, and no peers have shown yet which step is open."""

    first_step: int = 0
    """The silo adds to, and unlocks, no step before this one."""

    def under(self, chartered_id: str) -> Journal:
        return self if self.id == chartered_id else Journal(id=chartered_id, is_lost=True)

    def seeing(self, step: int) -> Journal:
        """A silo that lost its journal may have unlocked the open step, so it sits that one out."""
        return self._with(is_lost=False, first_step=step + 1) if self.is_lost else self

    def bars(self, attempt: Attempt) -> bool:
        return attempt.holds_data and (self.is_lost or attempt.step < self.first_step)

    def joining(self, attempt: Attempt) -> Journal:
        if attempt.number <= self.attempt:
            raise ProtocolViolation(
                "the attempt is not new: a replay, or this silo restarted in it"
            )
        if attempt.step < self.step:
            raise ProtocolViolation("a later step has been opened already")
        return self._with(attempt=attempt.number, step=attempt.step)

    def sharing(self, attempt: Attempt) -> Journal:
        return self._with(shared=attempt.step) if attempt.holds_data else self

    def unlocking(self, attempt: Attempt, contributors: Sequence[str]) -> Journal:
        entry = Unlocked(
            step=attempt.step,
            base=attempt.base.hex(),
            contributors=tuple(contributors) if attempt.holds_data else (),
        )
        if self.unlocked and self.unlocked.step == entry.step and self.unlocked != entry:
            raise ProtocolViolation("this step was unlocked for other contributors")
        return self._with(unlocked=entry)

    def _with(self, **changes: object) -> Journal:
        return self.model_copy(update=changes)
