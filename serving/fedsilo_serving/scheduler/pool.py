"""One tool's replicas: finding them, checking them, and getting a request answered by one."""

import asyncio
import logging
import socket
from contextlib import suppress
from http import HTTPStatus

import aiohttp

from fedsilo.addresses import host_and_port
from fedsilo.spec.serving import Endpoint, SchedulerSettings
from fedsilo_serving import metrics
from fedsilo_serving.answers import Reason, Refused
from fedsilo_serving.scheduler.line import Line
from fedsilo_serving.scheduler.rotation import Backend, take_turn
from fedsilo_serving.transport import TOOLS_PATH, Health, ReplicaState, ToolState, body, refusal_for

log = logging.getLogger(__name__)

# A request that crashes whatever gets it must not go through a whole fleet.
_DELIVERIES = 3
_CHECK_SECONDS = 5


class Pool:
    def __init__(
        self, tool: str, settings: SchedulerSettings, session: aiohttp.ClientSession
    ) -> None:
        self._tool = tool
        self._settings = settings
        self._session = session
        self._addresses: dict[Endpoint, list[str]] = {}
        self._backends: dict[str, Backend] = {}
        self._checking: asyncio.Task[None] | None = None
        self._line = Line(
            lambda: settings.in_flight * max(1, len(self._healthy())),
            settings.queue_length,
            settings.queue_seconds,
        )
        self._retries = metrics.RETRIES.labels(tool)
        metrics.WAITING.labels(tool).set_function(self._line.waiting)
        metrics.HEALTHY.labels(tool).set_function(lambda: len(self._healthy()))

    def state(self) -> ToolState:
        replicas = [
            ReplicaState(
                address=b.address, weight=b.weight, healthy=bool(b.version), version=b.version
            )
            for b in self._backends.values()
        ]
        return ToolState(replicas=replicas, waiting=self._line.waiting())

    async def keep_checking(self) -> None:
        try:
            while True:
                await self._check()
                await asyncio.sleep(self._settings.health_seconds)
        finally:
            if self._checking:
                self._checking.cancel()

    async def forward(self, sealed: bytes, version: str | None) -> bytes:
        """Predicting changes nothing, so a request is safe to send again."""
        async with self._line.turn():
            passed_over: set[Backend] = set()
            refusal = None
            deliveries = 0
            while deliveries < _DELIVERIES and (
                backend := await self._choose(version, passed_over)
            ):
                if refusal:
                    self._retries.inc()
                refusal = Refused(Reason.UNAVAILABLE)
                deliveries += 1
                try:
                    return await self._send(backend, sealed)
                except Refused as its_own:
                    refusal = its_own
                    passed_over.add(backend)
                except aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError:
                    deliveries -= 1
                    passed_over.add(backend)
                    self._mark(backend, None, "it takes no connection")
                except TimeoutError:
                    passed_over.add(backend)
                    self._mark(backend, None, "it did not answer in time")
                except aiohttp.ClientError:
                    # Perhaps only an idle connection was closed: a health check will tell.
                    self._mark(backend, None, "the connection broke")
            is_up = version is not None and bool(self._healthy())
            raise refusal or Refused(Reason.OTHER_VERSION if is_up else Reason.UNAVAILABLE)

    def _healthy(self) -> list[Backend]:
        return [backend for backend in self._backends.values() if backend.version]

    async def _choose(self, version: str | None, passed_over: set[Backend]) -> Backend | None:
        def fit() -> list[Backend]:
            others = (backend for backend in self._healthy() if backend not in passed_over)
            return [backend for backend in others if version in (None, backend.version)]

        if not fit():
            await self._check()
        return take_turn(backends) if (backends := fit()) else None

    def _url(self, backend: Backend) -> str:
        return f"http://{backend.address}{TOOLS_PATH}/{self._tool}"

    async def _send(self, backend: Backend, sealed: bytes) -> bytes:
        url = self._url(backend)
        async with self._session.post(url, data=body(sealed), allow_redirects=False) as response:
            if response.status == HTTPStatus.OK:
                return await response.read()
            raise refusal_for(response.status)

    async def _check(self) -> None:
        """Callers share the round that is under way."""
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check_all())
        await asyncio.shield(self._checking)

    async def _check_all(self) -> None:
        endpoints = self._settings.tools[self._tool].replicas
        await asyncio.gather(*map(self._look_up, endpoints))
        self._backends = {
            address: self._backends.get(address) or Backend(address, endpoint.weight)
            for endpoint in endpoints
            for address in self._addresses.get(endpoint, ())
        }
        await asyncio.gather(*map(self._probe, self._backends.values()))

    async def _look_up(self, endpoint: Endpoint) -> None:
        host, port = host_and_port(endpoint.address)
        # While DNS is down, the last known addresses serve for as long as they are healthy.
        with suppress(OSError, UnicodeError):
            async with asyncio.timeout(_CHECK_SECONDS):
                found = await asyncio.get_running_loop().getaddrinfo(
                    host, None, type=socket.SOCK_STREAM
                )
            # One family only, or a replica with both would get two shares.
            family = min(entry[0] for entry in found)
            hosts = sorted({str(entry[4][0]) for entry in found if entry[0] == family})
            self._addresses[endpoint] = [
                f"[{each}]:{port}" if ":" in each else f"{each}:{port}" for each in hosts
            ]

    async def _probe(self, backend: Backend) -> None:
        patience = aiohttp.ClientTimeout(total=_CHECK_SECONDS)
        try:
            url = self._url(backend)
            async with self._session.get(url, timeout=patience, allow_redirects=False) as response:
                if response.status == HTTPStatus.OK:
                    self._mark(backend, Health.model_validate_json(await response.read()).version)
                # 503 from a replica that is not serving is no news: it says so while it loads.
                elif backend.version or response.status != HTTPStatus.SERVICE_UNAVAILABLE:
                    self._mark(backend, None, f"its health check gave status {response.status}")
        except aiohttp.ClientError, TimeoutError, ValueError:
            self._mark(backend, None, "it does not answer its health check")

    def _mark(self, backend: Backend, version: str | None, problem: str = "") -> None:
        if bool(version) != bool(backend.version):
            for each in self._backends.values():
                each.credit = 0
        if version and version != backend.version:
            log.info("%s serves version %r of %s.", backend.address, version, self._tool)
        elif not version and (backend.version or not backend.was_checked):
            log.warning("%s gets no requests for %s: %s.", backend.address, self._tool, problem)
        backend.version, backend.was_checked = version, True
        self._line.advance()
