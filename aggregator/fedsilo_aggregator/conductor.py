"""Leads a job from enlistment to its released model. A state machine with no I/O.

Whoever drives it saves `record` whenever `unsaved` is set, before any silo sees new notices.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator

from fedsilo.errors import ReportableError
from fedsilo.secure_sum import snapshot
from fedsilo.secure_sum.attempt import Attempt
from fedsilo.secure_sum.charter import Charter, Member, decode, offer
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.findings import Findings
from fedsilo.secure_sum.plan import Kind, Plan, Step
from fedsilo.secure_sum.tally import Stage, Tally
from fedsilo.spec.privacy import centres_features
from fedsilo.spec.settings import AggregatorSettings
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Empty, Notice, Posting, Standing
from fedsilo.wire import blobs
from fedsilo.wording import printable
from fedsilo_aggregator.effort import StepEffort
from fedsilo_aggregator.errands import Errand
from fedsilo_aggregator.record import Record, RoundRecord
from fedsilo_aggregator.roll import Roll
from fedsilo_aggregator.supplies import Supplies

log = logging.getLogger(__name__)

# Recorded for one silo, so that none can fill the disk by changing its mind.
_MOST_DECISIONS = 100
_DECISIONS = {Standing.STATE_READY: "approved", Standing.STATE_REJECTED: "rejected"}
_MOST_MESSAGE_CHARACTERS = 600


class Conductor:
    def __init__(
        self, settings: AggregatorSettings, record: Record, supplies: Supplies | None, now: float
    ) -> None:
        self.record = record
        self.unsaved = False
        self.charter = Charter(pb.Charter.FromString(record.charter)) if record.charter else None
        # A charter keeps its terms through an upgrade that changes a default.
        self.terms = self.charter.terms if self.charter else settings.terms
        offered = offer(settings.uid, settings.name, settings.offered_terms or self.terms)
        self.job = self.charter.job if self.charter else offered
        # For the audit log. Whoever drives the conductor takes them.
        self.events: list[tuple[str, dict[str, object]]] = []
        self.certificate = pb.Certificate.FromString(record.certificate)
        members = list(self.charter.members) if self.charter else settings.members
        self.roll = Roll(members, settings.absence_seconds, now)
        self.enlistments: dict[str, pb.Signed] = {}
        self.tally: Tally | None = None
        self._patience = self.terms.secure_sum.step_timeout_seconds
        self.effort = StepEffort(self._patience)
        self.snapshots: dict[str, Errand] = {}
        self.model_errand: Errand | None = None
        # None until they are ready. Meanwhile, what the aggregator is doing, or nothing if it
        # waits to be handed a model.
        self.supplies = supplies
        self.preparing = ""
        self._farewell_seconds = settings.farewell_seconds
        self._stage_deadline = now
        self._decided: defaultdict[str, list[str]] = defaultdict(list)

    @property
    def plan(self) -> Plan:
        return Plan(self.terms, self.record.census)

    @property
    def step(self) -> Step:
        return self.plan.step(self.record.step)

    @property
    def outcome(self) -> pb.Outcome:
        return pb.Outcome.FromString(self.certificate.outcome)

    @property
    def has_ended(self) -> bool:
        return self.record.is_complete or self.record.failure is not None

    def errands(self) -> list[Errand]:
        return [*self.snapshots.values(), *([self.model_errand] if self.model_errand else [])]

    def post(self, silo: str, posting: Posting) -> None:
        # No signature covers them, and they would be passed on.
        posting.DiscardUnknownFields()
        match posting.WhichOneof("body"):
            case "standing":
                posting.standing.message = _tidy(posting.standing.message)
                self._note_decision(silo, posting.standing.state)
                self.roll.standings[silo] = posting.standing
            case "enlistment" if self.charter is None:
                if Member.enlisted(self.job, posting.enlistment).name != silo:
                    raise ProtocolViolation(f"{silo} enlisted under another silo's name")
                self.enlistments[silo] = posting.enlistment
            case "attempt" if self.tally:
                if (kind := posting.attempt.WhichOneof("body")) in ("refusal", "abstention"):
                    setattr(posting.attempt, kind, _tidy(getattr(posting.attempt, kind)))
                self.tally.post(silo, posting.attempt)
            case "snapshot_request":
                self._request_snapshot(silo, posting.snapshot_request)

    def model_received(self) -> None:
        assert self.model_errand is not None
        digest = self.outcome.model_digest.hex()
        self._audit("model-received", silo=self.model_errand.runner, model=digest)
        self.model_errand = None
        self.record.model_owed = False
        self.unsaved = True

    def fail(self, reason: str) -> None:
        log.error("The job failed: %s", reason)
        self._audit("failed", reason=reason)
        self.record.failure = reason
        self.tally = self.model_errand = None
        self.unsaved = True

    def tick(self, now: float) -> None:
        """Go as far as the postings so far and the time allow."""
        if self.charter is None and not self.has_ended:
            self._draw_up_charter()
        while self.charter and not self.has_ended and self._lead(self.charter, now):
            pass
        # One that signed and then lost its checkpoint has nothing to send.
        behind = {silo for silo, errand in self.snapshots.items() if not errand.delivered}
        runners = self.roll.present(now) - behind
        for errand in self.errands():
            errand.assign(self.certificate.signatures, runners, now, self._patience)

    def notices(self, silo: str) -> Iterator[tuple[object, Notice]]:
        """All that the silo should know now, in order. The key of a notice stays the same."""
        if self.charter:
            yield "charter", Notice(charter=self.charter.message)
        if self.certificate.outcome:
            yield self.certificate.outcome[:64], Notice(certificate=self.certificate)
        if self.tally:
            number = self.tally.attempt.number
            yield number, Notice(opening=self.tally.attempt.opening)
            for index, notice in enumerate(self.tally.notices(silo)):
                yield (number, index), Notice(attempt=notice)
        for errand in self.errands():
            if errand.runner == silo and not errand.delivered:
                yield (errand.blob, errand.assignments), errand.notice
        if (awaited := self.snapshots.get(silo)) and awaited.delivered:
            yield awaited.blob, Notice(snapshot_ready=awaited.blob)
        if self.has_ended:
            yield "ended", Notice(ended=Empty())

    def _audit(self, event: str, **details: object) -> None:
        self.events.append((event, {"job": self.job.name, **details}))

    def _note_decision(self, silo: str, state: Standing.State) -> None:
        decision, earlier = _DECISIONS.get(state), self._decided[silo]
        if decision and earlier[-1:] != [decision] and len(earlier) < _MOST_DECISIONS:
            earlier.append(decision)
            self._audit(decision, silo=silo)

    def _draw_up_charter(self) -> None:
        if len(self.enlistments) < len(self.roll.members) or self.supplies is None:
            return None
        enlistments = [self.enlistments[name] for name in self.roll.members]
        message = pb.Charter(
            job=self.job,
            enlistments=enlistments,
            start_digest=self.supplies.start,
            lent_digest=self.supplies.lent,
        )
        try:
            charter = Charter(message)
        except ReportableError as error:
            return self.fail(str(error))
        if objection := charter.objection(charter.members):
            return self.fail(f"{objection}. Add silos, or change which images they offer.")
        self.charter = charter
        self.record.charter = message.SerializeToString()
        self.unsaved = True
        self._audit("chartered", charter=charter.digest.hex(), members=charter.fingerprints())
        log.info("All silos have enlisted. %s", charter.quorum)
        return None

    def _lead(self, charter: Charter, now: float) -> bool:
        """Make one move, and say whether another may follow."""
        if self.record.model_owed:
            assert self.record.census is not None
            step, size = self.outcome.step, self.record.census.most_model_bytes()
            self.model_errand = self.model_errand or Errand(
                blobs.model(step), Notice(model_wanted=step), size
            )
            return False
        if self.record.model_round is not None:
            self._see_silos_off(now)
            return False
        if self.tally is None:
            awaits_approval = self.record.attempt == 0 and self.roll.undecided(now)
            if awaits_approval or now < self.effort.retry_at:
                return False
            self._open(charter, now)
            return True
        tally, stage = self.tally, self.tally.stage
        present = self.roll.present(now)
        if stage is Stage.OPEN:
            present |= self.roll.preparing(now)
        self._advance(tally, present, now)
        if tally.stage is stage:
            return False
        self._stage_deadline = now + self._patience
        match tally.stage:
            case Stage.UNLOCK if tally.attempt.holds_data:
                self.record.pinned = tally.contributors
                self.unsaved = True
            case Stage.CERTIFIED:
                self._finish_step(tally, now)
            case Stage.FAILED:
                self._retry(tally, now)
            case Stage.HOPELESS:
                self._give_up(tally.failure)
        return True

    def _advance(self, tally: Tally, present: set[str], now: float) -> None:
        wanted = self._indispensable(tally, now)
        if tally.stage is Stage.UPLOAD and (lost := tally.lost(wanted, present)):
            return tally.abandon(f"{', '.join(lost)} dropped out of the only round")
        if tally.stage is Stage.OPEN:
            present = present | wanted
        return tally.advance(present, late=now > self._stage_deadline)

    def _indispensable(self, tally: Tally, now: float) -> set[str]:
        """Those without whom the step does not go on yet, though a threshold is there."""
        has_time = self.effort.seconds(now) < self._patience
        if self.record.pinned or not (has_time and self.plan.awaits_everyone(self.step)):
            return set()
        return set(self.outcome.contributors) - self.roll.declining() - tally.abstained.keys()

    def _see_silos_off(self, now: float) -> None:
        """Those who are there get time to catch up and keep the final model."""
        awaited = self.roll.unfinished(now, self._farewell_seconds)
        if not awaited or self.effort.seconds(now) > self._patience:
            self.record.is_complete = self.unsaved = True

    def _open(self, charter: Charter, now: float) -> None:
        self.record.attempt += 1
        self.unsaved = True
        self.effort.note_opening(now, is_pinned=bool(self.record.pinned))
        opening = pb.Opening(step=self.record.step, attempt=self.record.attempt)
        attempt = Attempt(
            charter, opening, self.plan.layout(self.step), self.outcome.checkpoint_digest
        )
        self.tally = Tally(attempt, self.record.pinned, self.effort.distrusted)
        self._stage_deadline = now + self._patience

    def _retry(self, tally: Tally, now: float) -> None:
        effort = self.effort
        effort.note_failure(tally, self.roll.present(now), now)
        log.warning("Attempt %d at %s failed: %s", effort.attempts, self.step, effort.last_failure)
        self._audit("attempt-failed", step=str(self.step), reason=effort.last_failure)
        self.tally = None
        if (reason := effort.reason_to_give_up(self.step, now)) is not None:
            self._give_up(reason)

    def _give_up(self, reason: str) -> None:
        """Skip to the end, and keep the last agreed model."""
        reason = f"The step {self.step} cannot finish: {reason}."
        # With privacy, a head's first round only centres the features.
        untrained = bool(self.terms.privacy and centres_features(self.terms))
        done = self.outcome.step if len(self.record.rounds) > untrained else None
        ends = [s for s in self.plan.after(done) if s.number > self.record.step]
        if not ends:
            return self.fail(reason)
        log.warning("%s The job ends with the last agreed model.", reason)
        self._audit("step-given-up", reason=reason)
        self.record.ended_early = self.record.ended_early or reason
        return self._move_to(ends[0])

    def _move_to(self, step: Step) -> None:
        self.record.step = step.number
        self.record.pinned = []
        self.unsaved = True
        self.tally = None
        self.effort = StepEffort(self._patience)

    def _finish_step(self, tally: Tally, now: float) -> None:
        step = self.step
        outcome = decode(pb.Outcome, tally.certificate.outcome)
        try:
            findings = Findings.model_validate_json(outcome.findings)
            self._note(step, outcome, findings, now)
        except ValueError, KeyError, AssertionError:
            return self.fail(f"The silos' report on {step} is malformed.")
        self.certificate = tally.certificate
        self.record.certificate = self.certificate.SerializeToString()
        self.snapshots.clear()
        every_round = step.kind is Kind.ROUND and self.terms.release == "everyRound"
        self.record.model_owed = every_round or step.kind is Kind.CLOSE
        self._audit(
            "certified",
            step=str(step),
            contributors=list(outcome.contributors),
            signers=sorted(self.certificate.signatures),
            checkpoint=outcome.checkpoint_digest.hex(),
            model=outcome.model_digest.hex(),
        )
        log.info("Finished %s with %d contributors.", step, len(outcome.contributors))
        if step.kind is Kind.CENSUS and (objection := self.plan.objection()):
            return self.fail(objection)
        following = self.plan.next(step.number, skip_to_end=bool(findings.has_stalled))
        return self._move_to(following or step)

    def _note(self, step: Step, outcome: pb.Outcome, findings: Findings, now: float) -> None:
        record, effort = self.record, self.effort
        match step.kind:
            case Kind.CENSUS:
                assert findings.census is not None
                record.census = findings.census
            case Kind.ROUND:
                silos = list(outcome.contributors)
                record.rounds.append(
                    RoundRecord(
                        round=step.round,
                        contributors=silos,
                        seconds=round(effort.seconds(now), 3),
                        attempts=effort.attempts,
                        bytes_up_per_silo=sum(effort.bytes_up[s] for s in silos) // len(silos),
                        bytes_down_per_silo=sum(effort.bytes_down[s] for s in silos) // len(silos),
                        train_loss=findings.train_loss,
                        train_accuracy=findings.train_accuracy,
                        losses=findings.losses,
                        pseudo_labels=findings.pseudo_labels,
                    )
                )
            case Kind.VALIDATION:
                record.rounds[-1].validation = findings.scores
            case Kind.TEST:
                record.scores, record.start_scores = findings.scores, findings.start_scores
            case Kind.CLOSE:
                assert findings.model_round is not None and findings.config and record.census
                record.census = record.census.model_copy(update={"config": findings.config})
                record.model_round = findings.model_round

    def _request_snapshot(self, silo: str, request: pb.Signed) -> None:
        if self.charter is None or self.record.census is None:
            return
        if request.sender != silo:
            raise ProtocolViolation(f"{silo} asked for a snapshot under another silo's name")
        wanted = snapshot.read_request(self.charter, request).checkpoint_digest
        known = self.snapshots.get(silo)
        blob = blobs.snapshot(request)
        if wanted == self.outcome.checkpoint_digest and (known is None or known.blob != blob):
            size = self.record.census.most_checkpoint_bytes()
            tried = known.tried if known else set()
            self.snapshots[silo] = Errand(blob, Notice(snapshot_wanted=request), size, tried=tried)


def _tidy(message: str) -> str:
    """A silo's words end up in logs and on screens."""
    return printable(message[:_MOST_MESSAGE_CHARACTERS])
