"""`fedsilo-aggregator SETTINGS`."""

import logging
from collections.abc import Callable
from functools import partial

from prometheus_client import REGISTRY

from fedsilo.files import exclusively
from fedsilo.identity.credentials import Credentials
from fedsilo.monitoring import serve_metrics
from fedsilo.program import run_program
from fedsilo.spec.settings import AggregatorSettings
from fedsilo.wire.options import NEARBY
from fedsilo.wire.server import serving
from fedsilo_aggregator import metrics
from fedsilo_aggregator.job import Job
from fedsilo_aggregator.services import CoordinatorCalls, SiloCalls

log = logging.getLogger(__name__)


async def serve(
    settings: AggregatorSettings, on_listening: Callable[[int], object] = lambda _: None
) -> None:
    """Goes on serving after the job ends, so that its model can be fetched."""
    with exclusively(settings.state):
        await _serve(Job(settings), settings, on_listening)


async def _serve(
    job: Job, settings: AggregatorSettings, on_listening: Callable[[int], object]
) -> None:
    services = [SiloCalls(job).handler(), CoordinatorCalls(job).handler()]
    credentials = partial(Credentials.read, settings.credentials)
    REGISTRY.register(metrics.JobState(job.conductor))
    serve_metrics(settings.metrics_port, "aggregator", credentials, metrics.ERROR_KINDS)
    async with serving(settings.listen, credentials, services, NEARBY) as port:
        log.info("Aggregating the job %s on port %d.", settings.name, port)
        on_listening(port)
        await job.keep_time()


def main() -> None:
    run_program("Run one job's aggregator.", AggregatorSettings, serve)
