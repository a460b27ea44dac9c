"""Where the hub looks up silos and jobs. It keeps nothing itself."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from fedsilo.changes import Changes
from fedsilo.identity.authority import Authority
from fedsilo.identity.principal import Principal, Role
from fedsilo.identity.request import CheckedRequest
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

    def paused(self, silo: str) -> Sequence[str]:
        """The uids of the silo's jobs that have no aggregator now, and have not ended."""

    async def certify(self, caller: Principal, request: CheckedRequest) -> bytes:
        """A silo certificate in PEM, for the holder of an invitation or of the last certificate.

        Raises Denied if the invitation is unknown, or was used for another key.
        """

    def presence(self, silo: str) -> AbstractContextManager[object]:
        """Entered for as long as the silo's agent is connected."""


class FixedDirectory:
    """One job and its members, with the CA at hand, for `fedctl simulate`."""

    def __init__(self, route: Route, authority: Authority, lifetime: timedelta) -> None:
        self.changes = Changes()
        self._route = route
        self._authority = authority
        self._lifetime = lifetime

    def objection(self, silo: Principal) -> str | None:
        return None if silo.name in self._route.members else f"{silo.name} is not enrolled"

    def routes(self) -> Sequence[Route]:
        return [self._route]

    def paused(self, silo: str) -> Sequence[str]:
        return []

    async def certify(self, caller: Principal, request: CheckedRequest) -> bytes:
        return self._authority.certify(Role.SILO, caller.name, request.tls_key, self._lifetime)

    def presence(self, silo: str) -> AbstractContextManager[object]:
        return nullcontext()
