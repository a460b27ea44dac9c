"""Carries one Participant's actions out: the journal, the audit log and the network."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from io import BytesIO

import numpy as np

from fedsilo.ckks.cipher import WORD
from fedsilo.digests import Tensors
from fedsilo.learning.scoring import Diverged
from fedsilo.monitoring import ERRORS
from fedsilo.secure_sum.codec import Totals
from fedsilo.secure_sum.errors import OutOfRange, ProtocolViolation
from fedsilo.secure_sum.journal import Journal
from fedsilo.secure_sum.participant import Action, Participant
from fedsilo.secure_sum.plan import Kind, Step
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Posting
from fedsilo.wire import blobs
from fedsilo.wire.connection import TurnedDown
from fedsilo_agent import metrics
from fedsilo_agent.board import Feed
from fedsilo_agent.seat import Seat

log = logging.getLogger(__name__)

_PROPOSAL_SECONDS = 30
_CONTENT = {
    Kind.CENSUS: "images per class, encrypted",
    Kind.ROUND: "what the strategy sums in a round, encrypted",
    Kind.VALIDATION: "counts of answers on validation patients, encrypted",
    Kind.TEST: "counts of answers on test patients, encrypted",
    Kind.CLOSE: "check values only, encrypted",
}


class AttemptRun:
    """`values` gives what the silo adds. `apply` takes the sum and gives the outcome to sign."""

    def __init__(
        self,
        seat: Seat,
        step: Step,
        participant: Participant,
        values: Callable[[], Awaitable[Tensors]],
        apply: Callable[[Totals], Awaitable[pb.Outcome]],
    ) -> None:
        self._seat = seat
        self._step = step
        self._participant = participant
        self._attempt = participant.attempt
        self._values = values
        self._apply = apply

    async def run(self, feed: Feed) -> None:
        await self._perform(self._participant.start())
        async with asyncio.TaskGroup() as tasks:
            contributing = tasks.create_task(self._contribute())
            heard = 0
            async for _ in self._seat.board.changes.each():
                while heard < len(feed.notices):
                    notice, heard = feed.notices[heard], heard + 1
                    if notice.HasField("proposal"):
                        # The contributors are named, with or without this silo.
                        contributing.cancel()
                    await self._perform(self._participant.receive(notice))

    async def _contribute(self) -> None:
        number = self._attempt.number
        if self._participant.sits_out:
            return None
        try:
            ciphertext, digest = await asyncio.to_thread(self._encrypt, await self._values())
        except (OutOfRange, Diverged) as reason:
            ERRORS.labels("sat_out").inc()
            log.warning("%s: sitting a step out: %s", self._seat.job.name, reason)
            return await self._perform([pb.AttemptPosting(attempt=number, abstention=str(reason))])
        size, what = len(ciphertext), _CONTENT[self._step.kind]
        self._audit("sent", what=what, to="coordinator", bytes=size, sha256=digest.hex())
        try:
            with metrics.timed(self._seat.job.name, "upload"):
                await self._seat.client.upload(blobs.upload(number), ciphertext)
            metrics.BYTES.labels(self._seat.job.name, "up").inc(size)
        except TurnedDown:
            # If it is only too late, the proposal ends this wait, and the silo goes on.
            await asyncio.sleep(_PROPOSAL_SECONDS)
            raise
        return await self._perform(self._participant.uploaded(digest))

    def _encrypt(self, values: Tensors) -> tuple[memoryview, bytes]:
        with metrics.timed(self._seat.job.name, "encrypt"):
            ciphertext = self._participant.encrypt(values).data.cast("B")
            return ciphertext, hashlib.sha256(ciphertext).digest()

    async def _perform(self, actions: Iterable[Action]) -> None:
        for action in actions:
            if isinstance(action, Journal):
                self._seat.folder.write_journal(action)
            elif isinstance(action, pb.AttemptPosting):
                if action.refusal:
                    self._audit("refused", reason=action.refusal)
                if action.HasField("unlocks"):
                    holders = [share.receiver for share in action.unlocks.items]
                    self._audit("unlocked", contributors=self._participant.contributors, to=holders)
                await self._seat.client.post(Posting(attempt=action))
            else:
                outcome = await self._apply(await self._fetch_sum())
                self._audit("sent", what="pooled figures and the model's digest", to="coordinator")
                await self._perform([self._participant.report(outcome)])

    def _audit(self, event: str, **details: object) -> None:
        self._seat.audit(event, step=str(self._step), attempt=self._attempt.number, **details)

    async def _fetch_sum(self) -> Totals:
        job, size, total = self._seat.job.name, self._attempt.upload_bytes, BytesIO()
        if self._attempt.holds_data:
            with metrics.timed(job, "download"):
                await self._seat.client.download(blobs.total(self._attempt.number), total, size)
            metrics.BYTES.labels(job, "down").inc(total.tell())
            if total.tell() != size:
                raise ProtocolViolation("the sum is cut short")
        with metrics.timed(job, "decrypt"):
            words = np.frombuffer(total.getbuffer(), WORD)
            return await asyncio.to_thread(self._participant.decrypt, words)
