"""Typed calls to a job's aggregator."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from typing import IO, Any

from fedsilo.spec.progress import Progress
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.blobs import MAX_BYTES
from fedsilo.wire.connection import Connection, endlessly, persistently
from fedsilo.wire.options import JOB_KEY
from fedsilo.wire.transfer import Content, chunks_of, receive

ENROLMENT_SERVICE = pb.DESCRIPTOR.services_by_name["EnrolmentService"]
HUB_SERVICE = pb.DESCRIPTOR.services_by_name["HubService"]
JOB_SERVICE = pb.DESCRIPTOR.services_by_name["JobService"]
COORDINATOR_SERVICE = pb.DESCRIPTOR.services_by_name["CoordinatorService"]


class JobClient:
    """A silo's calls, through the hub. Each is repeated until it is answered."""

    def __init__(self, hub: Connection, uid: str) -> None:
        self._hub = hub
        self._uid = uid

    def follow(self, on_break: Callable[[str], None]) -> AsyncIterator[pb.Notice]:
        return endlessly(lambda: self._call("Follow", pb.Empty()), on_break)

    async def post(self, posting: pb.Posting) -> None:
        await persistently(lambda: self._call("Post", posting))

    async def upload(self, name: str, content: Content) -> None:
        tried = False

        async def rest() -> None:
            nonlocal tried
            blob, resuming, tried = pb.Blob(name=name), tried, True
            if resuming:
                blob = await self._call("UploadOffset", blob)
            await self._call("Upload", chunks_of(content, blob))

        await persistently(rest)

    async def download(self, name: str, file: IO[bytes], limit: int = MAX_BYTES) -> None:
        await receive(partial(self._call, "Download"), name, file, limit)

    def _call(self, method: str, request: Any) -> Any:
        return self._hub.call(JOB_SERVICE.methods_by_name[method], request, [(JOB_KEY, self._uid)])


class CoordinatorClient:
    """The calls of whoever started the aggregator."""

    def __init__(self, aggregator: Connection) -> None:
        self._aggregator = aggregator

    async def watch(self, on_break: Callable[[str], None]) -> AsyncGenerator[Progress]:
        async for message in endlessly(lambda: self._call("WatchProgress", pb.Empty()), on_break):
            yield Progress.model_validate_json(message.json)

    async def fetch(self, name: str, file: IO[bytes]) -> None:
        await receive(partial(self._call, "Fetch"), name, file)

    async def supply(self, file: IO[bytes]) -> None:
        await persistently(lambda: self._call("Supply", chunks_of(file, pb.Blob())))

    def _call(self, method: str, request: Any) -> Any:
        return self._aggregator.call(COORDINATOR_SERVICE.methods_by_name[method], request)
