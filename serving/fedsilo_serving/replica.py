"""What a model container and an adapter have in common: open the question, seal the answer."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from fedsilo.data.errors import BadImage
from fedsilo.identity.tool_key import read_secret
from fedsilo.spec.serving import ReplicaSettings
from fedsilo_serving import metrics
from fedsilo_serving.answers import Answer, Question, Reason, Refused, ServedModel
from fedsilo_serving.model.scoring import Scored, compose_answer
from fedsilo_serving.sealing import ToolKey
from fedsilo_serving.transport import READY_PATH, TOOLS_PATH, Health, listening, read_sealed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Version:
    served: ServedModel
    score: Callable[[bytes], Awaitable[Scored]]
    """Scores an image file, or raises BadImage."""


class Replica:
    def __init__(self, settings: ReplicaSettings) -> None:
        self._settings = settings
        self._tool = settings.tool
        self._key = ToolKey(read_secret(settings.key_file))
        self._current: Version | None = None

    def offer(self, version: Version | None) -> None:
        """Requests under way finish on the version that they began with."""
        if version is self._current:
            return
        if self._current:
            metrics.MODEL.remove(self._tool, self._current.served.version)
        if version:
            metrics.MODEL.labels(self._tool, version.served.version).set(1)
            log.info("Serving version %s of %s.", version.served.version, self._tool)
        self._current = version

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        path = f"{TOOLS_PATH}/{self._tool}"
        routes = [
            web.get(READY_PATH, self._ready),
            web.get(path, self._health),
            web.post(path, self._ask),
        ]
        async with listening(self._settings, routes):
            yield

    def _version(self) -> Version:
        if self._current is None:
            raise Refused(Reason.UNAVAILABLE)
        return self._current

    async def _ready(self, _: web.Request) -> web.Response:
        self._version()
        return web.Response(text="ok")

    async def _health(self, _: web.Request) -> web.Response:
        return web.json_response(Health(version=self._version().served.version).model_dump())

    async def _ask(self, request: web.Request) -> web.Response:
        try:
            question, reply_key = self._key.open(self._tool, await read_sealed(request))
            version = self._version()
            if question.version not in (None, version.served.version):
                raise Refused(Reason.OTHER_VERSION)
            if not question.images:
                return web.Response(body=reply_key.seal(version.served))
            reply = await _answer(version, question)
        except Refused as refusal:
            # Unsealed, so that the scheduler can try another replica.
            metrics.REQUESTS.labels(self._tool, refusal.reason).inc()
            raise
        if isinstance(reply, Answer):
            metrics.IMAGES.labels(self._tool).inc(len(reply.images))
        outcome = metrics.ANSWERED if isinstance(reply, Answer) else reply.reason
        metrics.REQUESTS.labels(self._tool, outcome).inc()
        return web.Response(body=reply_key.seal(reply))


async def _answer(version: Version, question: Question) -> Answer | Refused:
    """What is wrong with an image is returned and not raised, since only the user may read it."""
    results: Sequence[Scored | BaseException] = await asyncio.gather(
        *map(version.score, question.images), return_exceptions=True
    )
    scored = []
    for at, result in enumerate(results):
        if isinstance(result, BadImage):
            return Refused(Reason.BAD_IMAGE, f"Image {at + 1} cannot be used: {result}.", at)
        if isinstance(result, Refused):
            raise result
        if isinstance(result, BaseException):
            log.error("The model failed.", exc_info=result)
            raise Refused(Reason.FAILED)
        scored.append(result)
    return compose_answer(version.served, scored, question.heat_maps)
