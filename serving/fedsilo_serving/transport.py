"""The HTTP that the scheduler, its callers and the replicas have in common."""

import hmac
import io
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from fedsilo.http_server import serving_http
from fedsilo.identity.tool_key import read_secret
from fedsilo.spec.serving import Listener
from fedsilo_serving.answers import Message, Reason, Refused
from fedsilo_serving.sealing import MAX_SEALED_BYTES

TOOLS_PATH = "/v1/tools"
LIVE_PATH = "/healthz"
READY_PATH = "/readyz"
# For the requests under way when a part is told to stop.
STOP_SECONDS = 20

STATUS = {
    Reason.BAD_IMAGE: HTTPStatus.UNPROCESSABLE_ENTITY,
    Reason.TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    Reason.ALTERED: HTTPStatus.BAD_REQUEST,
    Reason.NOT_ALLOWED: HTTPStatus.UNAUTHORIZED,
    Reason.NO_SUCH_TOOL: HTTPStatus.NOT_FOUND,
    Reason.OTHER_VERSION: HTTPStatus.CONFLICT,
    Reason.BUSY: HTTPStatus.TOO_MANY_REQUESTS,
    Reason.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Reason.FAILED: HTTPStatus.INTERNAL_SERVER_ERROR,
}
_REASONS: dict[int, Reason] = {
    status: reason for reason, status in STATUS.items() if reason is not Reason.BAD_IMAGE
}


class Health(Message):
    version: str


class ReplicaState(Message):
    address: str
    weight: int
    healthy: bool
    version: str | None


class ToolState(Message):
    """As the scheduler sees it. Unlike an answer, this is not sealed."""

    replicas: list[ReplicaState]
    waiting: int


def refusal_for(status: int) -> Refused:
    """In our own words: unsealed text could be anybody's, and must not reach a user."""
    return Refused(_REASONS.get(status, Reason.UNAVAILABLE))


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def body(content: bytes) -> bytes | io.BytesIO:
    """aiohttp wants a large body as a stream, so that it can serve others in between."""
    return content if len(content) <= 2**20 else io.BytesIO(content)


def sealed_size(request: web.Request) -> int:
    """Refuses an oversized request before its body is read."""
    size = request.content_length
    if size is not None and size > MAX_SEALED_BYTES:
        raise Refused(Reason.TOO_LARGE)
    return MAX_SEALED_BYTES if size is None else size


async def read_sealed(request: web.Request) -> bytes:
    """Unlike `request.read`, this leaves no copy with a connection that then lies idle."""
    sealed_size(request)
    pieces, size = [], 0
    async for piece in request.content.iter_any():
        if (size := size + len(piece)) > MAX_SEALED_BYTES:
            raise Refused(Reason.TOO_LARGE)
        pieces.append(piece)
    return b"".join(pieces)


async def say_ok(_: web.Request) -> web.Response:
    return web.Response(text="ok")


@asynccontextmanager
async def listening(settings: Listener, routes: Iterable[web.RouteDef]) -> AsyncIterator[None]:
    """Serve to those who show the token. At the end, requests under way are finished."""
    expected = bearer(read_secret(settings.token_file))["Authorization"].encode()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        shown = request.headers.get("Authorization", "").encode(errors="replace")
        try:
            if request.path in (LIVE_PATH, READY_PATH) or hmac.compare_digest(shown, expected):
                return await handler(request)
            raise Refused(Reason.NOT_ALLOWED)
        except Refused as refusal:
            return web.json_response(
                {"reason": refusal.reason, "message": str(refusal)},
                status=STATUS[refusal.reason],
                headers={"Retry-After": "1"} if refusal.reason is Reason.BUSY else {},
            )

    application = web.Application(middlewares=[guard])
    application.add_routes([web.get(LIVE_PATH, say_ok), *routes])
    async with serving_http(
        application, settings.listen, shutdown_timeout=STOP_SECONDS, handler_cancellation=True
    ):
        yield
