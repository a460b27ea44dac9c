"""The settings files of the aggregator and the agent."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationError

from fedsilo.data.source import DataSource
from fedsilo.spec.base import Name, Typed
from fedsilo.spec.hours import TrainingHours
from fedsilo.spec.privacy import PrivacyCap
from fedsilo.spec.recipe import Strategy
from fedsilo.spec.terms import Terms

Address = Annotated[str, Field(pattern=r"^(\[[0-9a-fA-F:]+\]|[A-Za-z0-9.-]+):[0-9]{1,5}$")]


def _whole(pattern: str, what: str) -> AfterValidator:
    def check(typed: str) -> str:
        if not re.fullmatch(pattern, tidy := typed.strip().lower()):
            raise ValueError(f"copy the whole {what} from `fedctl agent jobs`.")
        return tidy

    return AfterValidator(check)


def _absolute(path: Path) -> Path:
    # The agent and `fedctl agent` must find one journal, wherever each is started.
    if not path.expanduser().is_absolute():
        raise ValueError("write an absolute path.")
    return path.expanduser()


def _strategy(name: str) -> str:
    try:
        return Strategy(name=name).name
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None


StrategyName = Annotated[str, AfterValidator(_strategy)]
Digest = Annotated[str, _whole("[0-9a-f]{64}", "digest, 64 characters,")]
Fingerprint = Annotated[str, _whole("[0-9a-f]{4}(-[0-9a-f]{4}){7}", "fingerprint, 8 groups of 4,")]


class WeightsSource(Typed):
    folder: Path | None = None
    """Holds pretrained weights as <model name>.safetensors. Looked at first."""

    download: bool = True
    """Whether weights that are not in the folder may be fetched from timm's own repositories on
    huggingface.co."""


class AggregatorSettings(Typed):
    uid: Name
    name: Name
    terms: Terms
    offered_terms: str | None = None
    """The JSON that the hub offers. Silos sign those bytes, so no upgrade may alter them."""

    members: list[Name]
    state: Path
    credentials: Path
    listen: Address
    weights: WeightsSource = WeightsSource()
    data: DataSource | None = None
    """The coordinator's own labelled images."""

    absence_seconds: float = Field(default=20, gt=0)
    """How long a silo that has lost its connection is still waited for."""

    farewell_seconds: float = Field(default=120, gt=0)
    """The same at the end of a job, when to go on would cost the silo its copy of the model."""

    metrics_port: int | None = None


class Policy(Typed):
    """Approves every job that meets all of these."""

    datasets: list[Name] = Field(min_length=1)
    """The data sets that it covers."""

    peers: list[Fingerprint] = Field(min_length=1)
    """Fingerprints. Every other member of the job must be among them."""

    models: list[str] = Field(default=[])
    """The timm architectures allowed. Empty allows all."""

    strategies: list[StrategyName] = Field(default=["fedavg", "fedprox", "fedadam"])
    """Those allowed. The others sum more than a change to the model, or use unlabelled images.
    closedFormStart needs closed-form here too, and rounds of less than an epoch need fedsgd."""

    least_threshold: int = Field(default=3, ge=3)
    """The fewest silos that a sum may have."""

    release: Literal["final", "everyRound"] = "final"
    """The most that the coordinator may get."""

    least_patients: int = Field(default=0, ge=0)
    """The fewest training patients that this silo must have, so that none stands out."""

    allow_supplied_start: bool = False
    """Also approve jobs whose starting model comes from the coordinator, who could craft it."""

    allow_supplied_images: bool = False
    """Also approve jobs that send the coordinator's labelled images here to be trained on."""

    allow_scoring_only: bool = False
    """Also approve jobs that train nothing, and score the coordinator's model on patients here."""


class Approval(Typed):
    digests: list[Digest] = Field(default=[])
    """Jobs approved in advance, by the digest that `fedctl agent jobs` shows."""

    policy: Policy | None = None
    """A standing approval."""

    every_job: bool = False
    """Approve whatever the coordinator offers. Only for silos that are the coordinator's own."""


class Dataset(DataSource):
    exclude: Path | None = Field(
        default=None, description="A file of patient ids, one to a line, whose images are not used."
    )


class AgentSettings(Typed):
    state: Annotated[Path, AfterValidator(_absolute)]
    """A private, lasting folder for the silo's keys, journals, audit log and checkpoints."""

    invitation: Path | None = None
    """A file that holds the coordinator's invitation. Not needed once the silo is enrolled."""

    hub: Address | None = None
    """The hub's host:port, if not the one in the invitation."""

    datasets: dict[Name, Dataset]
    """The data that this silo offers, by the name that jobs use."""

    approval: Approval = Approval()
    """Which jobs run without `fedctl agent approve`."""

    privacy: PrivacyCap | None = None
    """Take part only in jobs with differential privacy, up to this cap, whoever approves them."""

    training_hours: TrainingHours | None = None
    """When the silo may train. By default, always."""

    weights: WeightsSource = WeightsSource()
    """Where pretrained weights come from."""

    cache: Path | None = None
    """Where images' features are kept. By default, inside the state folder."""

    threads: int | None = Field(default=None, ge=1)
    """CPU threads for training. By default, one for each core."""

    ranks: int = Field(default=1, ge=1, le=64)
    """Train on so many of this machine's GPUs, with a process for each, under torchrun."""

    keep_model: bool = True
    """Keep each job's final model, and a report on this silo's patients, in the state folder."""

    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    """Serve Prometheus metrics on this port. By default the agent listens on no port at all."""
