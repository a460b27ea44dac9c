"""Asking one silo at a time for something that any up-to-date silo could send."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from fedsilo.v1.federation_pb2 import Notice


@dataclass
class Errand:
    blob: str
    notice: Notice
    most_bytes: int
    runner: str | None = None
    delivered: bool = False
    tried: set[str] = field(default_factory=set)
    assignments: int = 0
    _deadline: float = 0

    def assign(self, able: Iterable[str], present: Set[str], now: float, patience: float) -> None:
        """Keep the runner while it is there and has time left. Otherwise ask another."""
        if self.delivered or (self.runner in present and now < self._deadline):
            return
        candidates = sorted(present & set(able))
        if self.tried.issuperset(candidates):
            self.tried.clear()
        self.runner = next((silo for silo in candidates if silo not in self.tried), None)
        self._deadline = now + patience
        if self.runner:
            self.assignments += 1
            self.tried.add(self.runner)

    def dismiss_runner(self) -> None:
        self.runner = None
