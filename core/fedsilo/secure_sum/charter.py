"""What a hospital approves: the terms, the members with their keys and weights, the threshold."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from google.protobuf.message import DecodeError, Message

from fedsilo.digests import digest
from fedsilo.identity.fingerprint import fingerprint
from fedsilo.secure_sum import envelope
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.spec.base import SpecError, is_name
from fedsilo.spec.quorum import FEWEST_PRIVATE, Quorum
from fedsilo.spec.stored_terms import dump_terms, load_terms
from fedsilo.spec.terms import Terms
from fedsilo.v1 import secure_sum_pb2 as pb

# A sum that is nearly all one silo's update would give that update away.
MOST_WEIGHT_PERCENT = 90
MOST_IMAGES = 10**9


def decode[M: Message](kind: type[M], payload: bytes) -> M:
    try:
        return kind.FromString(payload)
    except DecodeError:
        raise ProtocolViolation(f"a malformed {kind.__name__}") from None


def offer(uid: str, name: str, terms: Terms | str) -> pb.Job:
    """Terms that are JSON already are offered byte for byte."""
    text = terms if isinstance(terms, str) else dump_terms(terms)
    return pb.Job(uid=uid, name=name, terms=text.encode())


def job_digest(job: pb.Job) -> bytes:
    return digest("job", job.uid, job.name, job.terms)


def read_terms(job: pb.Job) -> Terms:
    if not (is_name(job.uid) and is_name(job.name)):
        raise ProtocolViolation("the job's name or id is malformed")
    try:
        return load_terms(json.loads(job.terms), "the job")
    except SpecError as error:
        hint = "If the coordinator runs a newer fedsilo, this hospital must upgrade."
        raise SpecError(f"{' '.join(str(error).split())} {hint}") from None
    except ValueError, RecursionError:
        raise ProtocolViolation("the job's terms are not JSON") from None


def enlist(
    job: pb.Job,
    signer: envelope.Signer,
    weight: int,
    journal: str = "",
    kinds: Collection[str] = (),
) -> pb.Signed:
    claim = pb.Enlistment(
        signing_key=signer.public_key,
        weight=weight,
        journal=journal,
        adds_labelled="labelled" in kinds,
        adds_unlabelled="unlabelled" in kinds,
    )
    return signer.sign(job_digest(job), pb.Signed.KIND_ENLISTMENT, claim.SerializeToString())


@dataclass(frozen=True)
class Member:
    name: str
    signing_key: bytes
    weight: int
    journal: str
    kinds: tuple[str, ...]
    """The kinds of image that it has, of those that the job sums apart."""

    @classmethod
    def enlisted(cls, job: pb.Job, enlistment: pb.Signed) -> Member:
        if not is_name(enlistment.sender):
            raise ProtocolViolation("a member's name is malformed")
        claim = decode(pb.Enlistment, enlistment.payload)
        envelope.verify(enlistment, claim.signing_key, job_digest(job), pb.Signed.KIND_ENLISTMENT)
        if not 1 <= claim.weight <= MOST_IMAGES:
            raise ProtocolViolation(f"{enlistment.sender} claims {claim.weight} training images")
        kinds = ("labelled",) * claim.adds_labelled + ("unlabelled",) * claim.adds_unlabelled
        return cls(enlistment.sender, claim.signing_key, claim.weight, claim.journal, kinds)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.signing_key)


class Charter:
    def __init__(self, message: pb.Charter) -> None:
        self.message = message
        self.job = message.job
        self.terms = read_terms(message.job)
        self.quorum = Quorum.of(len(message.enlistments), self.terms.secure_sum)
        members = [Member.enlisted(self.job, enlistment) for enlistment in message.enlistments]
        self.members = {member.name: member for member in members}
        if [member.name for member in members] != sorted(self.members):
            raise ProtocolViolation("the members are repeated or out of order")
        if len({member.signing_key for member in members}) < len(members):
            raise ProtocolViolation("two members have the same signing key")
        own = self.terms.coordinator_set
        if bool(message.lent_digest) != bool(own and own.shareable):
            raise ProtocolViolation("the coordinator's images are not shared as the terms say")
        # Each member's Shamir point.
        self.numbers = {name: number for number, name in enumerate(self.members, 1)}
        self.digest = digest(
            "charter",
            job_digest(self.job),
            message.start_digest,
            self.quorum.threshold,
            *(digest(m.name, m.signing_key, m.weight, m.journal, *m.kinds) for m in members),
            *([message.lent_digest] if message.lent_digest else []),
        )

    def fingerprints(self) -> dict[str, str]:
        return {name: member.fingerprint for name, member in self.members.items()}

    def weight(self, names: Iterable[str]) -> int:
        return sum(self.members[name].weight for name in names)

    def objection(self, contributors: Collection[str]) -> str | None:
        """Why a sum over these members must stay closed, if it must."""
        if len(contributors) < self.quorum.threshold:
            return f"{len(contributors)} contributors are fewer than {self.quorum.threshold}"
        heaviest = max(contributors, key=lambda name: self.members[name].weight)
        most = MOST_WEIGHT_PERCENT * self.weight(contributors)
        if self.quorum.hides_updates and 100 * self.members[heaviest].weight > most:
            return (
                f"{heaviest} has over {MOST_WEIGHT_PERCENT}% of the contributors' images, "
                "so the sum would not hide its update"
            )
        thin = self.thinly_held(contributors)
        if thin and not self.terms.secure_sum.allow_few_silos:
            return (
                f"fewer than {FEWEST_PRIVATE} contributors have {thin[0]} images, so a sum over "
                "those would not hide them (secureSum.allowFewSilos accepts that)"
            )
        return None

    def thinly_held(self, contributors: Iterable[str]) -> list[str]:
        """The kinds of image whose sum would rest on too few of these members."""
        holders = Counter(kind for name in contributors for kind in self.members[name].kinds)
        return sorted(kind for kind, silos in holders.items() if silos < FEWEST_PRIVATE)

    def verify(
        self, message: pb.Signed, context: bytes, kind: pb.Signed.Kind, receiver: str = ""
    ) -> None:
        if message.sender not in self.members:
            raise ProtocolViolation(f"a {envelope.describe(kind)} comes from no member of the job")
        envelope.verify(message, self.members[message.sender].signing_key, context, kind, receiver)

    def verify_quorum(
        self,
        messages: Iterable[pb.Signed],
        context: bytes,
        kind: pb.Signed.Kind,
        receiver: str = "",
    ) -> dict[str, bytes]:
        """The payloads by sender, if at least a threshold of distinct members signed."""
        payloads: dict[str, bytes] = {}
        for message in messages:
            self.verify(message, context, kind, receiver)
            if message.sender in payloads:
                raise ProtocolViolation(
                    f"the {envelope.describe(kind)} of {message.sender} repeats"
                )
            payloads[message.sender] = message.payload
        if len(payloads) < self.quorum.threshold:
            raise ProtocolViolation(
                f"{len(payloads)} {envelope.describe(kind)}s are fewer than {self.quorum.threshold}"
            )
        return payloads

    def certified(self, certificate: pb.Certificate) -> pb.Outcome:
        """The outcome, if a threshold of members signed it."""
        kind = pb.Signed.KIND_OUTCOME
        signatures = (
            pb.Signed(kind=kind, sender=sender, payload=certificate.outcome, signature=signature)
            for sender, signature in certificate.signatures.items()
        )
        self.verify_quorum(signatures, self.digest, kind)
        return decode(pb.Outcome, certificate.outcome)
