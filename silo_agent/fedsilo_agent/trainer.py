"""The silo's one training thread. Jobs take turns on it, a step at a time."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class Trainer:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="trainer")
        self._holders: list[object] = []

    def is_busy_with_other_than(self, holder: object) -> bool:
        return any(other != holder for other in self._holders)

    async def run[T](self, holder: object, work: Callable[[threading.Event], T]) -> T:
        """`work` gets an event that is set if its result is no longer wanted."""
        stop = threading.Event()
        self._holders.append(holder)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, stop)
        finally:
            stop.set()
            self._holders.remove(holder)
