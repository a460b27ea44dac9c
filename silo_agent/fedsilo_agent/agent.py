"""The long-lived agent: it dials the hub, and joins and leaves jobs as they are offered."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

import torch

from fedsilo.files import exclusively
from fedsilo.identity.fingerprint import fingerprint
from fedsilo.identity.signing import load_signing_key
from fedsilo.monitoring import serve_metrics
from fedsilo.secure_sum.envelope import PROTOCOL_VERSION, Signer
from fedsilo.spec.base import is_name
from fedsilo.spec.settings import AgentSettings
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import HUB_SERVICE
from fedsilo.wire.connection import Connection, endlessly
from fedsilo_agent import metrics
from fedsilo_agent.folder import JobFolder
from fedsilo_agent.identity import Identity, log_no_contact
from fedsilo_agent.membership import Membership
from fedsilo_agent.seat import Seat
from fedsilo_agent.trainer import Trainer

log = logging.getLogger(__name__)


async def serve(settings: AgentSettings) -> None:
    # Two agents on one journal could each unlock the same step.
    with exclusively(settings.state):
        if settings.threads:
            torch.set_num_threads(settings.threads)
        identity = Identity(settings)
        serve_metrics(settings.metrics_port, "agent", identity.current, metrics.ERROR_KINDS)
        await identity.enrol()
        hub = Connection(identity.hub, identity.credentials, use_proxy=True)
        name = identity.credentials().principal.name
        signer = Signer(name, load_signing_key(identity.signing_key_file))
        log.info("This is %s, with the fingerprint %s.", name, fingerprint(signer.public_key))
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(identity.keep_renewed())
                await _follow_offers(settings, signer, hub, tasks)
        finally:
            await hub.close()


async def _follow_offers(
    settings: AgentSettings, signer: Signer, hub: Connection, tasks: asyncio.TaskGroup
) -> None:
    def on_break(reason: str) -> None:
        metrics.CONNECTED.set(0)
        log_no_contact(reason)

    trainer = Trainer()
    memberships: dict[str, asyncio.Task[None]] = {}
    request = pb.Hello(protocol_version=PROTOCOL_VERSION)
    watch = partial(hub.call, HUB_SERVICE.methods_by_name["WatchOffers"], request)
    async for offers in endlessly(watch, on_break):
        metrics.CONNECTED.set(1)
        jobs = {job.uid: job for job in offers.jobs if is_name(job.uid) and is_name(job.name)}
        for uid in memberships.keys() - jobs.keys():
            left = memberships.pop(uid)
            left.cancel()
            await asyncio.wait([left])
        for folder in JobFolder.all(settings.state):
            if folder.path.name not in {*jobs, *offers.paused} and not folder.has_ended:
                with suppress(OSError):
                    folder.end()
        for uid, job in jobs.items():
            if uid not in memberships:
                seat = Seat(job, settings, signer, hub, trainer)
                memberships[uid] = tasks.create_task(Membership(seat).run())
