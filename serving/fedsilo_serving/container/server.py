"""`fedsilo-serving container SETTINGS`: serves whichever model its folder holds."""

import asyncio
import logging
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from fedsilo.cluster.service_link import keep_fetching
from fedsilo.cluster.stored_model import MANIFEST_FILE
from fedsilo.errors import FedsiloError
from fedsilo.learning.release import CONFIG_FILE, WEIGHTS_FILE
from fedsilo.program import run_program
from fedsilo.spec.serving import ContainerSettings
from fedsilo.tasks import alongside
from fedsilo_serving import metrics
from fedsilo_serving.container.batcher import Batcher
from fedsilo_serving.model.release import Release
from fedsilo_serving.model.scoring import Scorer
from fedsilo_serving.replica import Replica, Version

log = logging.getLogger(__name__)

_MOST_THREADS = 8
_RETRY_SECONDS = 60

_Stamp = dict[Path, tuple[int, int, int]]


async def serve(settings: ContainerSettings) -> None:
    replica = Replica(settings)
    metrics.serve_metrics(settings.metrics_port, "container")
    threads = settings.threads or min(_MOST_THREADS, os.process_cpu_count() or 1)
    fetching = [keep_fetching(settings.operator, settings.model)] if settings.operator else []
    with Batcher(threads, settings.batch, metrics.BATCH.labels(settings.tool).observe) as batcher:
        async with replica.listening(), alongside(*fetching):
            await _follow(settings, replica, batcher)


async def _follow(settings: ContainerSettings, replica: Replica, batcher: Batcher) -> None:
    """The old version serves until the new one is ready, and stays if that cannot be loaded."""
    loaded, failed = (metrics.LOADS.labels(settings.tool, end) for end in ("loaded", "failed"))
    clock = asyncio.get_running_loop().time
    before = _stamp(settings.model)
    tried: _Stamp = {}
    retry_at: float | None = None
    if not before:
        log.warning("Waiting for a model in %s.", settings.model)
    while True:
        stamp = await asyncio.to_thread(_stamp, settings.model)
        is_due = stamp != tried or (retry_at is not None and clock() >= retry_at)
        # Only files that have come to rest: new weights must not meet the old config.json.
        if stamp and stamp == before and is_due:
            tried, retry_at = stamp, None
            try:
                version = await asyncio.to_thread(_load, settings, batcher)
            except Exception as error:
                is_worded = isinstance(error, FedsiloError | OSError)
                log.error("Cannot load the model: %s", error, exc_info=not is_worded)
                failed.inc()
                retry_at = clock() + _RETRY_SECONDS
            else:
                if await asyncio.to_thread(_stamp, settings.model) == stamp:
                    replica.offer(version)
                    loaded.inc()
                else:
                    tried = {}
        before = stamp
        await asyncio.sleep(settings.poll_seconds)


def _stamp(model: Path) -> _Stamp:
    stamp = {}
    for name in (CONFIG_FILE, WEIGHTS_FILE, MANIFEST_FILE):
        with suppress(OSError):
            status = (model / name).stat()
            stamp[(model / name).resolve()] = (status.st_ino, status.st_size, status.st_mtime_ns)
    return stamp


def _load(settings: ContainerSettings, batcher: Batcher) -> Version:
    release = Release.read(settings.model.resolve())
    scorer = Scorer(release.config, release.graph(settings.cache))
    return Version(release.served, partial(batcher.score, scorer))


def main() -> None:
    run_program("Run a model container.", ContainerSettings, serve)
