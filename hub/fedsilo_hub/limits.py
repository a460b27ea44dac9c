"""Keeps one caller from crowding the others out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import grpc

from fedsilo.monitoring import ERRORS
from fedsilo.wire.server import Call, Denied

# A step is about ten calls, and a job holds one stream open.
CALLS_PER_SECOND = 300
MOST_OPEN_CALLS = 256


@dataclass
class _Allowance:
    calls_left: float
    counted_at: float
    open_calls: int = 0


class Limits:
    def __init__(self) -> None:
        self._allowances: dict[str, _Allowance] = {}

    @contextmanager
    def count(self, call: Call) -> Iterator[None]:
        """Only certificates of the federation's CA get this far, so the callers are few."""
        now, caller = time.monotonic(), call.peer.role.uri(call.peer.name)
        allowance = self._allowances.setdefault(caller, _Allowance(CALLS_PER_SECOND, now))
        earned = (now - allowance.counted_at) * CALLS_PER_SECOND
        allowance.calls_left = min(CALLS_PER_SECOND, allowance.calls_left + earned)
        allowance.counted_at = now
        if allowance.calls_left < 1 or allowance.open_calls >= MOST_OPEN_CALLS:
            ERRORS.labels("over_limit").inc()
            raise Denied(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"a silo may make {CALLS_PER_SECOND} calls a second, {MOST_OPEN_CALLS} at a time",
            )
        allowance.calls_left -= 1
        allowance.open_calls += 1
        try:
            yield
        finally:
            allowance.open_calls -= 1
