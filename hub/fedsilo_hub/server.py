"""The hub's one port."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fedsilo.identity.credentials import Credentials
from fedsilo.monitoring import serve_metrics
from fedsilo.wire.options import DISTANT
from fedsilo.wire.server import serving
from fedsilo_hub import metrics
from fedsilo_hub.directory import Directory
from fedsilo_hub.enrolment import Enrolment
from fedsilo_hub.limits import Limits
from fedsilo_hub.offers import Offers
from fedsilo_hub.relay import Relay

log = logging.getLogger(__name__)


async def serve(
    listen: str,
    credentials_folder: Path,
    directory: Directory,
    on_listening: Callable[[int], object] = lambda _: None,
    metrics_port: int | None = None,
) -> None:
    credentials = partial(Credentials.read, credentials_folder)
    serve_metrics(metrics_port, "hub", credentials, metrics.ERROR_KINDS)
    relay = Relay(directory, credentials)
    limits = Limits()
    services = [part.handler(limits) for part in (Enrolment(directory), Offers(directory), relay)]
    async with serving(listen, credentials, services, DISTANT) as port:
        log.info("The hub is listening on port %d.", port)
        on_listening(port)
        await relay.drop_ended_jobs()
