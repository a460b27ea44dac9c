"""All of serving in one process, for `fedctl serve`. The parts still talk through loopback."""

import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fedsilo.files import write_file
from fedsilo.identity.tool_key import new_secret, public_key
from fedsilo.spec.portal import PortalSettings, PortalTool, ServeSettings, UserSideSettings
from fedsilo.spec.serving import ContainerSettings, Endpoint, SchedulerSettings, Tool
from fedsilo.tasks import alongside
from fedsilo_serving.container import server as container
from fedsilo_serving.portal.main import running
from fedsilo_serving.portal.tools import Tools
from fedsilo_serving.scheduler import server as scheduler

_POLL_SECONDS = 0.5


@asynccontextmanager
async def running_stack(model: Path, settings: ServeSettings) -> AsyncIterator[Tools]:
    with tempfile.TemporaryDirectory() as private:
        token_file, key_file, key = Path(private, "token"), Path(private, "key"), new_secret()
        write_file(token_file, new_secret().encode(), durable=False)
        write_file(key_file, key.encode(), durable=False)
        replica_address, scheduler_address = _free_addresses()
        replica = ContainerSettings(
            listen=replica_address,
            token_file=token_file,
            tool=settings.name,
            key_file=key_file,
            model=model,
            cache=settings.state / "cache",
            threads=settings.threads,
        )
        scheduling = SchedulerSettings(
            listen=scheduler_address,
            token_file=token_file,
            tools={settings.name: Tool(replicas=[Endpoint(address=replica_address)])},
            health_seconds=_POLL_SECONDS,
        )
        tool = PortalTool(
            title=settings.title, description=settings.description, public_key=public_key(key)
        )
        portal = PortalSettings(
            **{name: getattr(settings, name) for name in UserSideSettings.model_fields},
            scheduler=scheduler_address,
            token_file=token_file,
            tools={settings.name: tool},
            poll_seconds=_POLL_SECONDS,
        )
        async with (
            running(portal) as tools,
            alongside(container.serve(replica), scheduler.serve(scheduling)),
        ):
            yield tools


def _free_addresses() -> list[str]:
    anywhere = ("127.0.0.1", 0)
    with socket.create_server(anywhere) as one, socket.create_server(anywhere) as other:
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]
