"""Serves the model store. All of it is only on the pod's loopback, for a port-forward."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, ExitStack

from aiohttp import web
from aiohttp.typedefs import Handler

from fedsilo.cluster.stored_model import MODELS_PATH, StoredModel
from fedsilo.http_server import serving_http
from fedsilo.spec.base import is_name
from fedsilo.wire.options import CHUNK_BYTES
from fedsilo_operator.store import ModelStore, StoreError

Visible = Callable[[web.Request, str | None], Awaitable[list[StoredModel]]]
"""The models that a caller may see, given the job that it asks about."""


def serving_store(store: ModelStore, port: int) -> AbstractAsyncContextManager[None]:
    async def stored(_: web.Request, job: str | None) -> list[StoredModel]:
        return await asyncio.to_thread(store.models, job) if not job or is_name(job) else []

    return listening(store_routes(store, stored), f"127.0.0.1:{port}")


def store_routes(store: ModelStore, visible: Visible) -> list[web.RouteDef]:
    async def list_models(request: web.Request) -> web.Response:
        models = await visible(request, request.query.get("job"))
        return web.json_response([model.model_dump(mode="json") for model in models])

    async def send_file(request: web.Request) -> web.StreamResponse:
        job, version, name = (request.match_info[part] for part in ("job", "version", "name"))
        model_id = f"{job}/{version}"
        if not any(m.id == model_id and name in m.files for m in await visible(request, job)):
            raise web.HTTPNotFound(text="The store has no such file.")
        with ExitStack() as stack:
            file = await asyncio.to_thread(stack.enter_context, store.open(model_id, name))
            response = web.StreamResponse()
            await response.prepare(request)
            while piece := await asyncio.to_thread(file.read, CHUNK_BYTES):
                await response.write(piece)
        return response

    return [
        web.get(MODELS_PATH, list_models),
        web.get(MODELS_PATH + "/{job}/{version}/{name}", send_file),
    ]


def listening(
    routes: Iterable[web.RouteDef], address: str, tls: ssl.SSLContext | None = None
) -> AbstractAsyncContextManager[None]:
    @web.middleware
    async def explain(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except StoreError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    application = web.Application(middlewares=[explain])
    application.add_routes(routes)
    return serving_http(application, address, tls, shutdown_timeout=1)
