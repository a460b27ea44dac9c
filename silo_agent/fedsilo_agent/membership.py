"""A silo's life in one job: check the data, enlist, wait for approval, then take part."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fedsilo.data.sample import Sample
from fedsilo.files import replacing
from fedsilo.learning import lending
from fedsilo.learning.network import most_file_bytes
from fedsilo.learning.share import kinds_summed_apart
from fedsilo.monitoring import ERRORS
from fedsilo.privacy.strategies import require_private
from fedsilo.secure_sum.charter import Charter, enlist, job_digest, read_terms
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.strategies.registry import find_strategy
from fedsilo.tasks import alongside
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Posting, Standing
from fedsilo.wire import blobs
from fedsilo.wire.connection import Backoff
from fedsilo_agent import faults, metrics
from fedsilo_agent.approval import Decision, Verdict, verdict_on
from fedsilo_agent.folder import DataFacts, cache_of
from fedsilo_agent.job_data import facts_of, offered_dataset, read_samples
from fedsilo_agent.local_work import LocalWork
from fedsilo_agent.seat import Seat
from fedsilo_agent.spending import OverCap, require_within_cap
from fedsilo_agent.steps import Steps

log = logging.getLogger(__name__)

_DECISION_POLL_SECONDS = 0.5


class _StartAgain(Exception):
    """The hospital took its approval back, or changed its exclusion list."""


def _content(path: Path | None) -> bytes:
    return path.read_bytes() if path else b""


class Membership:
    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        # Reset by new work and not by a load, after which the same fault may come at once.
        self._backoff = Backoff(first=4, longest=120)

    async def run(self) -> None:
        try:
            async with alongside(self._listen(), self._seat.voice.keep_telling()):
                await self._persevere()
        finally:
            metrics.show_state(self._seat.job.name, Standing.STATE_DONE)

    async def _listen(self) -> None:
        warn = partial(log.warning, "%s: no contact with the job (%s)", self._seat.job.name)
        async for notice in self._seat.client.follow(warn):
            self._seat.board.pin(notice)

    async def _persevere(self) -> None:
        """After any fault, start again from what is on disk, as a restarted agent would."""
        seat = self._seat
        seat.voice.stand(Standing.STATE_PREPARING, "checking the data")
        while not seat.folder.has_ended:
            try:
                await self._take_part()
                seat.folder.end()
                log.info("%s: the job has ended", seat.job.name)
            except Exception as error:
                cause = faults.first_cause(error)
                if isinstance(cause, _StartAgain):
                    seat.voice.stand(Standing.STATE_PREPARING, "checking the data")
                    continue
                ERRORS.labels("blocked").inc()
                seat.voice.stand(
                    Standing.STATE_BLOCKED, faults.report(error, seat.folder.last_error)
                )
                if isinstance(cause, ProtocolViolation | OverCap):
                    with suppress(OSError):
                        seat.audit("refused", reason=str(cause))
                await self._backoff.wait()

    async def _take_part(self) -> None:
        seat, board = self._seat, self._seat.board
        await board.changes.until(lambda: board.connections or None)
        if board.has_ended and board.certificate is None:
            return
        kept, facts = seat.folder.read_charter(), seat.folder.read_facts()
        # A no is said at once, and not after the data has been read again.
        if kept and facts and not await self._await_verdict(kept, facts, Decision.REJECTED):
            return
        # Once there is a charter its terms hold, though an upgrade may word the offer anew.
        job = board.charter.job if board.charter else seat.job
        terms = read_terms(job)
        dataset = offered_dataset(seat.settings, terms)
        find_strategy(terms.strategy.name)
        if terms.privacy:
            require_private(terms.strategy.name)
        if seat.settings.privacy:
            await seat.compute(lambda _: require_within_cap(seat.settings, job, terms))
        excluded = _content(dataset.exclude)
        cache = cache_of(seat.settings)
        samples = await seat.compute(partial(read_samples, dataset, terms, seat.folder, cache))
        facts = facts_of(seat.signer.name, samples, terms)
        charter = await self._enlist(
            job, facts, kinds_summed_apart(samples, terms), is_private=terms.privacy is not None
        )
        if charter is None:
            return
        verdict = await self._await_verdict(charter, facts, Decision.REJECTED, Decision.PENDING)
        if verdict is None:
            return
        seat.audit(
            "joined",
            charter=charter.digest.hex(),
            approved=verdict.grounds,
            members=charter.fingerprints(),
            dataVersion=facts.version,
        )
        async with alongside(self._watch_for_changes(charter, facts, dataset.exclude, excluded)):
            steps = await self._load(charter, samples)
            seat.voice.stand(Standing.STATE_READY, "ready")
            await steps.run()

    async def _watch_for_changes(
        self, charter: Charter, facts: DataFacts, exclusion_list: Path | None, excluded: bytes
    ) -> None:
        while _content(exclusion_list) == excluded:
            if verdict_on(charter, facts, self._seat.settings).decision is not Decision.APPROVED:
                break
            await asyncio.sleep(_DECISION_POLL_SECONDS)
        raise _StartAgain

    async def _enlist(
        self, job: pb.Job, facts: DataFacts, kinds: frozenset[str], *, is_private: bool
    ) -> Charter | None:
        """None if the job ends before it has a charter."""
        seat, board = self._seat, self._seat.board
        journal = seat.folder.read_journal()
        if facts != seat.folder.read_facts():
            seat.audit(
                "data-chosen",
                dataVersion=facts.version,
                images=facts.images,
                patients=facts.patients,
            )
            seat.folder.write_facts(facts)
        if board.charter is None:
            what, weight = "name, signing key and number of training images", facts.images
            if is_private:
                # Each silo then adds a sum and not a mean, so equal weights are the right ones.
                what, weight = "name and signing key", 1
            what += ", and whether it has labelled and unlabelled ones" * bool(kinds)
            seat.audit("sent", what=what, to="coordinator and members")
            seat.voice.declare(
                Posting(enlistment=enlist(job, seat.signer, weight, journal.id, kinds))
            )
            seat.voice.stand(Standing.STATE_PREPARING, "waiting for the other silos to enlist")
        await board.changes.until(lambda: board.charter or board.has_ended or None)
        if board.charter is None:
            return None
        charter = Charter(board.charter)
        me = charter.members.get(seat.signer.name)
        is_offered = (job.uid, job.name) == (seat.job.uid, seat.job.name)
        if not is_offered or job_digest(charter.job) != job_digest(job):
            raise ProtocolViolation("the charter is not for the job that was offered")
        if me is None or me.signing_key != seat.signer.public_key:
            raise ProtocolViolation("the charter does not hold this silo's signing key")
        seat.folder.keep_charter(charter)
        return charter

    async def _await_verdict(
        self, charter: Charter, facts: DataFacts, *other_than: Decision
    ) -> Verdict | None:
        """None if the job ends first."""
        seat = self._seat
        while (verdict := verdict_on(charter, facts, seat.settings)).decision in other_than:
            if seat.board.has_ended:
                return None
            if verdict.decision is Decision.REJECTED:
                seat.voice.stand(Standing.STATE_REJECTED, "the hospital rejected the job")
            else:
                how = f"the hospital must run: fedctl agent approve {charter.digest.hex()[:16]}"
                seat.voice.stand(Standing.STATE_AWAITING_APPROVAL, how)
            await asyncio.sleep(_DECISION_POLL_SECONDS)
        return verdict

    async def _load(self, charter: Charter, samples: Sequence[Sample]) -> Steps:
        seat, folder = self._seat, self._seat.folder
        seat.voice.stand(Standing.STATE_PREPARING, "loading the model")
        if charter.message.start_digest and not folder.start.exists():
            most = await seat.compute(lambda _: most_file_bytes(charter.terms))
            with replacing(folder.start) as file:
                await seat.client.download(blobs.START, file, most)
        if charter.message.lent_digest and not folder.lent.exists():
            with replacing(folder.lent) as file:
                await seat.client.download(blobs.LENT, file, 2 * lending.MOST_BYTES)

        def load(_stop: object) -> Steps:
            work = LocalWork(seat.signer.name, seat.settings, charter, samples, folder)
            checkpoint = folder.read_checkpoint(folder.checkpoint) or work.first_checkpoint()
            return Steps(seat, charter, work, checkpoint, self._backoff.reset)

        return await seat.compute(load)
