"""Scores images on several threads, in batches of those that are already waiting."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

from fedsilo.data.images import decode_image
from fedsilo_serving.model.scoring import Scored, Scorer


@dataclass(frozen=True)
class _Job:
    scorer: Scorer
    content: bytes
    result: Future[Scored] = field(default_factory=Future)


class Batcher:
    """Each thread decodes and scores its own batch, so no core waits for another."""

    def __init__(self, threads: int, batch: int, on_batch: Callable[[int], object]) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="score")
        self._threads = threads
        self._batch = batch
        self._on_batch = on_batch
        self._waiting: deque[_Job] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def score(self, scorer: Scorer, content: bytes) -> asyncio.Future[Scored]:
        job = _Job(scorer, content)
        self._waiting.append(job)
        self._pool.submit(self._work)
        return asyncio.wrap_future(job.result)

    def _take(self) -> list[_Job]:
        """One thread's share of what waits, all for one version of the model."""
        jobs: list[_Job] = []
        with self._lock:
            for _ in range(min(self._batch, math.ceil(len(self._waiting) / self._threads))):
                if jobs and self._waiting[0].scorer is not jobs[0].scorer:
                    break
                jobs.append(self._waiting.popleft())
        return [job for job in jobs if job.result.set_running_or_notify_cancel()]

    def _work(self) -> None:
        jobs, images = [], []
        for job in self._take():
            try:
                images.append(job.scorer.prepare(decode_image(job.content)))
                jobs.append(job)
            except Exception as error:
                job.result.set_exception(error)
        if not jobs:
            return
        self._on_batch(len(jobs))
        try:
            scored = jobs[0].scorer.score(images)
        except Exception as error:
            for job in jobs:
                job.result.set_exception(error)
        else:
            for job, result in zip(jobs, scored, strict=True):
                job.result.set_result(result)
