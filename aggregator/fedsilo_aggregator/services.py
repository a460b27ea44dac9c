"""The aggregator's gRPC methods."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

import grpc

from fedsilo.identity.principal import Role
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import COORDINATOR_SERVICE, JOB_SERVICE
from fedsilo.wire.options import JOB_KEY, SILO_KEY
from fedsilo.wire.server import Call, Denied, Method, service
from fedsilo.wire.transfer import chunks_of
from fedsilo_aggregator.job import Job, NoSuchBlob

_PROGRESS_SECONDS = 0.1


class SiloCalls:
    """What silos call through the hub, whose word is taken for who is calling."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._conductor = job.conductor

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Method] = {
            "Follow": self.follow,
            "Post": self.post,
            "UploadOffset": self.upload_offset,
            "Upload": self.upload,
            "Download": self.download,
        }
        return service(JOB_SERVICE, methods, self._admit)

    def _admit(self, call: Call) -> None:
        call.require(Role.HUB)
        is_member = call.metadata.get(SILO_KEY) in self._conductor.roll.standings
        if not is_member or call.metadata.get(JOB_KEY) != self._conductor.job.uid:
            raise Denied(grpc.StatusCode.PERMISSION_DENIED, "the silo is no member of this job")

    async def follow(self, _: pb.Empty, call: Call) -> AsyncIterator[pb.Notice]:
        silo = call.metadata[SILO_KEY]
        sent: set[object] = set()
        self._conductor.roll.arrive(silo)
        try:
            async for _change in self._job.news.each():
                if not self._job.is_saved:
                    continue
                current = [*self._conductor.notices(silo), ("", pb.Notice(up_to_date=pb.Empty()))]
                for key, notice in current:
                    if key not in sent:
                        self._job.count_bytes(silo, down=notice.ByteSize())
                        yield notice
                sent = {key for key, _notice in current}
        finally:
            self._conductor.roll.leave(silo, time.monotonic())

    async def post(self, posting: pb.Posting, call: Call) -> pb.Empty:
        await self._job.post(call.metadata[SILO_KEY], posting)
        return pb.Empty()

    async def upload_offset(self, blob: pb.Blob, call: Call) -> pb.Blob:
        silo = call.metadata[SILO_KEY]
        self._job.room_for(silo, blob.name)
        return pb.Blob(name=blob.name, offset=self._job.spool.size(blob.name, silo))

    async def upload(self, chunks: AsyncIterator[pb.Chunk], call: Call) -> pb.Empty:
        silo, spool = call.metadata[SILO_KEY], self._job.spool
        name, offset = None, 0
        async for chunk in chunks:
            if name is None:
                name, offset = chunk.blob.name, chunk.blob.offset
            data = chunk.data
            if offset + len(data) > self._job.room_for(silo, name):
                raise ProtocolViolation("the upload is larger than this step allows")
            if offset > spool.size(name, silo):
                raise Denied(grpc.StatusCode.ABORTED, "the upload does not resume at its offset")
            try:
                self._job.store(silo, name, offset, data)
            except OSError:
                raise Denied(
                    grpc.StatusCode.RESOURCE_EXHAUSTED, "the aggregator has no room"
                ) from None
            offset += len(data)
        return pb.Empty()

    async def download(self, blob: pb.Blob, call: Call) -> AsyncIterator[pb.Chunk]:
        silo = call.metadata[SILO_KEY]
        async for chunk in _send(await self._job.locate(silo, blob.name), blob):
            self._job.count_bytes(silo, down=len(chunk.data))
            yield chunk


class CoordinatorCalls:
    def __init__(self, job: Job) -> None:
        self._job = job

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Method] = {
            "WatchProgress": self.watch_progress,
            "Fetch": self.fetch,
            "Supply": self.supply,
        }
        return service(COORDINATOR_SERVICE, methods, lambda call: call.require(Role.COORDINATOR))

    async def watch_progress(self, _: pb.Empty, call: Call) -> AsyncIterator[pb.Progress]:
        last = None
        while True:
            current = self._job.progress()
            if current and current != last:
                last = current
                yield pb.Progress(json=current.model_dump_json().encode())
            await asyncio.sleep(_PROGRESS_SECONDS)

    async def fetch(self, blob: pb.Blob, call: Call) -> AsyncIterator[pb.Chunk]:
        async for chunk in _send(self._job.released(blob.name), blob):
            yield chunk

    async def supply(self, chunks: AsyncIterator[pb.Chunk], call: Call) -> pb.Empty:
        await self._job.take_start(chunk.data async for chunk in chunks)
        return pb.Empty()


async def _send(path: Path, blob: pb.Blob) -> AsyncIterator[pb.Chunk]:
    try:
        with path.open("rb") as file:
            async for chunk in chunks_of(file, blob):
                yield chunk
    except FileNotFoundError:
        raise NoSuchBlob from None
