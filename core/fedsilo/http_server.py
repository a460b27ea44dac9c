"""Serving an aiohttp application for as long as a block lasts."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from fedsilo.addresses import host_and_port


@asynccontextmanager
async def serving_http(
    application: web.Application, address: str, tls: ssl.SSLContext | None = None, **options: Any
) -> AsyncIterator[None]:
    """`options` are AppRunner's. There is no access log, as a request may name a user's case."""
    runner = web.AppRunner(application, access_log=None, auto_decompress=False, **options)
    await runner.setup()
    try:
        await web.TCPSite(runner, *host_and_port(address), ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()
