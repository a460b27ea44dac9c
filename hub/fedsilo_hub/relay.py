"""Passes a silo's calls to its job's aggregator, a message at a time and without reading them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from fedsilo.identity.credentials import Credentials
from fedsilo.monitoring import ERRORS
from fedsilo.wire.clients import JOB_SERVICE
from fedsilo.wire.connection import Connection, only_the_call_was_cancelled
from fedsilo.wire.options import JOB_KEY, NEARBY, SILO_KEY
from fedsilo.wire.server import Call, Denied, Method, service
from fedsilo_hub import metrics
from fedsilo_hub.admission import admit_silo
from fedsilo_hub.directory import Directory, Route
from fedsilo_hub.limits import Limits


class Relay:
    def __init__(self, directory: Directory, credentials: Callable[[], Credentials]) -> None:
        self._directory = directory
        self._credentials = credentials
        self._aggregators: dict[str, Connection] = {}

    def handler(self, limits: Limits) -> grpc.GenericRpcHandler:
        methods: dict[str, Method] = {
            method.name: partial(self._stream if method.server_streaming else self._ask, method)
            for method in JOB_SERVICE.methods
        }
        return service(JOB_SERVICE, methods, self._route, limits.count, raw=True)

    async def drop_ended_jobs(self) -> None:
        async for _ in self._directory.changes.each():
            running = {route.aggregator for route in self._directory.routes()}
            for address in self._aggregators.keys() - running:
                await self._aggregators.pop(address).close()

    def _route(self, call: Call) -> Route:
        silo = admit_silo(self._directory, call)
        if call.metadata.get(SILO_KEY, silo) != silo:
            raise Denied(grpc.StatusCode.PERMISSION_DENIED, f"this certificate is that of {silo}")
        for route in self._directory.routes():
            if route.job.uid == call.metadata.get(JOB_KEY) and silo in route.members:
                return route
        raise Denied(grpc.StatusCode.PERMISSION_DENIED, f"{silo} has no such running job")

    async def _ask(self, method: MethodDescriptor, request: Any, call: Call) -> bytes:
        with self._forwarded(method, request, call) as upstream:
            response: bytes = await upstream
        return response

    async def _stream(
        self, method: MethodDescriptor, request: bytes, call: Call
    ) -> AsyncIterator[bytes]:
        with self._forwarded(method, request, call) as upstream:
            async for response in upstream:
                metrics.RELAYED_BYTES.labels("down").inc(len(response))
                yield response

    @contextmanager
    def _forwarded(self, method: MethodDescriptor, request: Any, call: Call) -> Iterator[Any]:
        route = self._route(call)
        if route.aggregator not in self._aggregators:
            self._aggregators[route.aggregator] = Connection(
                route.aggregator, self._credentials, options=NEARBY
            )
        metrics.RELAYED_CALLS.labels(method.name).inc()
        request = _counted_stream(request) if method.client_streaming else _counted(request)
        metadata = [(JOB_KEY, route.job.uid), (SILO_KEY, call.peer.name)]
        upstream = self._aggregators[route.aggregator].call(method, request, metadata, raw=True)
        # Addresses inside the coordinator's cluster are no hospital's business.
        unreachable = Denied(grpc.StatusCode.UNAVAILABLE, "the job's aggregator is not reachable")
        try:
            yield upstream
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                ERRORS.labels("aggregator_unreachable").inc()
                raise unreachable from None
            raise Denied(error.code(), error.details() or "") from None
        except asyncio.CancelledError:
            if only_the_call_was_cancelled():
                raise unreachable from None
            raise
        finally:
            upstream.cancel()


def _counted(request: bytes) -> bytes:
    metrics.RELAYED_BYTES.labels("up").inc(len(request))
    return request


async def _counted_stream(requests: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for request in requests:
        yield _counted(request)
