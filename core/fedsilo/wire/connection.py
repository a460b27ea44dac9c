"""Dialling out, and repeating calls until they get through."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from fedsilo.errors import ReportableError
from fedsilo.identity.credentials import Credentials
from fedsilo.wire.options import CLIENT_OPTIONS, Options, call_shape

log = logging.getLogger(__name__)


_FINAL = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.UNIMPLEMENTED,
}
_RETIREMENT_SECONDS = 3600


class TurnedDown(ReportableError):
    """The other side answered no, and would do so again."""


def is_loopback(address: str) -> bool:
    return address.startswith(("127.0.0.1:", "[::1]:", "localhost:"))


class Connection:
    """One server. Calls made after the credentials change use the new ones."""

    def __init__(
        self,
        address: str,
        credentials: Callable[[], Credentials],
        *,
        use_proxy: bool = False,
        options: Options = (),
    ) -> None:
        self.address = address
        self._credentials = credentials
        # With `use_proxy`, gRPC follows https_proxy and no_proxy. No proxy can reach our loopback.
        use_proxy = use_proxy and not is_loopback(address)
        self._options = (*CLIENT_OPTIONS, *options, ("grpc.enable_http_proxy", int(use_proxy)))
        self._dialled: tuple[Credentials, grpc.aio.Channel] | None = None
        self._retiring: set[asyncio.Task[None]] = set()

    def call(
        self,
        method: MethodDescriptor,
        request: Any,
        metadata: Sequence[tuple[str, str]] = (),
        *,
        raw: bool = False,
        timeout: float | None = None,
    ) -> Any:
        """A gRPC call object: await it, or iterate over it if the server streams."""
        shape = call_shape(method.client_streaming, method.server_streaming)
        return getattr(self._channel(), shape)(
            f"/{method.containing_service.full_name}/{method.name}",
            None if raw else GetMessageClass(method.input_type).SerializeToString,
            None if raw else GetMessageClass(method.output_type).FromString,
        )(request, metadata=tuple(metadata), timeout=timeout)

    async def close(self) -> None:
        for retiring in self._retiring:
            retiring.cancel()
        if self._dialled:
            await self._dialled[1].close()

    def _channel(self) -> grpc.aio.Channel:
        current = self._credentials()
        if self._dialled is None or self._dialled[0] != current:
            if self._dialled:
                retiring = asyncio.create_task(self._dialled[1].close(_RETIREMENT_SECONDS))
                self._retiring.add(retiring)
                retiring.add_done_callback(self._retiring.discard)
            tls = grpc.ssl_channel_credentials(current.ca, current.key, current.certificate)
            self._dialled = current, grpc.aio.secure_channel(self.address, tls, self._options)
        return self._dialled[1]


class Backoff:
    def __init__(self, first: float = 0.05, longest: float = 3) -> None:
        self._first = self._next = first
        self._longest = longest

    def reset(self) -> None:
        self._next = self._first

    async def wait(self) -> None:
        await asyncio.sleep(self._next * random.uniform(0.5, 1))
        self._next = min(2 * self._next, self._longest)


async def persistently[T](
    attempt: Callable[[], Awaitable[T]], on_break: Callable[[str], None] = log.debug
) -> T:
    backoff = Backoff()
    complain = _once_each(on_break)
    while True:
        try:
            return await attempt()
        except grpc.aio.AioRpcError as error:
            if error.code() in _FINAL:
                raise TurnedDown(error.details() or error.code().name) from None
            complain(error)
        except asyncio.CancelledError:
            if not only_the_call_was_cancelled():
                raise
        await backoff.wait()


async def endlessly(
    open_stream: Callable[[], Any], on_break: Callable[[str], None] = log.warning
) -> AsyncIterator[Any]:
    """Follow a stream through every break. `on_break` hears each new reason once."""
    backoff = Backoff()
    complain = _once_each(on_break)
    while True:
        stream, was_open = open_stream(), False
        try:
            async for message in stream:
                backoff.reset()
                complain, was_open = _once_each(on_break), True
                yield message
        except grpc.aio.AioRpcError as error:
            # A stream ends with the certificate that opened it, and the next has the new one.
            if not (was_open and error.code() is grpc.StatusCode.UNAUTHENTICATED):
                complain(error)
        except asyncio.CancelledError:
            if not only_the_call_was_cancelled():
                raise
        finally:
            stream.cancel()
        await backoff.wait()


def _once_each(on_break: Callable[[str], None]) -> Callable[[grpc.aio.AioRpcError], None]:
    heard = set()

    def complain(error: grpc.aio.AioRpcError) -> None:
        if error.code() not in heard:
            heard.add(error.code())
            on_break(f"{error.code().name}: {error.details()}")

    return complain


def only_the_call_was_cancelled() -> bool:
    """gRPC raises CancelledError for a call whose channel closed or whose request stream broke."""
    task = asyncio.current_task()
    return task is not None and not task.cancelling()
