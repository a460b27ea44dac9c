"""`fedsilo-hub SETTINGS`."""

import asyncio
from pathlib import Path

from fedsilo.cluster.api import Api
from fedsilo.errors import FedsiloError
from fedsilo.monitoring import ERRORS
from fedsilo.program import run_program
from fedsilo.spec.base import Name, Typed
from fedsilo.spec.settings import Address
from fedsilo_hub import server
from fedsilo_hub.cluster_directory import ClusterDirectory


class HubSettings(Typed):
    namespace: Name
    listen: Address
    credentials: Path
    metrics_port: int | None = None


async def serve(settings: HubSettings) -> None:
    ERRORS.labels("kubernetes")
    directory = ClusterDirectory(Api.connect(settings.namespace))
    try:
        async with asyncio.TaskGroup() as tasks:
            await directory.start(tasks)
            await server.serve(
                settings.listen, settings.credentials, directory, metrics_port=settings.metrics_port
            )
    except* (FedsiloError, OSError) as faults:
        raise faults.exceptions[0] from None


def main() -> None:
    run_program("Run the hub: the one address that hospitals dial.", HubSettings, serve)
