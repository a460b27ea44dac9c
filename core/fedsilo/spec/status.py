"""What the operator and the hub write into the status of jobs and silos."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import ConfigDict, Field

from fedsilo.spec.base import Typed
from fedsilo.spec.progress import Phase, Progress

_PASSING = (
    *("", "Starting", "Connecting", "SupplyingModel", "Ending"),
    *("SilosNotEnrolled", "WaitingForSilos", "WaitingForJob"),
)


def now() -> datetime:
    """In whole seconds, as Kubernetes writes times."""
    return datetime.now(UTC).replace(microsecond=0)


class Condition(Typed):
    type: str
    """The question that it answers."""

    status: Literal["True", "False"]
    """The answer."""

    reason: str
    """Why, in one word."""

    message: str = ""
    """Why, for people."""

    last_transition_time: datetime
    """When the answer last changed."""


class Status(Typed):
    # In an upgrade the resource's schema may be newer than the program that reads it.
    model_config = ConfigDict(extra="ignore")

    reason: str = ""
    """Why the phase is what it is, in one word."""

    observed_generation: int = 0
    """The metadata.generation that this status describes."""

    conditions: list[Condition] = Field(default=[])
    """For `kubectl wait`."""

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class JobStatus(Status, Progress):
    """How the job is getting on."""

    model_config = Status.model_config

    phase: Phase = Phase.PENDING
    """Succeeded, EndedEarly and Failed are final."""

    message: str = "The operator has not seen this job yet."
    """What is happening, or who is being waited for."""

    rounds: int = 0
    """Rounds in all."""

    members: list[str] | None = None
    """The silos that take part, fixed when the job started."""

    terms: str | None = None
    """The JSON that hospitals are offered, fixed when the job started."""

    aggregator: str | None = None
    """The aggregator's host:port, while the job is on offer."""

    start_job_uid: str | None = None
    """Of the job that startFrom names, once it has been seen. Only its model then counts."""

    start_model: str | None = None
    """The stored model that startFrom meant when the job started."""

    model: str | None = None
    """The job's model in the store, as JOB/VERSION."""

    start_time: datetime | None = None
    """When the members were fixed."""

    completion_time: datetime | None = None
    """When the job ended."""

    @property
    def is_held_up(self) -> bool:
        """Whether the job stands still for a reason that the coordinator can remove."""
        return self.phase in (Phase.PENDING, Phase.WAITING) and self.reason not in _PASSING


class SiloPhase(StrEnum):
    PENDING = "Pending"
    INVITED = "Invited"
    CONNECTED = "Connected"
    OFFLINE = "Offline"
    EXPIRED = "Expired"
    REVOKED = "Revoked"


class IssuedInvitation(Typed):
    id: str
    """What it was issued for: spec.invitation.id, or a managed silo's volume."""

    serial: str
    """Of its certificate."""

    expires: datetime
    """Unless it is used by then."""

    used_by: str | None = None
    """A digest of the keys that it enrolled."""


class SigningRequest(Typed):
    content: str
    """The silo's request, in base64."""

    caller: str
    """The serial number of the invitation or certificate that it came with."""


class SiloCertificate(Typed):
    pem: str
    """The certificate itself, which is public."""

    serial: str
    """In hexadecimal."""

    key_id: str
    """A digest of the keys that it is for."""

    expires: datetime
    """The agent renews it half-way there."""


class SiloStatus(Status):
    """Whether the silo is enrolled and connected."""

    phase: SiloPhase = SiloPhase.PENDING
    """Connected and Offline silos can be members of new jobs."""

    message: str = "The operator has not seen this silo yet."
    """What is happening, or who must act."""

    connected: bool = False
    """Whether the agent has a stream open to the hub."""

    fingerprint: str | None = None
    """Of the silo's lasting signing key. Hospitals compare it by another channel."""

    invitation: IssuedInvitation | None = None
    """The latest invitation."""

    request: SigningRequest | None = None
    """Passed on by the hub, for the operator to sign."""

    certificate: SiloCertificate | None = None
    """The latest certificate."""

    previous_serial: str | None = None
    """Of the certificate before it."""

    certificate_used: bool = False
    """Whether the silo has shown the latest certificate. Until then the previous one is good."""

    @property
    def is_enrolled(self) -> bool:
        return self.certificate is not None and self.certificate.expires > now()

    @property
    def is_enrolling(self) -> bool:
        """Whether the open request came with the invitation, and so is no renewal."""
        request, invitation = self.request, self.invitation
        return bool(request and invitation and request.caller == invitation.serial)
