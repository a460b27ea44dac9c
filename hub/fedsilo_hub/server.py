"""The hub's one port."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fedsilo.identity.credentials import Credentials
from fedsilo.wire.server import serving
from fedsilo_hub.directory import Directory
from fedsilo_hub.offers import Offers
from fedsilo_hub.relay import Relay

log = logging.getLogger(__name__)


async def serve(
    listen: str,
    credentials_folder: Path,
    directory: Directory,
    on_listening: Callable[[int], object] = lambda _: None,
) -> None:
    credentials = partial(Credentials.read, credentials_folder)
    relay = Relay(directory, credentials)
    async with serving(listen, credentials, [Offers(directory).handler(), relay.handler()]) as port:
        log.info("The hub is listening on port %d.", port)
        on_listening(port)
        await relay.drop_ended_jobs()
