"""Waiting for shared state to change, within one event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable


class Changes:
    def __init__(self) -> None:
        self._next = asyncio.Event()

    def announce(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def each(self) -> AsyncIterator[None]:
        """Yields now and after every change. Changes that come meanwhile count as one."""
        while True:
            following = self._next
            yield
            await following.wait()

    async def until[T](self, found: Callable[[], T | None]) -> T:
        while (value := found()) is None:
            await self._next.wait()
        return value
