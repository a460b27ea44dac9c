"""Large content as streams of chunks, which resume where they broke off."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import IO, Any

from fedsilo.files import read_pieces
from fedsilo.v1.federation_pb2 import Blob, Chunk
from fedsilo.wire.blobs import MAX_BYTES
from fedsilo.wire.connection import TurnedDown, persistently
from fedsilo.wire.options import CHUNK_BYTES

Content = IO[bytes] | memoryview


async def chunks_of(content: Content, blob: Blob) -> AsyncIterator[Chunk]:
    """The first chunk names the blob and the offset, even if nothing is left to send.

    Flush a file first: gRPC would take a fault in here for a broken call, and try again.
    """
    pieces = _pieces(content, blob.offset)
    yield Chunk(blob=blob, data=next(pieces, b""))
    for piece in pieces:
        yield Chunk(data=piece)
        await asyncio.sleep(0)


def _pieces(content: Content, offset: int) -> Iterator[bytes]:
    if isinstance(content, memoryview):
        starts = range(offset, len(content), CHUNK_BYTES)
        return (bytes(content[start : start + CHUNK_BYTES]) for start in starts)
    return read_pieces(content, CHUNK_BYTES, offset)


async def receive(
    open_stream: Callable[[Blob], Any], name: str, file: IO[bytes], limit: int = MAX_BYTES
) -> None:
    """Append the blob to `file`, which starts empty."""

    async def rest() -> None:
        stream = open_stream(Blob(name=name, offset=file.tell()))
        try:
            async for chunk in stream:
                # Each look at the field copies it.
                data = chunk.data
                if file.tell() + len(data) > limit:
                    raise TurnedDown(f"{name} is larger than the {limit} bytes expected")
                file.write(data)
        finally:
            stream.cancel()

    await persistently(rest)
    file.flush()
