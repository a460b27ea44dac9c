"""Snapshots between silos, and the released model for the coordinator."""

import asyncio
import logging
from functools import partial
from pathlib import Path
from typing import IO

from fedsilo.files import read_pieces, replacing
from fedsilo.learning.release import write_weights
from fedsilo.secure_sum import snapshot
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.plan import Kind
from fedsilo.strategies.checkpoint import Checkpoint, DamagedCheckpoint
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Notice, Posting
from fedsilo.wire import blobs
from fedsilo.wire.connection import TurnedDown
from fedsilo_agent.local_work import LocalWork
from fedsilo_agent.seat import Seat

log = logging.getLogger(__name__)


async def fetch_snapshot(
    seat: Seat, charter: Charter, certificate: pb.Certificate, most_bytes: int
) -> Checkpoint | None:
    """Leave the certified checkpoint in the pending file. None if the job moves on first."""
    board, wanted = seat.board, charter.certified(certificate).checkpoint_digest
    while not board.has_ended and board.certificate is certificate:
        receiver = snapshot.SnapshotReceiver(charter, seat.signer, wanted)
        blob = blobs.snapshot(receiver.request)
        seat.voice.declare(Posting(snapshot_request=receiver.request))
        async for _ in board.changes.each():
            if board.has_ended or board.certificate is not certificate:
                return None
            if board.snapshot_ready == blob:
                break
        try:
            with seat.folder.scratch() as sealed:
                await seat.client.download(blob, sealed, most_bytes)
                return await seat.write(
                    partial(_unseal, receiver, sealed, seat.folder.pending, wanted)
                )
        except (ProtocolViolation, DamagedCheckpoint, TurnedDown) as error:
            # A new request goes to another peer.
            seat.audit("refused", reason=f"a snapshot failed: {error}")
            await asyncio.sleep(1)
    return None


def _unseal(
    receiver: snapshot.SnapshotReceiver, sealed: IO[bytes], path: Path, wanted: bytes
) -> Checkpoint:
    with replacing(path) as file:
        file.writelines(receiver.unseal(read_pieces(sealed, snapshot.SEALED_PIECE_BYTES)))
    checkpoint = Checkpoint.load(path)
    if checkpoint.digest != wanted:
        raise ProtocolViolation("it is not the checkpoint that the silos signed")
    return checkpoint


async def run_errands(
    seat: Seat, charter: Charter, checkpoint: Checkpoint, work: LocalWork, errands: list[Notice]
) -> None:
    """Send what the aggregator asks for, if the charter allows it."""
    async for _ in seat.board.changes.each():
        while errands:
            notice = errands.pop(0)
            try:
                with seat.folder.scratch() as file:
                    blob = await _prepare(seat, charter, checkpoint, work, notice, file)
                    file.flush()
                    await seat.client.upload(blob, file)
                await seat.client.post(Posting(delivered=blob))
            except (ProtocolViolation, TurnedDown) as error:
                seat.audit("refused", reason=str(error))
                log.warning("%s: did not deliver: %s", seat.job.name, error)


async def _prepare(
    seat: Seat,
    charter: Charter,
    checkpoint: Checkpoint,
    work: LocalWork,
    notice: Notice,
    file: IO[bytes],
) -> str:
    if notice.HasField("snapshot_wanted"):
        request = notice.snapshot_wanted
        if snapshot.read_request(charter, request).checkpoint_digest != checkpoint.base:
            raise ProtocolViolation("a snapshot was asked for that is not the agreed checkpoint")
        with seat.folder.checkpoint.open("rb") as plain:
            pieces = read_pieces(plain, snapshot.PIECE_BYTES)
            await asyncio.to_thread(
                file.writelines, snapshot.seal_snapshot(charter, request, pieces)
            )
        seat.audit("sent", what="the agreed checkpoint, sealed", to=request.sender)
        return blobs.snapshot(request)
    step = checkpoint.plan(charter.terms).step(notice.model_wanted)
    is_due = step.kind is Kind.CLOSE or charter.terms.release == "everyRound"
    if step.number != checkpoint.notes.step or not is_due:
        raise ProtocolViolation("a model was asked for that the job does not release")
    config = checkpoint.notes.census.config
    await seat.compute(lambda _: write_weights(file, work.whole_model(checkpoint), config))
    seat.audit("sent", what=f"the agreed model of round {checkpoint.notes.round}", to="coordinator")
    return blobs.model(step.number)
