"""Where the hub looks up silos and jobs. It keeps nothing itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from fedsilo.changes import Changes
from fedsilo.identity.principal import Principal
from fedsilo.v1.secure_sum_pb2 import Job


@dataclass(frozen=True)
class Route:
    job: Job
    members: frozenset[str]
    aggregator: str
    """Its host:port."""


class Directory(Protocol):
    changes: Changes

    def objection(self, silo: Principal) -> str | None:
        """Why this silo certificate is no longer good, if it is not."""

    def routes(self) -> Sequence[Route]:
        """The jobs that are running, oldest first."""


@dataclass
class FixedDirectory:
    """One job and its members, for `fedctl simulate`."""

    route: Route
    changes: Changes = field(default_factory=Changes)

    def objection(self, silo: Principal) -> str | None:
        return None if silo.name in self.route.members else f"{silo.name} is not enrolled"

    def routes(self) -> Sequence[Route]:
        return [self.route]
