"""The long-lived agent: it dials the hub, and joins and leaves jobs as they are offered."""

import asyncio
import logging
from functools import partial

import torch

from fedsilo.files import exclusively
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.fingerprint import fingerprint
from fedsilo.identity.signing import load_signing_key
from fedsilo.secure_sum.envelope import PROTOCOL_VERSION, Signer
from fedsilo.spec.base import is_name
from fedsilo.spec.settings import AgentSettings
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import HUB_SERVICE
from fedsilo.wire.connection import Connection, endlessly
from fedsilo_agent.membership import Membership
from fedsilo_agent.seat import Seat
from fedsilo_agent.trainer import Trainer

log = logging.getLogger(__name__)


async def serve(settings: AgentSettings) -> None:
    # Two agents on one journal could each unlock the same step.
    with exclusively(settings.state):
        if settings.threads:
            torch.set_num_threads(settings.threads)
        credentials = partial(Credentials.read, settings.credentials)
        signer = Signer(
            credentials().principal.name, load_signing_key(settings.state / "signing.key")
        )
        log.info(
            "This is %s, with the fingerprint %s.", signer.name, fingerprint(signer.public_key)
        )
        hub = Connection(settings.hub, credentials, use_proxy=True)
        try:
            await _follow_offers(settings, signer, hub)
        finally:
            await hub.close()


async def _follow_offers(settings: AgentSettings, signer: Signer, hub: Connection) -> None:
    trainer = Trainer()
    memberships: dict[str, asyncio.Task[None]] = {}
    request = pb.WatchOffersRequest(protocol_version=PROTOCOL_VERSION)
    watch = partial(hub.call, HUB_SERVICE.methods_by_name["WatchOffers"], request)
    async with asyncio.TaskGroup() as tasks:
        async for offers in endlessly(watch, partial(log.warning, "No contact with the hub (%s)")):
            jobs = {job.uid: job for job in offers.jobs if is_name(job.uid) and is_name(job.name)}
            for uid in memberships.keys() - jobs.keys():
                left = memberships.pop(uid)
                left.cancel()
                await asyncio.wait([left])
            for uid, job in jobs.items():
                if uid not in memberships:
                    seat = Seat(job, settings, signer, hub, trainer)
                    memberships[uid] = tasks.create_task(Membership(seat).run())
