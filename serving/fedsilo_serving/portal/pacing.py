"""Keeps one user from taking the portal's time or memory from the others."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from fedsilo_serving.portal.refusals import Refusal

# Each may hold a whole request in memory.
_MOST_UPLOADS = 16
_MOST_UPLOADS_EACH = 4


class Pacing:
    def __init__(self, per_minute: int) -> None:
        self._interval = 60 / per_minute
        # When each user's allowance will be whole again.
        self._rested: dict[str, float] = {}
        self._uploads: Counter[str] = Counter()

    def admit(self, user: str) -> None:
        now = time.monotonic()
        owed = max(0, self._rested.get(user, now) - now) + self._interval
        if owed > 60:
            wait = math.ceil(owed - 60)
            problem = f"Too many requests. Try again in {wait} s."
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, problem, retry_seconds=wait)
        self._rested[user] = now + owed

    @contextmanager
    def uploading(self, user: str) -> Iterator[None]:
        if self._uploads[user] >= _MOST_UPLOADS_EACH:
            problem = f"Send at most {_MOST_UPLOADS_EACH} requests with images at a time."
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, problem, retry_seconds=1)
        if self._uploads.total() >= _MOST_UPLOADS:
            problem = "The service is busy. Try again in a moment."
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, problem, retry_seconds=2)
        self._uploads[user] += 1
        try:
            yield
        finally:
            self._uploads[user] -= 1
