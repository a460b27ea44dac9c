"""What to reconcile next. Many calls for one resource become one pass, and never two at once."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from fedsilo.cluster.api import Conflict
from fedsilo.errors import FedsiloError
from fedsilo.monitoring import ERRORS
from fedsilo_operator.metrics import RECONCILE_SECONDS

log = logging.getLogger(__name__)

Key = tuple[str, str]
"""A kind's name and a resource's."""

_WORKERS = 4
_LONGEST_RETRY_SECONDS = 60


class Agenda:
    def __init__(self, reconcile: Callable[[Key], Awaitable[datetime | None]]) -> None:
        """`reconcile` returns when it wants to be called again."""
        self._reconcile = reconcile
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._wanted: set[Key] = set()
        self._busy: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: Counter[Key] = Counter()

    def add(self, key: Key, delay: float = 0) -> None:
        loop, timer = asyncio.get_running_loop(), self._timers.get(key)
        if timer and delay and timer.when() <= loop.time() + delay:
            return
        if timer:
            self._timers.pop(key).cancel()
        if delay:
            self._timers[key] = loop.call_later(delay, self.add, key)
        elif key not in self._wanted:
            self._wanted.add(key)
            if key not in self._busy:
                self._queue.put_nowait(key)

    async def work(self) -> None:
        await asyncio.gather(*(self._worker() for _ in range(_WORKERS)))

    async def _worker(self) -> None:
        while True:
            key = await self._queue.get()
            self._wanted.remove(key)
            self._busy.add(key)
            with RECONCILE_SECONDS.labels(key[0]).time():
                delay = await self._attempt(key)
            self._busy.remove(key)
            if key in self._wanted:
                self._queue.put_nowait(key)
            elif delay is not None:
                self.add(key, max(0.1, delay))

    async def _attempt(self, key: Key) -> float | None:
        try:
            due = await self._reconcile(key)
        except Conflict:
            return 0
        except Exception as error:
            ERRORS.labels("reconcile").inc()
            log.warning("%s %s: %s", *key, error, exc_info=not isinstance(error, FedsiloError))
            self._failures[key] += 1
            return float(min(2 ** self._failures[key], _LONGEST_RETRY_SECONDS))
        del self._failures[key]
        return None if due is None else (due - datetime.now(UTC)).total_seconds()
