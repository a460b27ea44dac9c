"""A bounded queue: first come, first served."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from fedsilo_serving.answers import Reason, Refused


class Line:
    def __init__(self, capacity: Callable[[], int], length: int, seconds: float) -> None:
        """`capacity` says how many may be served at once."""
        self._capacity = capacity
        self._length = length
        self._seconds = seconds
        self._served = 0
        self._tickets: deque[asyncio.Event] = deque()

    def waiting(self) -> int:
        return len(self._tickets)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        ticket = asyncio.Event()
        self._tickets.append(ticket)
        self.advance()
        try:
            if len(self._tickets) > self._length:
                raise Refused(Reason.BUSY)
            try:
                async with asyncio.timeout(self._seconds):
                    await ticket.wait()
            except TimeoutError:
                raise Refused(Reason.BUSY) from None
            yield
        finally:
            if ticket.is_set():
                self._served -= 1
            else:
                self._tickets.remove(ticket)
            self.advance()

    def advance(self) -> None:
        while self._tickets and self._served < self._capacity():
            self._served += 1
            self._tickets.popleft().set()
