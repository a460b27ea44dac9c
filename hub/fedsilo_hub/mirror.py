"""A copy of one kind's resources that follows the API server."""

import asyncio
import logging
from collections.abc import Callable
from http import HTTPStatus

from fedsilo.cluster.api import Api, ApiError
from fedsilo.cluster.kinds import Kind, Object, name_of
from fedsilo.monitoring import ERRORS
from fedsilo.wire.connection import Backoff

log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, api: Api, kind: Kind, on_change: Callable[[], None]) -> None:
        self.resources: dict[str, Object] = {}
        self.listed = asyncio.Event()
        self._api = api
        self._kind = kind
        self._on_change = on_change

    async def follow(self) -> None:
        backoff = Backoff(first=0.2)
        while True:
            try:
                # After any break, a whole new listing: it also shows what was deleted meanwhile.
                version = await self._list()
                while True:
                    version = await self._watch(version)
                    backoff.reset()
            except ApiError as error:
                if error.code != HTTPStatus.GONE:
                    ERRORS.labels("kubernetes").inc()
                    log.warning("Lost sight of the %s: %s", self._kind.plural, error)
                await backoff.wait()

    async def _list(self) -> str:
        listing = await asyncio.to_thread(self._api.listing, self._kind)
        self.resources = {name_of(resource): resource for resource in listing["items"]}
        self._on_change()
        self.listed.set()
        version: str = listing["metadata"]["resourceVersion"]
        return version

    async def _watch(self, version: str) -> str:
        events = self._api.watch(self._kind, version)
        while event := await asyncio.to_thread(next, events, None):
            change, resource = event
            version = resource["metadata"]["resourceVersion"]
            if change == "BOOKMARK":
                continue
            if change == "DELETED":
                self.resources.pop(name_of(resource), None)
            else:
                self.resources[name_of(resource)] = resource
            self._on_change()
        return version
