"""Decides which resources a change concerns, and runs their passes."""

import asyncio
import logging
from datetime import datetime
from functools import partial

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api, ApiError
from fedsilo.cluster.kinds import JOB, MODEL_SERVICE, SECRET, SILO, Kind, Object, name_of
from fedsilo_operator.agenda import Agenda, Key
from fedsilo_operator.desk import Desk
from fedsilo_operator.follower import Follower, Target
from fedsilo_operator.jobs import JobPass
from fedsilo_operator.metrics import Inventory
from fedsilo_operator.services import ServicePass
from fedsilo_operator.settings import OperatorSettings
from fedsilo_operator.signer import CA_SECRET, HUB_SECRET, Signer
from fedsilo_operator.silos import SiloPass
from fedsilo_operator.store import ModelStore

log = logging.getLogger(__name__)

_AUTHORITY: Key = ("Authority", CA_SECRET)
# A job's status is written at most this often for its progress.
_PROGRESS_SECONDS = 0.5
# Several changes to silos count as one for the jobs that wait on them.
_SETTLE_SECONDS = 0.5


class Controller:
    def __init__(
        self, api: Api, settings: OperatorSettings, signer: Signer, store: ModelStore
    ) -> None:
        self.agenda = Agenda(self._reconcile)
        self.inventory = Inventory()
        self.desk = Desk(store, self._wake_service)
        self._api = api
        self._settings = settings
        self._signer = signer
        self._store = store
        self._followers: dict[str, Follower] = {}
        self._unstarted: set[str] = set()

    def notice(self, kind: Kind, resource: Object) -> None:
        labels = resource["metadata"].get("labels", {})
        if kind in (JOB, SILO):
            self.agenda.add((kind.name, name_of(resource)))
            if kind is SILO or "completionTime" in resource.get("status", {}):
                self._wake_unstarted()
            if kind is JOB and "completionTime" in resource.get("status", {}):
                # Any of them may be waiting for this job's model.
                for service in self.inventory.services:
                    self._wake_service(service)
            elif kinds.SERVICE_LABEL in labels:
                self._wake_service(labels[kinds.SERVICE_LABEL])
        elif kind is MODEL_SERVICE:
            self.agenda.add((kind.name, name_of(resource)))
        elif kinds.SERVICE_LABEL in labels:
            self._wake_service(labels[kinds.SERVICE_LABEL])
        elif kinds.JOB_LABEL in labels:
            self.agenda.add((JOB.name, labels[kinds.JOB_LABEL]))
        elif kinds.SILO_LABEL in labels:
            self.agenda.add((SILO.name, labels[kinds.SILO_LABEL]))
        elif kind is SECRET and name_of(resource) in (CA_SECRET, HUB_SECRET):
            self.agenda.add(_AUTHORITY)

    async def keep_resyncing(self) -> None:
        """Catches whatever a watch missed while it was broken or silent."""
        while True:
            self.agenda.add(_AUTHORITY)
            for kind, known in (
                (SILO, self.inventory.silos),
                (JOB, self.inventory.jobs),
                (MODEL_SERVICE, self.inventory.services),
            ):
                try:
                    listed = map(name_of, await asyncio.to_thread(self._api.all, kind))
                    for name in {*listed, *known}:
                        self.agenda.add((kind.name, name))
                except ApiError as error:
                    log.warning("Cannot list the %s: %s", kind.plural, error)
            await asyncio.sleep(self._settings.resync_seconds)

    def _wake_unstarted(self) -> None:
        for job in self._unstarted:
            self.agenda.add((JOB.name, job), _SETTLE_SECONDS)

    def _wake_service(self, name: str) -> None:
        self.agenda.add((MODEL_SERVICE.name, name), _SETTLE_SECONDS)

    async def _reconcile(self, key: Key) -> datetime | None:
        if key == _AUTHORITY:
            return await asyncio.to_thread(self._signer.reconcile)
        kind, look = {
            JOB.name: (JOB, self._job),
            SILO.name: (SILO, self._silo),
            MODEL_SERVICE.name: (MODEL_SERVICE, self._service),
        }[key[0]]
        resource = await asyncio.to_thread(self._api.find, kind, key[1])
        if resource and resource["metadata"].get("deletionTimestamp"):
            resource = None
        return await look(key[1], resource)

    async def _service(self, name: str, service: Object | None) -> datetime | None:
        if service is None:
            self.inventory.services.pop(name, None)
            self.desk.forget(name)
            return None
        look = ServicePass(self._api, self._settings, self._signer, self._store, self.desk, service)
        self.inventory.services[name] = look.status
        try:
            return await asyncio.to_thread(look.run)
        finally:
            self.inventory.services[name] = look.status

    async def _silo(self, name: str, silo: Object | None) -> datetime | None:
        if silo is None:
            self.inventory.silos.pop(name, None)
            return None
        look = SiloPass(self._api, self._settings, self._signer, silo)
        try:
            return await asyncio.to_thread(look.run)
        finally:
            self.inventory.silos[name] = look.status

    async def _job(self, name: str, job: Object | None) -> datetime | None:
        if job is None:
            self.inventory.jobs.pop(name, None)
            self._unstarted.discard(name)
            self._follow(name, None)
            self._wake_unstarted()
            return None
        look = JobPass(self._api, self._settings, self._signer, self._store, job)
        follower = self._followers.get(name)
        if look.status.members is None:
            self._unstarted.add(name)
        try:
            due = await asyncio.to_thread(look.run, follower.news if follower else None)
        finally:
            self.inventory.jobs[name] = look.status.phase
        if look.status.members is not None or look.status.phase.is_final:
            self._unstarted.discard(name)
        self._follow(name, look.target)
        return due

    def _follow(self, job: str, target: Target | None) -> None:
        if job in self._followers and self._followers[job].news.target != target:
            self._followers.pop(job).stop()
        if target and job not in self._followers:
            on_news = partial(self.agenda.add, (JOB.name, job), _PROGRESS_SECONDS)
            self._followers[job] = Follower(target, self._store, self._signer.credentials, on_news)
