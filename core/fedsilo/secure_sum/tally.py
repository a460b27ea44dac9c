"""The aggregator's side of one attempt: it checks and passes on what it cannot read."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Set
from enum import StrEnum

from fedsilo.ckks.cipher import WORD
from fedsilo.ckks.ring import DEGREE
from fedsilo.secure_sum import envelope
from fedsilo.secure_sum.attempt import Attempt, vote_on
from fedsilo.secure_sum.charter import decode
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.v1 import secure_sum_pb2 as pb

_SEALED_SHARE_BYTES = DEGREE * WORD.itemsize + envelope.SEALING_OVERHEAD


class Stage(StrEnum):
    OPEN = "open"
    UPLOAD = "upload"
    AGREE = "agree"
    UNLOCK = "unlock"
    REPORT = "report"
    CERTIFIED = "certified"
    FAILED = "failed"
    """Another attempt may succeed."""

    HOPELESS = "hopeless"
    """No attempt at this step can succeed."""


class Tally:
    """`pinned` are the contributors of an earlier attempt at this step that reached the unlock:
    silos will unlock no others. `distrusted` sent bad shares in an earlier attempt."""

    def __init__(
        self, attempt: Attempt, pinned: Sequence[str] = (), distrusted: Collection[str] = ()
    ) -> None:
        self.attempt = attempt
        self.stage = Stage.OPEN
        self.contributors: list[str] = []
        self.certificate = pb.Certificate()
        self.failure = ""
        self.disagreed = False
        # Reasons, by silo. One that abstains has nothing to add, and may still hold shares.
        self._distrusted = dict.fromkeys(distrusted, "its shares did not open")
        self.abstained = {s: why for s, why in self._distrusted.items() if s not in pinned}
        self.refused: dict[str, str] = {}
        self.blamed: dict[str, str] = {}
        self._charter = attempt.charter
        self._threshold = attempt.charter.quorum.threshold
        self._pinned = list(pinned)
        self._keys: dict[str, pb.Signed] = {}
        self._shares: dict[str, dict[str, pb.Signed]] = {}
        self._votes: dict[str, pb.Signed] = {}
        self._unlocks: dict[str, dict[str, pb.Signed]] = {}
        self._outcomes: dict[str, pb.Signed] = {}
        self._notices: dict[str, list[pb.AttemptNotice]] = {}

    def notices(self, silo: str) -> Sequence[pb.AttemptNotice]:
        """All that the silo has been told in this attempt, in order."""
        return self._notices.get(silo, ())

    def wants_upload(self, silo: str) -> bool:
        taking = self.stage in (Stage.OPEN, Stage.UPLOAD)
        return taking and silo in self._keys and silo not in self._shares

    def post(self, sender: str, posting: pb.AttemptPosting) -> None:
        """Late and repeated postings are ignored. Pass a contribution only once its upload is
        whole."""
        if posting.attempt != self.attempt.number:
            return
        if sender not in self._charter.members:
            raise ProtocolViolation(f"{sender} is no member of the job")
        try:
            self._accept(sender, posting)
        except ProtocolViolation as violation:
            self.refused.setdefault(sender, str(violation))
            raise

    def advance(self, present: Set[str], *, late: bool) -> None:
        """Move on by one stage if it can. `late` says that the stage has run out of time."""
        here = (present & self._charter.members.keys()) - self.refused.keys()
        match self.stage:
            case Stage.OPEN:
                self._close_roster(here, late)
            case Stage.UPLOAD:
                self._propose(here, late)
            case Stage.AGREE if self._has_threshold(self._votes, here, late):
                votes = pb.SignedList(items=list(self._votes.values())[: self._threshold])
                self._tell(Stage.UNLOCK, {s: pb.AttemptNotice(votes=votes) for s in self._keys})
                self.refused.update(self._distrusted)
            case Stage.UNLOCK if self._has_threshold(self._unlocks, here, late):
                first = list(self._unlocks.values())[: self._threshold]
                lists = {s: pb.SignedList(items=[sent[s] for sent in first]) for s in self._keys}
                self._tell(Stage.REPORT, {s: pb.AttemptNotice(unlocks=lists[s]) for s in lists})
            case Stage.REPORT:
                self._certify(here, late)

    def awaited(self) -> list[str]:
        """Who has yet to do their part in this stage."""
        done: Collection[str] = {
            Stage.OPEN: self._keys.keys() | self.abstained.keys(),
            Stage.UPLOAD: self._shares.keys() | self.abstained.keys(),
            Stage.AGREE: self._votes.keys(),
            Stage.UNLOCK: self._unlocks.keys(),
            Stage.REPORT: self._outcomes.keys(),
        }.get(self.stage, self._keys.keys())
        silos = self._charter.members if self.stage is Stage.OPEN else self._keys
        return sorted(name for name in silos if name not in done and name not in self.refused)

    def lost(self, wanted: Set[str], present: Set[str]) -> list[str]:
        """Those of `wanted` who have not contributed to this attempt, and no longer can."""
        able = (present & self._keys.keys()) - self.refused.keys()
        return sorted(wanted - able - self._shares.keys())

    def abandon(self, reason: str) -> None:
        self._end(Stage.FAILED, reason)

    def _accept(self, sender: str, posting: pb.AttemptPosting) -> None:
        match posting.WhichOneof("body"), self.stage:
            case "refusal", _:
                self.refused.setdefault(sender, posting.refusal)
                if posting.blamed in self._charter.members:
                    self.blamed[sender] = posting.blamed
            case "abstention", Stage.OPEN | Stage.UPLOAD if sender not in self._shares:
                self.abstained.setdefault(sender, posting.abstention)
            case "sealing_key", Stage.OPEN if sender not in self._keys:
                self._verify(sender, posting.sealing_key, pb.Signed.KIND_SEALING_KEY)
                envelope.seal(b"", posting.sealing_key.payload, b"")
                self._keys[sender] = posting.sealing_key
            case _ if sender not in self._keys:
                pass
            case "contribution", Stage.UPLOAD if sender not in self._shares:
                shares = posting.contribution.shares
                self._shares[sender] = self._by_holder(sender, shares, pb.Signed.KIND_SHARE)
            case "vote", Stage.AGREE:
                self._verify(sender, posting.vote, pb.Signed.KIND_VOTE)
                if posting.vote.payload != vote_on(self.contributors):
                    raise ProtocolViolation(f"{sender} voted for other contributors")
                self._votes[sender] = posting.vote
            case "unlocks", Stage.UNLOCK if sender not in self._distrusted:
                unlocks = posting.unlocks.items
                self._unlocks[sender] = self._by_holder(sender, unlocks, pb.Signed.KIND_UNLOCK)
            case "outcome", Stage.REPORT:
                self._verify(sender, posting.outcome, pb.Signed.KIND_OUTCOME)
                if decode(pb.Outcome, posting.outcome.payload).step != self.attempt.step:
                    raise ProtocolViolation(f"{sender} reported on another step")
                self._outcomes[sender] = posting.outcome

    def _verify(self, sender: str, message: pb.Signed, kind: pb.Signed.Kind, to: str = "") -> None:
        if message.sender != sender:
            raise ProtocolViolation(f"{sender} wrote under another silo's name")
        context = self._charter.digest if kind == pb.Signed.KIND_OUTCOME else self.attempt.id
        self._charter.verify(message, context, kind, to)

    def _by_holder(
        self, sender: str, messages: Sequence[pb.Signed], kind: pb.Signed.Kind
    ) -> dict[str, pb.Signed]:
        if sorted(message.receiver for message in messages) != sorted(self._keys):
            raise ProtocolViolation(f"{sender} did not send one share to each silo on the roster")
        for message in messages:
            if len(message.payload) != _SEALED_SHARE_BYTES:
                raise ProtocolViolation(f"{sender} sent a share of the wrong size")
            self._verify(sender, message, kind, message.receiver)
        return {message.receiver: message for message in messages}

    def _objection(self, silos: Iterable[str]) -> str | None:
        """Why these silos cannot make up the contributors, if they cannot."""
        able = {silo for silo in silos if silo not in self.abstained}
        if missing := [silo for silo in self._pinned if silo not in able]:
            return f"the sum was unlocked with {', '.join(missing)}, and no other may be"
        return self._charter.objection(self._pinned or able)

    def _is_hopeless(self) -> bool:
        if objection := self._objection(self._charter.members):
            reasons = "; ".join(f"{silo}: {why}" for silo, why in sorted(self.abstained.items()))
            self._end(Stage.HOPELESS, f"{objection} ({reasons})" if reasons else objection)
        return self.stage is Stage.HOPELESS

    def _close_roster(self, here: Set[str], late: bool) -> None:
        if self._is_hopeless() or (here & set(self.awaited()) and not late):
            return
        objection = self._objection(here & self._keys.keys())
        if objection is None:
            self._keys = {silo: key for silo, key in sorted(self._keys.items()) if silo in here}
            notice = pb.AttemptNotice(roster=pb.SignedList(items=self._keys.values()))
            self._tell(Stage.UPLOAD, dict.fromkeys(self._keys, notice))
        elif late and self._pinned and self._objection(here) is not None:
            self._end(Stage.HOPELESS, objection)
        elif self.refused:
            # Those who refused cannot join this attempt, and may join the next.
            self._end(Stage.FAILED, objection)

    def _propose(self, here: Set[str], late: bool) -> None:
        if self._is_hopeless():
            return
        coming = here & set(self.awaited())
        if objection := self._objection(coming | self._shares.keys()):
            self._end(Stage.FAILED, objection)
        elif self._objection(self._shares) is None and (late or not coming or self._pinned):
            self.contributors = self._pinned or sorted(self._shares.keys() - self.abstained.keys())
            notices = {}
            for holder in self._keys:
                shares = [self._shares[silo][holder] for silo in self.contributors]
                proposal = pb.Proposal(contributors=self.contributors, shares=shares)
                notices[holder] = pb.AttemptNotice(proposal=proposal)
            self._tell(Stage.AGREE, notices)
        elif late and (self._pinned or here - self._keys.keys()):
            # Silos that came back after the roster closed can join a new attempt.
            self._end(Stage.FAILED, f"{', '.join(sorted(coming))} did not finish in time")

    def _has_threshold(self, done: Collection[str], here: Set[str], late: bool) -> bool:
        coming = 0 if late else len(here & set(self.awaited()))
        if len(done) + coming < self._threshold:
            self._end(Stage.FAILED, f"too few silos were left to {self.stage}")
        return len(done) >= self._threshold

    def _certify(self, here: Set[str], late: bool) -> None:
        # Waiting for the rest spares them a snapshot.
        if here & set(self.awaited()) and not late:
            return
        payloads = Counter(outcome.payload for outcome in self._outcomes.values())
        for payload, signers in payloads.items():
            if signers >= self._threshold:
                self.certificate.outcome = payload
                for silo, outcome in self._outcomes.items():
                    if outcome.payload == payload:
                        self.certificate.signatures[silo] = outcome.signature
                self.stage = Stage.CERTIFIED
                return
        self.disagreed = len(payloads) > 1
        self._end(Stage.FAILED, "too few silos reported the same model")

    def _tell(self, stage: Stage, notices: dict[str, pb.AttemptNotice]) -> None:
        self.stage = stage
        for silo, notice in notices.items():
            self._notices.setdefault(silo, []).append(notice)

    def _end(self, stage: Stage, failure: str) -> None:
        self.stage = stage
        self.failure = failure
