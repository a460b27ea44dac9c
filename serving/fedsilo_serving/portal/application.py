"""What stands around every request: the login, the pace, the headers and the errors."""

import logging
from http import HTTPStatus
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from fedsilo.files import is_disk_full
from fedsilo.monitoring import ERRORS
from fedsilo_serving.portal.api import USER, Api
from fedsilo_serving.portal.forms import MOST_TEXT_BYTES
from fedsilo_serving.portal.login import Login
from fedsilo_serving.portal.metrics import REQUESTS
from fedsilo_serving.portal.refusals import Refusal
from fedsilo_serving.transport import LIVE_PATH, say_ok

log = logging.getLogger(__name__)

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Server": "fedsilo",
}


def application(api: Api, login: Login) -> web.Application:
    # The same for everyone, and with nothing of the service in them.
    public = {f"/{file.name}": file for file in _STATIC.iterdir()} | {"/": _STATIC / "index.html"}

    async def send_public(request: web.Request) -> web.FileResponse:
        return web.FileResponse(public[request.path])

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in public or request.path == LIVE_PATH:
            return await handler(request)
        try:
            request[USER] = user = await login.user(request)
            api.pacing.admit(user.name)
            response = await handler(request)
        except Exception as error:
            response = _response(_as_refusal(error))
        REQUESTS.labels(int(response.status)).inc()
        return response

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    # The limit is for JSON. Forms are read as streams, and have their own.
    made = web.Application(middlewares=[guard], client_max_size=MOST_TEXT_BYTES)
    made.on_response_prepare.append(add_headers)
    made.add_routes([web.get(path, send_public) for path in public])
    made.add_routes([web.get(LIVE_PATH, say_ok), *api.routes()])
    return made


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, web.HTTPException):
        return Refusal(HTTPStatus(error.status), f"{error.reason}.")
    ERRORS.labels("request").inc()
    log.error("A request failed.", exc_info=error)
    if is_disk_full(error):
        problem = "The service's disk is full. Tell its administrator."
        return Refusal(HTTPStatus.INSUFFICIENT_STORAGE, problem)
    return Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "The service failed. Tell its administrator.")


def _response(refusal: Refusal) -> web.Response:
    about = {} if refusal.image is None else {"image": refusal.image}
    response = web.json_response({"error": str(refusal)} | about, status=refusal.status)
    if refusal.retry_seconds:
        response.headers[hdrs.RETRY_AFTER] = str(refusal.retry_seconds)
    if refusal.status is HTTPStatus.UNAUTHORIZED:
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
    return response
