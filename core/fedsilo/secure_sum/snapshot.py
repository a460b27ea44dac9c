"""Catching up: a peer seals its checkpoint for a silo that fell behind.

Whoever sent it, a snapshot counts only if its digest is the certified one.
"""

from collections.abc import Iterable, Iterator

from fedsilo.digests import digest
from fedsilo.secure_sum import envelope
from fedsilo.secure_sum.charter import Charter, decode
from fedsilo.v1 import secure_sum_pb2 as pb

PIECE_BYTES = 1 << 20
SEALED_PIECE_BYTES = PIECE_BYTES + envelope.SEALING_OVERHEAD


class SnapshotReceiver:
    def __init__(self, charter: Charter, signer: envelope.Signer, checkpoint_digest: bytes) -> None:
        self._key = envelope.SealingKey()
        wanted = pb.SnapshotRequest(
            checkpoint_digest=checkpoint_digest, sealing_key=self._key.public
        )
        self.request = signer.sign(
            charter.digest, pb.Signed.KIND_SNAPSHOT_REQUEST, wanted.SerializeToString()
        )

    def unseal(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for index, piece in enumerate(pieces):
            yield self._key.unseal(piece, digest(self.request.signature, index))


def read_request(charter: Charter, request: pb.Signed) -> pb.SnapshotRequest:
    charter.verify(request, charter.digest, pb.Signed.KIND_SNAPSHOT_REQUEST)
    return decode(pb.SnapshotRequest, request.payload)


def seal_snapshot(charter: Charter, request: pb.Signed, pieces: Iterable[bytes]) -> Iterator[bytes]:
    key = read_request(charter, request).sealing_key
    for index, piece in enumerate(pieces):
        yield envelope.seal(piece, key, digest(request.signature, index))
