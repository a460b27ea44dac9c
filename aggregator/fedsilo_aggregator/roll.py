"""Which silos are there, and what they say they are doing."""

from collections import Counter
from collections.abc import Sequence

from fedsilo.v1.federation_pb2 import Standing

_TAKING_PART = (
    Standing.STATE_UNSPECIFIED,
    Standing.STATE_READY,
    Standing.STATE_QUEUED,
    Standing.STATE_DONE,
)


class Roll:
    def __init__(self, members: Sequence[str], absence_seconds: float, now: float) -> None:
        self.members = sorted(members)
        self.standings = {name: Standing() for name in self.members}
        self._absence_seconds = absence_seconds
        self._streams: Counter[str] = Counter()
        # After a restart of the aggregator, everyone gets time to come back.
        self._left_at = dict.fromkeys(self.members, now)

    def arrive(self, silo: str) -> None:
        self._streams[silo] += 1

    def leave(self, silo: str, now: float) -> None:
        self._streams[silo] -= 1
        self._left_at[silo] = now

    def is_connected(self, silo: str) -> bool:
        return self._streams[silo] > 0

    def reachable(self, now: float, within: float | None = None) -> set[str]:
        """Connected, or cut off so lately that they are worth waiting for."""
        since = now - (within or self._absence_seconds)
        return {s for s in self.members if self.is_connected(s) or self._left_at[s] > since}

    def present(self, now: float) -> set[str]:
        return {silo for silo in self.reachable(now) if self.standings[silo].state in _TAKING_PART}

    def preparing(self, now: float) -> set[str]:
        """Restarted, and worth holding a roster open for."""
        return {
            s for s in self.reachable(now) if self.standings[s].state == Standing.STATE_PREPARING
        }

    def declining(self) -> set[str]:
        return {s for s in self.members if self.standings[s].state == Standing.STATE_REJECTED}

    def undecided(self, now: float) -> list[str]:
        """Those who may yet be ready for the first step, and are not."""
        settled = (Standing.STATE_READY, Standing.STATE_QUEUED, Standing.STATE_REJECTED)
        return sorted(s for s in self.reachable(now) if self.standings[s].state not in settled)

    def unfinished(self, now: float, within: float) -> list[str]:
        """Those who may yet keep the final model, and have not."""
        able = {*_TAKING_PART, Standing.STATE_PREPARING} - {Standing.STATE_DONE}
        return sorted(s for s in self.reachable(now, within) if self.standings[s].state in able)
