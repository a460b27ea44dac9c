"""`fedsilo-serving scheduler SETTINGS`."""

import asyncio
import time

import aiohttp
from aiohttp import web

from fedsilo.identity.tool_key import read_secret
from fedsilo.program import run_program
from fedsilo.spec.serving import SchedulerSettings
from fedsilo_serving import metrics
from fedsilo_serving.answers import Reason, Refused
from fedsilo_serving.scheduler.pool import Pool
from fedsilo_serving.transport import (
    READY_PATH,
    TOOLS_PATH,
    bearer,
    listening,
    read_sealed,
    say_ok,
    sealed_size,
)

_UPLOAD_SECONDS = 120


class Scheduler:
    def __init__(self, settings: SchedulerSettings, session: aiohttp.ClientSession) -> None:
        self.pools = {tool: Pool(tool, settings, session) for tool in settings.tools}
        self._free_bytes = settings.memory_mib * 2**20
        for tool in settings.tools:
            for outcome in (metrics.ANSWERED, Reason.BUSY, Reason.UNAVAILABLE, Reason.FAILED):
                metrics.SCHEDULED.labels(tool, outcome)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(READY_PATH, say_ok),
            web.get(TOOLS_PATH, self._list),
            web.post(TOOLS_PATH + "/{tool}", self._ask),
        ]

    async def _list(self, _: web.Request) -> web.Response:
        return web.json_response({tool: p.state().model_dump() for tool, p in self.pools.items()})

    async def _ask(self, request: web.Request) -> web.Response:
        tool, began = request.match_info["tool"], time.monotonic()
        if tool not in self.pools:
            raise Refused(Reason.NO_SUCH_TOOL)
        try:
            reply = await self._forward(request, self.pools[tool])
        except Refused as refusal:
            metrics.SCHEDULED.labels(tool, refusal.reason).inc()
            raise
        metrics.SCHEDULED.labels(tool, metrics.ANSWERED).inc()
        metrics.SECONDS.labels(tool).observe(time.monotonic() - began)
        return web.Response(body=reply)

    async def _forward(self, request: web.Request, pool: Pool) -> bytes:
        size = sealed_size(request)
        if size > self._free_bytes:
            raise Refused(Reason.BUSY)
        self._free_bytes -= size
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                sealed = await read_sealed(request)
            return await pool.forward(sealed, request.query.get("version"))
        except TimeoutError:
            raise Refused(Reason.UNAVAILABLE) from None
        finally:
            self._free_bytes += size


async def serve(settings: SchedulerSettings) -> None:
    session = aiohttp.ClientSession(
        headers=bearer(read_secret(settings.token_file)),
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=settings.answer_seconds, sock_connect=2),
        auto_decompress=False,
    )
    async with session:
        scheduler = Scheduler(settings, session)
        metrics.serve_metrics(settings.metrics_port, "scheduler")
        checks = [asyncio.create_task(pool.keep_checking()) for pool in scheduler.pools.values()]
        try:
            async with listening(settings, scheduler.routes()):
                # Unlike gather, wait leaves the checks running while the last requests finish.
                ended, _ = await asyncio.wait(checks, return_when=asyncio.FIRST_COMPLETED)
                ended.pop().result()
        finally:
            for check in checks:
                check.cancel()


def main() -> None:
    run_program("Run the task scheduler.", SchedulerSettings, serve)
