"""Serves the model store on the pod's loopback, where only a port-forward reaches it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from aiohttp import web

from fedsilo.cluster.stored_model import MODELS_PATH, StoredModel
from fedsilo.spec.base import is_name
from fedsilo.wire.options import CHUNK_BYTES
from fedsilo_operator.store import ModelStore, StoreError


@asynccontextmanager
async def serving_store(store: ModelStore, port: int) -> AsyncIterator[None]:
    async def stored(job: str | None) -> list[StoredModel]:
        try:
            return await asyncio.to_thread(store.models, job) if not job or is_name(job) else []
        except StoreError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    async def list_models(request: web.Request) -> web.Response:
        models = await stored(request.query.get("job"))
        return web.json_response([model.model_dump(mode="json") for model in models])

    async def send_file(request: web.Request) -> web.StreamResponse:
        job, version, name = (request.match_info[part] for part in ("job", "version", "name"))
        if not any(m.version == version and name in m.files for m in await stored(job)):
            raise web.HTTPNotFound(text="The store has no such file.")
        with ExitStack() as stack:
            opening = store.open(f"{job}/{version}", name)
            try:
                file = await asyncio.to_thread(stack.enter_context, opening)
            except StoreError as error:
                raise web.HTTPServiceUnavailable(text=str(error)) from None
            response = web.StreamResponse()
            await response.prepare(request)
            while piece := await asyncio.to_thread(file.read, CHUNK_BYTES):
                await response.write(piece)
        return response

    application = web.Application()
    application.router.add_get(MODELS_PATH, list_models)
    application.router.add_get(MODELS_PATH + "/{job}/{version}/{name}", send_file)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield
    finally:
        await runner.cleanup()
