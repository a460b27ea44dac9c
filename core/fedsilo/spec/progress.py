"""How a job is getting on, as its aggregator tells the coordinator."""

from enum import StrEnum

from pydantic import Field

from fedsilo.spec.base import Typed


class Phase(StrEnum):
    PENDING = "Pending"
    ENLISTING = "Enlisting"
    APPROVING = "Approving"
    RUNNING = "Running"
    WAITING = "Waiting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    ENDED_EARLY = "EndedEarly"
    FAILED = "Failed"

    @property
    def is_final(self) -> bool:
        return self in (Phase.SUCCEEDED, Phase.ENDED_EARLY, Phase.FAILED)


class SiloState(StrEnum):
    OFFLINE = "Offline"
    PREPARING = "Preparing"
    AWAITING_APPROVAL = "AwaitingApproval"
    QUEUED = "Queued"
    READY = "Ready"
    WORKING = "Working"
    CATCHING_UP = "CatchingUp"
    SITTING_OUT = "SittingOut"
    BLOCKED = "Blocked"
    REJECTED = "Rejected"
    DONE = "Done"


class SiloProgress(Typed):
    name: str
    """The silo's."""

    state: SiloState
    """What it is doing in this job."""

    message: str = ""
    """The silo's own words, which hold no path and no patient id."""

    fingerprint: str | None = None
    """Of the signing key that it enlisted with."""

    images: int | None = None
    """Training images, which are the silo's weight."""


class QuorumFigures(Typed):
    members: int
    """Silos in the job."""

    threshold: int
    """How many of them each sum needs."""

    drop_outs: int
    """How many silos may vanish at any step."""

    colluders: int
    """How many silos may side with the coordinator while an update stays private."""


class Progress(Typed):
    phase: Phase
    message: str
    """What is happening, or who is being waited for."""

    round: int = 0
    """Rounds finished."""

    rounds: int
    seconds_left: int | None = None
    """Estimated from the last rounds."""

    charter: str | None = None
    """The digest that hospitals approve."""

    quorum: QuorumFigures | None = None
    """The threshold, and what it protects against."""

    train_loss: float | None = None
    """In the last round."""

    validation: dict[str, float] = Field(default={})
    """Pooled scores of the last round's model."""

    test: dict[str, float] = Field(default={})
    """Pooled scores of the final model."""

    needs_start: bool = False
    """The aggregator is waiting to be handed the model that startFrom names."""

    silos: list[SiloProgress] = Field(default=[])
    """Each member's part."""
