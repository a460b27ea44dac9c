"""The hub's Directory in Kubernetes: the Silos and FederatedJobs of its namespace."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import grpc

from fedsilo.changes import Changes
from fedsilo.cluster.api import Api, ApiError, Conflict
from fedsilo.cluster.kinds import JOB, SILO, name_of
from fedsilo.identity.principal import Principal
from fedsilo.identity.request import CheckedRequest
from fedsilo.monitoring import ERRORS
from fedsilo.secure_sum.charter import offer
from fedsilo.wire.server import Denied
from fedsilo_hub.directory import Route
from fedsilo_hub.entitlement import Entitlement
from fedsilo_hub.mirror import Mirror

log = logging.getLogger(__name__)

_SIGNING_SECONDS = 20
_REPORT_SECONDS = 0.5
# After a restart, agents get this long to dial again before they count as offline.
_RETURN_SECONDS = 10


class ClusterDirectory:
    def __init__(self, api: Api) -> None:
        self.changes = Changes()
        self._api = api
        self._silos = Mirror(api, SILO, self._read_silos)
        self._jobs = Mirror(api, JOB, self._read_jobs)
        self._entitlements: dict[str, Entitlement] = {}
        self._routes: list[Route] = []
        self._paused: dict[str, list[str]] = {}
        self._streams: Counter[str] = Counter()
        self._shown: dict[str, Principal] = {}
        self._all_returned = False

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Returns after the first listings. Before them, every silo would look revoked."""
        for mirror in (self._silos, self._jobs):
            tasks.create_task(mirror.follow())
            await mirror.listed.wait()
        tasks.create_task(self._keep_reporting())

    def objection(self, silo: Principal) -> str | None:
        entitlement = self._entitlement(silo.name)
        if entitlement.is_latest(silo):
            self._shown[silo.name] = silo
        return entitlement.objection(silo)

    def routes(self) -> Sequence[Route]:
        return self._routes

    def paused(self, silo: str) -> Sequence[str]:
        return [uid for uid, members in self._paused.items() if silo in members]

    async def certify(self, caller: Principal, request: CheckedRequest) -> bytes:
        try:
            async with asyncio.timeout(_SIGNING_SECONDS):
                await self._pass_on(caller, request)
                # From the mirror, so that the hub knows the certificate by the time it is shown.
                return await self.changes.until(
                    lambda: self._entitlement(caller.name).certificate_for(caller, request)
                )
        except (ApiError, TimeoutError) as error:
            ERRORS.labels("kubernetes").inc()
            log.warning("No certificate for %s yet: %s", caller.name, str(error) or "no operator")
            problem = "the coordinator's operator has not signed the certificate yet"
            raise Denied(grpc.StatusCode.UNAVAILABLE, problem) from None

    @contextmanager
    def presence(self, silo: str) -> Iterator[None]:
        self._streams[silo] += 1
        try:
            yield
        finally:
            self._streams[silo] -= 1

    async def _pass_on(self, caller: Principal, request: CheckedRequest) -> None:
        """A compare-and-swap, so that of two holders of one invitation only one gets through."""
        while True:
            silo = await asyncio.to_thread(self._api.find, SILO, caller.name)
            entitlement = Entitlement.of(silo)
            wanted = entitlement.requesting(caller, request)
            with suppress(Conflict):
                if silo and wanted != entitlement.status:
                    await asyncio.to_thread(self._api.swap_status, SILO, silo, wanted)
                return

    def _entitlement(self, silo: str) -> Entitlement:
        return self._entitlements.get(silo) or Entitlement.of(None)

    def _read_silos(self) -> None:
        silos = self._silos.resources
        self._entitlements = {name: Entitlement.of(silo) for name, silo in silos.items()}
        self.changes.announce()

    def _read_jobs(self) -> None:
        offered = [
            job for job in self._jobs.resources.values() if "aggregator" in job.get("status", {})
        ]
        offered.sort(key=lambda job: (job["status"]["startTime"], name_of(job)))
        routes = [
            Route(
                offer(job["metadata"]["uid"], name_of(job), job["status"]["terms"]),
                frozenset(job["status"]["members"]),
                job["status"]["aggregator"],
            )
            for job in offered
        ]
        statuses = {
            j["metadata"]["uid"]: j.get("status", {}) for j in self._jobs.resources.values()
        }
        paused = {
            uid: status.get("members", [])
            for uid, status in statuses.items()
            if not status.keys() & {"aggregator", "completionTime"}
        }
        if (routes, paused) != (self._routes, self._paused):
            self._routes, self._paused = routes, paused
            self.changes.announce()

    async def _keep_reporting(self) -> None:
        """Record what only the hub sees: who is connected, and with which certificate."""
        loop = asyncio.get_running_loop()
        began = loop.time()
        while True:
            self._all_returned = loop.time() - began > _RETURN_SECONDS
            try:
                for name in list(self._entitlements):
                    await self._report(name)
            except ApiError as error:
                ERRORS.labels("kubernetes").inc()
                log.warning("Cannot record which silos are connected: %s", error)
                await asyncio.sleep(_RETURN_SECONDS)
            await asyncio.sleep(_REPORT_SECONDS)

    async def _report(self, name: str) -> None:
        entitlement = self._entitlement(name)
        status, shown = entitlement.status, self._shown.get(name)
        seen = {
            "connected": self._streams[name] > 0 or (status.connected and not self._all_returned),
            "certificate_used": status.certificate_used
            or (shown is not None and entitlement.is_latest(shown)),
        }
        silo, wanted = self._silos.resources.get(name), status.model_copy(update=seen)
        if silo and wanted != status:
            with suppress(Conflict):
                await asyncio.to_thread(self._api.swap_status, SILO, silo, wanted)
