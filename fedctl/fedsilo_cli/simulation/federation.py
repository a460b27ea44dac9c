"""Starts a job's processes on loopback, and follows the job to its end."""

import asyncio
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from fedsilo.data.sample import Sample
from fedsilo.data.source import DataSource
from fedsilo.errors import FedsiloError
from fedsilo.files import replacing, write_file
from fedsilo.identity.authority import Authority
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.invitation import Invitation
from fedsilo.identity.pem import key_to_pem
from fedsilo.identity.principal import Role
from fedsilo.learning.release import CONFIG_FILE, RESULT_FILE, WEIGHTS_FILE
from fedsilo.secure_sum.charter import offer
from fedsilo.spec.progress import Phase, Progress, SiloState
from fedsilo.spec.settings import (
    AgentSettings,
    AggregatorSettings,
    Approval,
    Dataset,
    WeightsSource,
)
from fedsilo.spec.terms import Terms
from fedsilo.wire.clients import CoordinatorClient
from fedsilo.wire.connection import Connection
from fedsilo_cli.simulation.display import Display
from fedsilo_cli.simulation.processes import PARTS, Child, Children
from fedsilo_cli.simulation.workspace import HOST, LIFETIME, Workspace
from fedsilo_hub.directory import Route


@dataclass(frozen=True)
class Federation:
    uid: str
    name: str
    terms: Terms
    silos: Sequence[str]
    workspace: Workspace
    cache: Path
    authority: Authority
    start: Path | None
    """The folder of the model that startFrom names."""

    def aggregator_settings(self, port: int = 0) -> AggregatorSettings:
        return AggregatorSettings(
            uid=self.uid,
            name=self.name,
            terms=self.terms,
            members=list(self.silos),
            state=self.workspace.aggregator,
            credentials=self.workspace.credentials(Role.AGGREGATOR),
            listen=f"{HOST}:{port}",
            weights=self._weights,
            data=DataSource(path=self.workspace.coordinator_set),
            # A busy machine is slow to start processes, and one that dies stops the command.
            absence_seconds=3600,
        )

    def hub_arguments(
        self, aggregator_port: int, port: int = 0, lifetime: timedelta = LIFETIME
    ) -> tuple[str, Path, Route, tuple[bytes, bytes], timedelta]:
        job = offer(self.uid, self.name, self.terms)
        route = Route(job, frozenset(self.silos), f"{HOST}:{aggregator_port}")
        ca = key_to_pem(self.authority.key), self.authority.certificate_pem
        return f"{HOST}:{port}", self.workspace.credentials(Role.HUB), route, ca, lifetime

    def invite(self, silo: str, hub_port: int) -> AgentSettings:
        invitation = self.workspace.silo(silo) / "invitation"
        credentials = self.authority.issue(Role.INVITATION, silo, LIFETIME)
        write_file(invitation, Invitation(f"{HOST}:{hub_port}", credentials).token().encode())
        return AgentSettings(
            state=self.workspace.silo(silo),
            invitation=invitation,
            datasets={self.terms.dataset: Dataset(path=self.workspace.manifest(silo))},
            approval=Approval(every_job=True),
            weights=self._weights,
            cache=self.cache,
            threads=max(1, (os.process_cpu_count() or 1) // len(self.silos)),
            keep_model=False,
        )

    def coordinator(self, aggregator_port: int) -> Connection:
        folder = self.workspace.credentials(Role.COORDINATOR)
        return Connection(f"{HOST}:{aggregator_port}", partial(Credentials.read, folder))

    def run(
        self, samples: Sequence[Sample], weights: Path | None, display: Display
    ) -> dict[str, Any]:
        """Write the model to the workspace, and return the aggregator's result."""
        logs, terms = self.workspace.logs, self.terms
        own_weights = None if terms.warms_up else weights
        with Children(logs) as children:
            aggregator = children.start(
                "aggregator", f"{PARTS}:aggregator", self.aggregator_settings()
            )
            port = aggregator.hear()
            hub = children.start("hub", f"{PARTS}:hub", *self.hub_arguments(port))
            hub_port = hub.hear()
            agents = {silo: self.invite(silo, hub_port) for silo in self.silos}
            arguments = terms, agents, samples, own_weights, self.cache, logs
            hospitals = children.start("hospitals", f"{PARTS}:hospitals", *arguments)
            while (done := hospitals.hear()) is not None:
                display.doing("Computing the images' features.", done, len(samples))
            return asyncio.run(self.supervise(port, [aggregator, hub, hospitals], display.show))

    @property
    def _weights(self) -> WeightsSource:
        return WeightsSource(folder=self.workspace.weights, download=False)

    async def supervise(
        self, port: int, children: Sequence[Child], on_progress: Callable[[Progress], None]
    ) -> dict[str, Any]:
        connection = self.coordinator(port)
        following = asyncio.create_task(self._follow(CoordinatorClient(connection), on_progress))
        try:
            while not (await asyncio.wait([following], timeout=0.2))[0]:
                for child in children:
                    if child.pipe.poll():
                        child.hear()
            return following.result()
        finally:
            following.cancel()
            await connection.close()

    async def _follow(
        self, client: CoordinatorClient, on_progress: Callable[[Progress], None]
    ) -> dict[str, Any]:
        async for progress in client.watch(on_break=lambda _: None):
            on_progress(progress)
            for silo in progress.silos:
                if silo.state is SiloState.BLOCKED:
                    folder = self.workspace.silo(silo.name) / "jobs" / self.uid
                    raise FedsiloError(f"{silo.name}: {silo.message} Its files are in {folder}.")
            if progress.needs_start and self.start:
                with (self.start / WEIGHTS_FILE).open("rb") as start:
                    await client.supply(start)
            if progress.phase is Phase.FAILED:
                raise FedsiloError(progress.message)
            if progress.phase.is_final:
                break
        for name in (WEIGHTS_FILE, CONFIG_FILE):
            with replacing(self.workspace.model / name, mode=0o644) as file:
                await client.fetch(name, file)
        await client.fetch(RESULT_FILE, content := BytesIO())
        result: dict[str, Any] = json.loads(content.getvalue())
        return result
