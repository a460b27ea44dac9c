"""What the open step has cost so far, and so when to try it again and when to give it up."""

import math
from collections import Counter
from dataclasses import dataclass, field

from fedsilo.secure_sum.plan import Kind, Step
from fedsilo.secure_sum.tally import Tally

_MOST_DISAGREEMENTS = 3
_FEWEST_FAILURES = 10
_LONGEST_PAUSE = 10


@dataclass
class StepEffort:
    patience: float
    """The job's stepTimeoutSeconds."""

    began: float | None = None
    attempts: int = 0
    disagreements: int = 0
    last_failure: str = ""
    retry_at: float = 0
    barren_at: list[float] = field(default_factory=list)
    """When the last attempts in a row failed for refusals alone."""

    pinned_until: float = math.inf
    """The deadline for the contributors of an unlocked attempt to return."""

    distrusted: set[str] = field(default_factory=set)
    bytes_up: Counter[str] = field(default_factory=Counter)
    bytes_down: Counter[str] = field(default_factory=Counter)

    def seconds(self, now: float) -> float:
        """Since this was first asked, which the step's first attempt does."""
        if self.began is None:
            self.began = now
        return now - self.began

    def note_opening(self, now: float, *, is_pinned: bool) -> None:
        self.attempts += 1
        self.seconds(now)
        if is_pinned:
            self.pinned_until = min(self.pinned_until, now + self.patience)

    def note_failure(self, tally: Tally, present: set[str], now: float) -> None:
        refusals = "; ".join(f"{silo}: {why}" for silo, why in sorted(tally.refused.items()))
        self.last_failure = f"{tally.failure} ({refusals})" if refusals else tally.failure
        # One accuser is not enough, or any silo could shut another out.
        self.distrusted |= {s for s, n in Counter(tally.blamed.values()).items() if n > 1}
        self.disagreements += tally.disagreed
        self.retry_at = now + min(_LONGEST_PAUSE, 0.1 * 2 ** min(self.attempts - 1, 10))
        # Silos that are there and refuse. If others are away, their return may change things.
        charter, refusing = tally.attempt.charter, len(present & tally.refused.keys())
        is_anyone_away = len(present) < len(charter.members)
        is_barren = refusing > (charter.quorum.drop_outs if is_anyone_away else 0)
        self.barren_at = [*self.barren_at, now] if is_barren else []

    def reason_to_give_up(self, step: Step, now: float) -> str | None:
        if self.disagreements >= _MOST_DISAGREEMENTS:
            cause = "starting weights" if step.kind is Kind.CENSUS else "results"
            return f"the silos' {cause} differ"
        barren = self.barren_at
        is_stuck = len(barren) >= _FEWEST_FAILURES and now - barren[0] > self.patience
        return self.last_failure if is_stuck or now > self.pinned_until else None
