"""A silo's side of one attempt. It trusts nothing that the aggregator says."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from fedsilo.ckks import cipher
from fedsilo.ckks.ring import DEGREE, MODULUS, Residues
from fedsilo.digests import Tensors
from fedsilo.secure_sum import envelope, shamir
from fedsilo.secure_sum.attempt import Attempt, vote_on
from fedsilo.secure_sum.codec import Totals
from fedsilo.secure_sum.errors import BadShare, ProtocolViolation
from fedsilo.secure_sum.journal import Journal
from fedsilo.v1 import secure_sum_pb2 as pb

# The aggregator's notices, in the only order in which they may come.
_ORDER = ("roster", "proposal", "votes", "unlocks")
_LOST = "this silo lost its journal, and sits out the step that was open"


@dataclass(frozen=True)
class Unlocked:
    """The summed key is known: fetch the sum and call `decrypt`."""


# Carried out in order. A Journal must be on disk before the next action.
Action = Journal | pb.AttemptPosting | Unlocked


class Participant:
    """Keys and shares live in this object alone. After a violation it does nothing more."""

    def __init__(self, attempt: Attempt, signer: envelope.Signer, journal: Journal) -> None:
        self.attempt = attempt
        self._charter = attempt.charter
        self._signer = signer
        self._journal = journal.joining(attempt)
        # It still joins: shares sealed to its new key prove which step its peers are at.
        self.sits_out = journal.bars(attempt)
        self._sealing_key = envelope.SealingKey()
        self._heard: list[pb.AttemptNotice] = []
        self._refused = False
        self._roster: dict[str, bytes] = {}
        self._key: Residues | None = None
        self._has_encrypted = False
        self._upload_digest: bytes | None = None
        self.contributors: list[str] = []
        self._summed_share: Residues | None = None
        self._summed_key: Residues | None = None

    def start(self) -> list[Action]:
        key = self._signer.sign(
            self.attempt.id, pb.Signed.KIND_SEALING_KEY, self._sealing_key.public
        )
        postings = [pb.AttemptPosting(attempt=self.attempt.number, sealing_key=key)]
        if self.sits_out:
            postings.append(pb.AttemptPosting(attempt=self.attempt.number, abstention=_LOST))
        return [self._journal, *postings]

    def encrypt(self, values: Tensors) -> Residues:
        """Two messages under one key would give away their difference, so this works once."""
        assert not self._has_encrypted and not self.sits_out
        self._has_encrypted = True
        message = self.attempt.codec.encode(values, self._signer.name)
        self._key = cipher.new_key()
        return cipher.encrypt(message, self._key, self.attempt.seed)

    def uploaded(self, upload_digest: bytes) -> list[Action]:
        self._upload_digest = upload_digest
        return self._share_key()

    def receive(self, notice: pb.AttemptNotice) -> list[Action]:
        """Repeats are harmless, as a stream that reconnects starts the attempt's notices again."""
        if self._refused or notice in self._heard:
            return []
        try:
            return self._handle(notice)
        except ProtocolViolation:
            self._refused = True
            self._key = self._summed_share = self._summed_key = None
            raise

    def decrypt(self, words: Residues) -> Totals:
        """A sum of nothing is not read, so that no bad upload can keep the job from closing."""
        assert self._summed_key is not None
        if not self.attempt.holds_data:
            return Totals(self.attempt.codec, np.empty(0, np.int32), self.contributors)
        total = cipher.decrypt(words, self._summed_key, self.attempt.seed)
        return self.attempt.codec.decode(total, self.contributors)

    def report(self, outcome: pb.Outcome) -> pb.AttemptPosting:
        payload = outcome.SerializeToString(deterministic=True)
        signed = self._signer.sign(self._charter.digest, pb.Signed.KIND_OUTCOME, payload)
        return pb.AttemptPosting(attempt=self.attempt.number, outcome=signed)

    def _handle(self, notice: pb.AttemptNotice) -> list[Action]:
        kind = notice.WhichOneof("body")
        if kind in _ORDER[: len(self._heard)]:
            raise ProtocolViolation(f"the aggregator sent a second, different {kind}")
        if len(self._heard) == len(_ORDER) or kind != _ORDER[len(self._heard)]:
            raise ProtocolViolation("the aggregator sent a notice out of order")
        self._heard.append(notice)
        match kind:
            case "roster":
                return self._accept_roster(notice.roster)
            case "proposal":
                return self._vote(notice.proposal)
            case "votes":
                return self._unlock(notice.votes)
            case _:
                return self._join_key(notice.unlocks)

    def _accept_roster(self, roster: pb.SignedList) -> list[Action]:
        keys = self._charter.verify_quorum(
            roster.items, self.attempt.id, pb.Signed.KIND_SEALING_KEY
        )
        if keys.get(self._signer.name) != self._sealing_key.public:
            raise ProtocolViolation("the roster lacks this silo's sealing key")
        self._roster = keys
        return self._share_key()

    def _share_key(self) -> list[Action]:
        """Needs both the roster and a finished upload, which come in either order."""
        if not self._roster or self._upload_digest is None or self._key is None:
            return []
        numbers = {name: self._charter.numbers[name] for name in self._roster}
        shares = shamir.split(self._key, self._charter.quorum.threshold, numbers.values())
        self._key = None
        sealed = self._seal(pb.Signed.KIND_SHARE, {name: shares[numbers[name]] for name in numbers})
        contribution = pb.Contribution(shares=sealed, upload_digest=self._upload_digest)
        self._journal = self._journal.sharing(self.attempt)
        return [
            self._journal,
            pb.AttemptPosting(attempt=self.attempt.number, contribution=contribution),
        ]

    def _vote(self, proposal: pb.Proposal) -> list[Action]:
        contributors = list(proposal.contributors)
        shares = self._unseal(pb.Signed.KIND_SHARE, proposal.shares)
        if contributors != sorted(shares):
            raise ProtocolViolation("the contributors are not those whose shares came")
        if objection := self._charter.objection(contributors):
            raise ProtocolViolation(objection)
        if self.sits_out:
            self._refused = True
            refusal = pb.AttemptPosting(attempt=self.attempt.number, refusal=_LOST)
            return [self._journal.seeing(self.attempt.step), refusal]
        # Checked before the vote, and written down only before the unlock.
        self._journal = self._journal.unlocking(self.attempt, contributors)
        self.contributors = contributors
        self._summed_share = shamir.add(shares.values())
        vote = self._signer.sign(self.attempt.id, pb.Signed.KIND_VOTE, vote_on(contributors))
        return [pb.AttemptPosting(attempt=self.attempt.number, vote=vote)]

    def _unlock(self, votes: pb.SignedList) -> list[Action]:
        voted = self._charter.verify_quorum(votes.items, self.attempt.id, pb.Signed.KIND_VOTE)
        if set(voted.values()) != {vote_on(self.contributors)}:
            raise ProtocolViolation("other silos were shown other contributors")
        assert self._summed_share is not None
        sealed = self._seal(pb.Signed.KIND_UNLOCK, dict.fromkeys(self._roster, self._summed_share))
        unlocks = pb.SignedList(items=sealed)
        return [self._journal, pb.AttemptPosting(attempt=self.attempt.number, unlocks=unlocks)]

    def _join_key(self, unlocks: pb.SignedList) -> list[Action]:
        shares = self._unseal(pb.Signed.KIND_UNLOCK, unlocks.items)
        numbers = self._charter.numbers
        self._summed_key = shamir.combine({numbers[name]: shares[name] for name in shares})
        return [Unlocked()]

    def _seal(self, kind: pb.Signed.Kind, shares: Mapping[str, Residues]) -> list[pb.Signed]:
        messages = []
        for holder, share in shares.items():
            bound_to = envelope.binding(self.attempt.id, kind, self._signer.name, holder)
            sealed = envelope.seal(
                share.astype(cipher.WORD).tobytes(), self._roster[holder], bound_to
            )
            messages.append(self._signer.sign(self.attempt.id, kind, sealed, holder))
        return messages

    def _unseal(self, kind: pb.Signed.Kind, messages: Iterable[pb.Signed]) -> dict[str, Residues]:
        me = self._signer.name
        shares = {}
        for sender, sealed in self._charter.verify_quorum(
            messages, self.attempt.id, kind, me
        ).items():
            try:
                content = self._sealing_key.unseal(
                    sealed, envelope.binding(self.attempt.id, kind, sender, me)
                )
                shares[sender] = np.frombuffer(content, cipher.WORD).reshape(DEGREE)
                if shares[sender].max() >= MODULUS:
                    raise ValueError
            except ProtocolViolation, ValueError:
                raise BadShare(sender) from None
        return shares
