"""Whole jobs under seeded faults: the real Conductor, Tally, Participant, Journal and Codec.

Signatures, sealing and the ring product are swapped for cheap stand-ins with the same algebra, so
that thousands of schedules take seconds. The other tests here use the real ones.
"""

import hashlib
import os
import random
from pathlib import Path

import numpy as np

from fedsilo.ckks import cipher
from fedsilo.digests import digest
from fedsilo.secure_sum import attempt as attempts
from fedsilo.secure_sum import envelope
from fedsilo.secure_sum.charter import enlist
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.findings import Findings
from fedsilo.secure_sum.journal import Journal
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.secure_sum.participant import Participant
from fedsilo.secure_sum.plan import SPLITS, Census, Kind, Plan
from fedsilo.spec.settings import AggregatorSettings
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo.v1.federation_pb2 import Posting, Standing
from fedsilo_agent.board import Board
from fedsilo_aggregator.conductor import Conductor
from fedsilo_aggregator.record import Record
from fedsilo_aggregator.supplies import Supplies
from jobs import make_terms

TERMS = make_terms(rounds=1, secureSum={"stepTimeoutSeconds": 200})
CENSUS = Census(
    images=dict.fromkeys(SPLITS, [0, 0]),  # noqa: RUF024
    trained=(Field("weights", (2,), Encoding.CHANGE),),
    model_bytes=8,
    config={},
)
PLAN = Plan(TERMS, CENSUS)
FAULTY_TICKS = 30
MOST_TICKS = 3000


class CheapKey:
    """Stands in for both halves of a signing key, and for a sealing key."""

    def __init__(self, public=None):
        self.public = public or os.urandom(16)

    def public_key(self):
        return self

    def public_bytes_raw(self):
        return self.public

    def sign(self, content):
        return hashlib.blake2s(content, key=self.public).digest()

    def verify(self, signature, content):
        if signature != self.sign(content):
            raise ValueError

    def seal(self, content, bound_to):
        return self.sign(bound_to).ljust(envelope.SEALING_OVERHEAD) + content

    def unseal(self, sealed, bound_to):
        if not sealed.startswith(self.sign(bound_to)):
            raise ProtocolViolation("a sealed message does not open")
        return sealed[envelope.SEALING_OVERHEAD :]


def use_cheap_cryptography(monkeypatch):
    degree = 8
    for module in ("ckks.cipher", "secure_sum.participant"):
        monkeypatch.setattr(f"fedsilo.{module}.DEGREE", degree)
    monkeypatch.setattr("fedsilo.secure_sum.codec.GRAIN", degree)
    monkeypatch.setattr(
        "fedsilo.secure_sum.tally._SEALED_SHARE_BYTES", 4 * degree + envelope.SEALING_OVERHEAD
    )
    monkeypatch.setattr(
        cipher,
        "products",
        lambda factors, key: (np.resize(key, a.size).astype("i8") for a in factors),
    )
    monkeypatch.setattr(envelope, "Ed25519PublicKey", type("", (), {"from_public_bytes": CheapKey}))
    monkeypatch.setattr(envelope, "SealingKey", CheapKey)
    monkeypatch.setattr(envelope, "seal", lambda text, key, bound: CheapKey(key).seal(text, bound))


def values_of(number, step):
    return {f.name: np.full(f.shape, number + 1 + step.number) for f in PLAN.layout(step)}


class Silo:
    """Does what an agent does around its Participant. Only the journal survives a restart."""

    def __init__(self, world, number):
        self.world, self.number = world, number
        self.signer = envelope.Signer(f"silo-{number}", CheapKey())
        self.name = self.signer.name
        self.journal = Journal()
        self.is_online = False
        self.restart()

    def restart(self):
        self.board, self.feed, self.participant = Board(), None, None
        self.outbox, self.heard, self.training = [], 0, 0
        self.disconnect()

    def disconnect(self):
        if self.is_online:
            self.world.conductor.roll.leave(self.name, self.world.now)
        self.is_online, self.seen = False, set()

    def connect(self):
        conductor, self.is_online = self.world.conductor, True
        conductor.roll.arrive(self.name)
        self.outbox += [
            Posting(enlistment=enlist(conductor.job, self.signer, 10 + self.number)),
            Posting(standing=Standing(state=Standing.STATE_READY)),
        ]

    def listen(self):
        for key, notice in self.world.conductor.notices(self.name):
            if key not in self.seen:
                self.seen.add(key)
                self.board.pin(self.world.tamper(notice))

    def work(self):
        feed = self.board.feed
        if self.world.conductor.record.model_round:
            self.outbox.append(Posting(standing=Standing(state=Standing.STATE_DONE)))
        try:
            if feed is not self.feed:
                self.feed, self.participant, self.heard = feed, None, 0
                if feed:
                    self._join(feed.opening)
            while self.participant and self.heard < len(feed.notices):
                self.heard += 1
                self._perform(self.participant.receive(feed.notices[self.heard - 1]))
            self.training -= 1
            if self.participant and self.training == 0:
                values = values_of(self.number, PLAN.step(feed.opening.step))
                self.world.uploads[feed.opening.attempt, self.name] = self.participant.encrypt(
                    values
                )
                self._perform(self.participant.uploaded(b"digest"))
        except ProtocolViolation as violation:
            self.participant = None
            self.world.refusals += 1
            self._perform([pb.AttemptPosting(attempt=feed.opening.attempt, refusal=str(violation))])

    def _join(self, opening):
        # Catching up needs no more than the certificate here, as the checkpoint is its digest.
        certified = pb.Outcome.FromString(
            self.board.certificate.outcome if self.board.certificate else b""
        )
        layout = PLAN.layout(PLAN.step(opening.step))
        attempt = attempts.Attempt(
            self.world.conductor.charter, opening, layout, certified.checkpoint_digest
        )
        self.participant = Participant(attempt, self.signer, self.journal)
        self.training = self.world.lots.choice([1, 1, 1, 2, 6])
        self._perform(self.participant.start())

    def _perform(self, actions):
        for action in actions:
            if isinstance(action, Journal):
                self.journal = action
            elif isinstance(action, pb.AttemptPosting):
                if action.HasField("unlocks") and self.participant.attempt.holds_data:
                    self.world.unlocked(
                        self.name, self.participant.attempt.step, self.participant.contributors
                    )
                self.outbox.append(Posting(attempt=action))
            else:
                self._perform([self.participant.report(self._open_sum())])

    def _open_sum(self):
        attempt, names = self.participant.attempt, self.participant.contributors
        uploads = [self.world.uploads[attempt.number, name] for name in names]
        totals = self.participant.decrypt(cipher.add(uploads))
        step = PLAN.step(attempt.step)
        self.world.opened(attempt, step, names, totals)
        findings = Findings(
            census=CENSUS, train_loss=0, train_accuracy=0, model_round=1, config={"a": 1}
        )
        return pb.Outcome(
            step=step.number,
            checkpoint_digest=digest(attempt.id, *names),
            contributors=names,
            findings=findings.model_dump_json().encode(),
        )


class World:
    def __init__(self, seed):
        self.lots = random.Random(seed)
        self.lies = seed % 3 == 0
        self.now, self.refusals = 0, 0
        self.uploads, self.sets_unlocked, self.sets_opened, self.told = {}, {}, {}, []
        self.silos = [Silo(self, number) for number in range(self.lots.choice([3, 4, 4, 5]))]
        self.settings = AggregatorSettings(
            uid="job",
            name="job",
            terms=TERMS,
            members=[silo.name for silo in self.silos],
            state=Path(),
            credentials=Path(),
            listen="host:1",
            absence_seconds=2,
            farewell_seconds=2,
        )
        self.saved = Record(uid="job").model_dump_json()
        self._start_aggregator()

    def run(self):
        """Faults start at a random moment, so that they reach every step."""
        self.faults_from = self.lots.randrange(25)
        while not self.conductor.has_ended and self.now < MOST_TICKS:
            self.now += 1
            if self._chance(0.03):
                self._start_aggregator()
            for silo in self.lots.sample(self.silos, len(self.silos)):
                self._move(silo)
            self._settle()
        return self

    def tamper(self, notice):
        """A lying aggregator drops a contributor, or says again what it once said."""
        if not (self.lies and notice.HasField("attempt")):
            return notice
        self.told.append(notice)
        if self._chance(0.03):
            return self.lots.choice(self.told)
        if notice.attempt.HasField("proposal") and self._chance(0.2):
            proposal, index = notice.attempt.proposal, self.lots.randrange(3)
            del proposal.contributors[index], proposal.shares[index]
        return notice

    def unlocked(self, silo, step, contributors):
        assert self.sets_unlocked.setdefault((silo, step), contributors) == contributors

    def opened(self, attempt, step, names, totals):
        if attempt.holds_data:
            assert self.sets_opened.setdefault(step.number, names) == names
        silos = [silo for silo in self.silos if silo.name in names]
        plain = [silo.number + 1 + step.number for silo in silos]
        mean = np.average(plain, weights=[10 + silo.number for silo in silos])
        for total in totals.values():
            assert np.abs(total - (sum(plain) if step.kind is Kind.CENSUS else mean)).max() < 1e-5

    def _chance(self, share):
        is_faulty = self.faults_from <= self.now < self.faults_from + FAULTY_TICKS
        return is_faulty and self.lots.random() < share

    def _start_aggregator(self):
        record = Record.model_validate_json(self.saved)
        if self.lies:
            # It tries for another set on the retry.
            record.pinned = []
        self.conductor = Conductor(self.settings, record, Supplies(), self.now)
        for silo in self.silos:
            silo.is_online = False
            silo.disconnect()

    def _move(self, silo):
        if self._chance(0.03):
            silo.restart()
        if self._chance(0.04):
            silo.disconnect()
        if not silo.is_online and not self._chance(0.7):
            silo.connect()
        if not silo.is_online or self._chance(0.2):
            return
        silo.listen()
        silo.work()
        while silo.outbox and not self._chance(0.1):
            # A lost answer makes the silo say it again.
            posting = silo.outbox[0] if self._chance(0.1) else silo.outbox.pop(0)
            try:
                self.conductor.post(silo.name, posting)
            except ProtocolViolation:
                assert self.lies

    def _settle(self):
        conductor = self.conductor
        conductor.tick(self.now)
        if self.lies and self._chance(0.3):
            conductor.record.pinned = []
        if conductor.model_errand and conductor.model_errand.runner:
            conductor.model_received()
        if conductor.unsaved:
            self.saved, conductor.unsaved = conductor.record.model_dump_json(), False
