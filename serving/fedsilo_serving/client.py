"""The user's side of the scheduler: it seals each question and opens its answer."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, Self

import aiohttp
from pydantic import TypeAdapter, ValidationError

from fedsilo_serving.answers import Answer, Question, Reason, Refused, ServedModel
from fedsilo_serving.sealing import PublicKey
from fedsilo_serving.transport import TOOLS_PATH, ToolState, bearer, body, refusal_for

_STATES = TypeAdapter(dict[str, ToolState])


class SchedulerClient:
    """Use it with `async with`. Every failure is a Refused."""

    def __init__(self, url: str, token: str, public_keys: Mapping[str, str]) -> None:
        """`public_keys` has each tool's key. They must not come from the scheduler."""
        self._url = url.rstrip("/") + TOOLS_PATH
        self._token = token
        self._keys = {tool: PublicKey(text) for tool, text in public_keys.items()}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers=bearer(self._token),
            # Requests wait in the scheduler's queue, which is bounded, and not here.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=300, sock_connect=5),
            auto_decompress=False,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def ask(
        self,
        tool: str,
        images: Sequence[bytes],
        *,
        heat_maps: bool = False,
        version: str | None = None,
    ) -> Answer:
        """Ask about one case. With `version`, only that version of the model may answer."""
        if not images:
            raise Refused(Reason.BAD_IMAGE)
        reply = await self._exchange(tool, Question(images, heat_maps, version))
        assert isinstance(reply, Answer)
        return reply

    async def describe(self, tool: str) -> ServedModel:
        """The model that one of the tool's replicas serves now."""
        reply = await self._exchange(tool, Question())
        assert isinstance(reply, ServedModel)
        return reply

    async def tools(self) -> dict[str, ToolState]:
        try:
            return _STATES.validate_json(await self._call("GET", self._url))
        except ValidationError:
            raise Refused(Reason.UNAVAILABLE) from None

    async def _exchange(self, tool: str, question: Question) -> Answer | ServedModel:
        if tool not in self._keys:
            raise Refused(Reason.NO_SUCH_TOOL)
        sealed, reply_key = self._keys[tool].seal(tool, question)
        # The scheduler routes by this copy of the version. The container heeds the sealed one.
        query = {"version": question.version} if question.version else {}
        reply = await self._call("POST", f"{self._url}/{tool}", data=body(sealed), params=query)
        return reply_key.open(reply)

    async def _call(self, method: str, url: str, **options: Any) -> bytes:
        try:
            async with self._session.request(method, url, allow_redirects=False, **options) as got:
                if got.status != HTTPStatus.OK:
                    raise refusal_for(got.status)
                return await got.read()
        except aiohttp.ClientError, TimeoutError:
            raise Refused(Reason.UNAVAILABLE) from None
