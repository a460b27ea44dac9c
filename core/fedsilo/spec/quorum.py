"""How many silos a sum needs, and what that number protects against."""

from dataclasses import dataclass

from fedsilo.spec.base import SpecError
from fedsilo.spec.terms import MAX_SILOS, SecureSum

FEWEST_PRIVATE = 3


@dataclass(frozen=True)
class Quorum:
    members: int
    threshold: int

    @classmethod
    def of(cls, members: int, settings: SecureSum) -> Quorum:
        if not 1 <= members <= MAX_SILOS:
            raise SpecError(f"spec.silos: a job takes 1 to {MAX_SILOS} silos, not {members}.")
        if members < FEWEST_PRIVATE and not settings.allow_few_silos:
            raise SpecError(
                f"spec.secureSum.allowFewSilos: a sum of {members} hides little or nothing. "
                f"Use at least {FEWEST_PRIVATE} silos, or set this field to true."
            )
        lowest = min(members, max(FEWEST_PRIVATE, members // 2 + 1))
        threshold = settings.threshold or max(lowest, 2 * members // 3 + 1)
        if not lowest <= threshold <= members:
            choice = f"{lowest} to {members}" if lowest < members else str(members)
            raise SpecError(
                f"spec.secureSum.threshold: {threshold} is impossible with {members} silos. "
                f"Use {choice}, or leave the field out."
            )
        return cls(members, threshold)

    @property
    def drop_outs(self) -> int:
        """How many silos may vanish at any step."""
        return self.members - self.threshold

    @property
    def colluders(self) -> int:
        """How many silos may side with the coordinator while an update stays private."""
        if not self.hides_updates:
            return 0
        # With t = N the formula alone would allow N - 1, who could subtract their own updates.
        return min(2 * self.threshold - self.members - 1, self.threshold - 2)

    @property
    def hides_updates(self) -> bool:
        return self.members >= FEWEST_PRIVATE

    def summary(self) -> dict[str, int]:
        return {
            "members": self.members,
            "threshold": self.threshold,
            "dropOuts": self.drop_outs,
            "colluders": self.colluders,
        }

    def __str__(self) -> str:
        if not self.hides_updates:
            return f"With only {self.members} taking part, the sum hides little or nothing."
        return (
            f"Each sum needs {self.threshold} of {self.members} silos, so {self.drop_outs} may "
            f"drop out. An update stays private against the coordinator together with "
            f"{self.colluders} of them."
        )
