"""A silo in a running job: it follows the certificates and joins each attempt that it can."""

import asyncio
import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from fedsilo.digests import Tensors
from fedsilo.errors import ReportableError
from fedsilo.monitoring import ERRORS
from fedsilo.secure_sum.attempt import Attempt
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.codec import Totals
from fedsilo.secure_sum.errors import BadShare, OutOfRange, ProtocolViolation
from fedsilo.secure_sum.journal import Journal
from fedsilo.secure_sum.participant import Participant
from fedsilo.secure_sum.plan import Kind, Step
from fedsilo.strategies.checkpoint import Checkpoint
from fedsilo.tasks import alongside
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Posting, Standing
from fedsilo.wire.connection import TurnedDown
from fedsilo_agent import deliveries, metrics
from fedsilo_agent.attempt_run import AttemptRun
from fedsilo_agent.board import Feed
from fedsilo_agent.faults import first_cause
from fedsilo_agent.local_work import LocalWork
from fedsilo_agent.seat import Seat

log = logging.getLogger(__name__)


class Steps:
    def __init__(
        self,
        seat: Seat,
        charter: Charter,
        work: LocalWork,
        checkpoint: Checkpoint,
        on_worked: Callable[[], None],
    ) -> None:
        self._seat = seat
        self._charter = charter
        self._work = work
        self._on_worked = on_worked
        self._checkpoint = checkpoint
        self._pending = seat.folder.read_checkpoint(seat.folder.pending)
        # Training belongs to a step, so it goes on through a failed attempt.
        self._contribution: tuple[tuple[int, bytes], asyncio.Task[Tensors]] | None = None

    async def run(self) -> None:
        """Returns when the job has ended."""
        board = self._seat.board
        self._require_same_backbone()
        try:
            while True:
                certificate, errands = board.certificate, board.errands
                is_current = certificate is None or await self._reach(certificate)
                if is_current and certificate:
                    await self._keep_if_final()
                if board.has_ended:
                    return
                if is_current:
                    held = (self._seat, self._charter, self._checkpoint, self._work)
                    async with alongside(deliveries.run_errands(*held, errands)):
                        await self._join_attempts(certificate)
        finally:
            self._drop_contribution()

    async def _reach(self, certificate: pb.Certificate) -> bool:
        """Make the certified checkpoint ours. False if the job moved on meanwhile."""
        outcome = self._charter.certified(certificate)
        wanted, folder = outcome.checkpoint_digest, self._seat.folder
        if wanted == self._checkpoint.digest:
            return True
        if self._checkpoint.notes.step is not None and outcome.step < self._checkpoint.notes.step:
            raise ProtocolViolation("the aggregator has gone back to an earlier step")
        self._drop_contribution()
        if self._pending is None or self._pending.digest != wanted:
            log.info("%s: catching up from a peer", self._seat.job.name)
            most = self._checkpoint.notes.census.most_checkpoint_bytes()
            self._pending = await deliveries.fetch_snapshot(
                self._seat, self._charter, certificate, most
            )
            if self._pending is None:
                return False
        folder.pending.replace(folder.checkpoint)
        self._checkpoint, self._pending = self._pending, None
        self._require_same_backbone()
        step = self._checkpoint.plan(self._charter.terms).step(outcome.step)
        metrics.ROUND.labels(self._seat.job.name).set(self._checkpoint.notes.round)
        log.info("%s: finished %s", self._seat.job.name, step)
        return True

    def _require_same_backbone(self) -> None:
        if self._checkpoint.notes.frozen_digest != self._work.frozen_digest:
            raise ReportableError(
                "This silo's pretrained weights differ from those that the job runs on. "
                "Mount the same file as the other silos."
            )

    async def _keep_if_final(self) -> None:
        seat, checkpoint = self._seat, self._checkpoint
        if checkpoint.plan(self._charter.terms).after(checkpoint.notes.step):
            return
        if seat.settings.keep_model and not seat.folder.own_scores.exists():
            await seat.compute(lambda _: self._work.keep_model(checkpoint))
        seat.voice.stand(Standing.STATE_DONE)

    async def _join_attempts(self, certificate: pb.Certificate | None) -> None:
        """Returns when the step is over."""
        board = self._seat.board
        while board.certificate is certificate and not board.has_ended:
            feed = board.feed
            async with alongside(*([self._take_part(feed)] if feed else [])):
                await board.until_other_than(certificate, feed)

    async def _take_part(self, feed: Feed) -> None:
        seat, answer = self._seat, pb.AttemptPosting(attempt=feed.opening.attempt)
        try:
            step = self._allowed(feed.opening.step)
            journal = seat.folder.read_journal().under(
                self._charter.members[seat.signer.name].journal
            )
            plan = self._checkpoint.plan(self._charter.terms)
            attempt = Attempt(self._charter, feed.opening, plan.layout(step), self._checkpoint.base)
            participant = Participant(attempt, seat.signer, journal)
            values, apply = partial(self._values, step, journal), partial(self._apply, step)
            await AttemptRun(seat, step, participant, values, apply).run(feed)
        except* (ProtocolViolation, TurnedDown) as faults:
            fault = first_cause(faults)
            answer.refusal = str(fault)
            answer.blamed = fault.sender if isinstance(fault, BadShare) else ""
        ERRORS.labels("left_attempt").inc()
        seat.audit("refused", attempt=answer.attempt, reason=answer.refusal)
        log.warning("%s: left an attempt: %s", seat.job.name, answer.refusal)
        await seat.client.post(Posting(attempt=answer))

    def _allowed(self, number: int) -> Step:
        for step in self._checkpoint.plan(self._charter.terms).after(self._checkpoint.notes.step):
            if step.number == number:
                return step
        raise ProtocolViolation(f"step {number} does not follow the last agreed one")

    async def _values(self, step: Step, journal: Journal) -> Tensors:
        key = (step.number, self._checkpoint.base)
        if self._contribution is None or self._contribution[0] != key:
            self._drop_contribution()
            self._contribution = key, asyncio.create_task(self._work_out(step, journal))
        # Not asyncio.shield, which since Python 3.14 logs a late fault, and so perhaps a file name.
        await asyncio.wait([task := self._contribution[1]])
        return task.result()

    async def _work_out(self, step: Step, journal: Journal) -> Tensors:
        seat, checkpoint = self._seat, self._checkpoint
        kept = await asyncio.to_thread(seat.folder.read_contribution, step.number, checkpoint.base)
        layout = checkpoint.plan(self._charter.terms).layout(step)
        if kept is not None and all(field.name in kept for field in layout):
            return kept
        if journal.shared == step.number:
            # Two sums that differ only in this silo's values would give those away.
            raise OutOfRange("it lost the values that it added to this step")

        def must_wait() -> bool:
            return bool(step.kind is Kind.ROUND and hours and not hours.include(datetime.now(UTC)))

        def work(stop: threading.Event) -> Tensors | None:
            if must_wait():
                # The hours ended while another job had the trainer.
                return None
            loop.call_soon_threadsafe(seat.voice.stand, Standing.STATE_READY)
            values = self._work.contribution(checkpoint, step, stop)
            seat.folder.write_contribution(step.number, checkpoint.base, values)
            return values

        loop, hours = asyncio.get_running_loop(), seat.settings.training_hours
        while True:
            while must_wait():
                seat.voice.stand(Standing.STATE_QUEUED, f"the hospital trains only from {hours}")
                await asyncio.sleep(1)
            if seat.must_queue:
                seat.voice.stand(Standing.STATE_QUEUED)
            if (values := await seat.compute(work)) is not None:
                self._on_worked()
                return values

    def _drop_contribution(self) -> None:
        if self._contribution:
            task, self._contribution = self._contribution[1], None
            if not task.cancel() and not task.cancelled():
                # Nobody may have awaited a fault that came after the attempt was over.
                task.exception()
            self._seat.voice.stand(Standing.STATE_READY)

    async def _apply(self, step: Step, totals: Totals) -> pb.Outcome:
        checkpoint = self._checkpoint

        def move_on() -> tuple[Checkpoint, pb.Outcome]:
            following, findings = checkpoint.after(self._work.strategy, step, totals)
            return following, pb.Outcome(
                step=step.number,
                checkpoint_digest=following.digest,
                model_digest=following.model_digest,
                contributors=totals.contributors,
                findings=findings.model_dump_json(exclude_none=True).encode(),
            )

        following, outcome = await asyncio.to_thread(move_on)
        self._pending = None
        await self._seat.write(partial(following.save, self._seat.folder.pending))
        self._pending = following
        return outcome
