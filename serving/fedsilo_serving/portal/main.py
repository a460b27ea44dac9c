"""`fedsilo-serving portal SETTINGS`."""

import asyncio
import logging
import ssl
import warnings
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import BadContentDispositionHeader, BadContentDispositionParam

from fedsilo.files import exclusively
from fedsilo.http_server import serving_http
from fedsilo.identity.tool_key import read_secret
from fedsilo.monitoring import ERRORS
from fedsilo.program import run_program
from fedsilo.spec.portal import PortalSettings
from fedsilo.tasks import alongside
from fedsilo_serving.client import SchedulerClient
from fedsilo_serving.metrics import serve_metrics
from fedsilo_serving.portal import metrics
from fedsilo_serving.portal.api import Api
from fedsilo_serving.portal.application import application
from fedsilo_serving.portal.cases import Cases
from fedsilo_serving.portal.database import open_database
from fedsilo_serving.portal.datasets import Datasets
from fedsilo_serving.portal.login import Login
from fedsilo_serving.portal.tokens import Tokens
from fedsilo_serving.portal.tools import Tools
from fedsilo_serving.portal.upkeep import Upkeep, repeat
from fedsilo_serving.transport import STOP_SECONDS

log = logging.getLogger(__name__)

_EXPIRY_SECONDS = 600
_TLS_SECONDS = 60


async def serve(settings: PortalSettings) -> None:
    async with running(settings):
        await asyncio.Future()


@asynccontextmanager
async def running(settings: PortalSettings) -> AsyncIterator[Tools]:
    logging.getLogger("alembic").setLevel(logging.WARNING)
    # These would print the header, with a file's name in it.
    for category in (BadContentDispositionHeader, BadContentDispositionParam):
        warnings.simplefilter("ignore", category)
    keys = {name: tool.public_key for name, tool in settings.tools.items()}
    client = SchedulerClient(f"http://{settings.scheduler}", read_secret(settings.token_file), keys)
    async with AsyncExitStack() as stack:
        stack.enter_context(exclusively(settings.state))
        database = stack.enter_context(open_database(settings))
        tools = Tools(await stack.enter_async_context(client), settings.tools)
        datasets = Datasets(database, settings)
        cases = Cases(database, datasets)
        datasets.require_all_known()
        api, login = Api(settings, tools, cases, datasets), Login(Tokens(database), settings.proxy)
        tls = _Certificate(settings.tls) if settings.tls else None
        site = application(api, login), settings.listen, tls.context if tls else None
        await stack.enter_async_context(serving_http(*site, shutdown_timeout=STOP_SECONDS))
        _declare_metrics(settings)
        log.info("The portal listens on %s.", settings.listen)
        chores = list(_chores(settings, Upkeep(tools, cases, datasets)))
        if tls:
            chores.append(repeat(tls.reload, _TLS_SECONDS, "upkeep"))
        async with alongside(*chores):
            yield tools


def _chores(settings: PortalSettings, upkeep: Upkeep) -> Iterator[Coroutine[Any, Any, None]]:
    yield repeat(partial(upkeep.expire, settings.keep_days), _EXPIRY_SECONDS, "upkeep")
    for name, tool in settings.tools.items():
        for chore in (upkeep.follow, upkeep.answer_again):
            yield repeat(partial(chore, name), settings.poll_seconds, "upkeep")
        if tool.is_retrained and (operator := settings.operator):
            yield repeat(partial(upkeep.report, operator, name), operator.poll_seconds, "operator")


def _declare_metrics(settings: PortalSettings) -> None:
    """A series that starts at 1 would have no rate."""
    for kind in metrics.ERROR_KINDS:
        ERRORS.labels(kind)
    for name in settings.tools:
        metrics.NEW_ANSWERS.labels(name)
        metrics.ANSWER_SECONDS.labels(name)
        for verdict in ("right", "wrong"):
            metrics.FEEDBACK.labels(name, verdict)
    serve_metrics(settings.metrics_port, "portal")


class _Certificate:
    def __init__(self, folder: Path) -> None:
        self._files = (folder / "tls.crt", folder / "tls.key")
        self.context = self._current = self._load()
        self.context.sni_callback = lambda link, *_: setattr(link, "context", self._current)

    async def reload(self) -> None:
        self._current = self._load()

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*self._files)
        return context


def main() -> None:
    run_program("Serve the user platform.", PortalSettings, serve)
