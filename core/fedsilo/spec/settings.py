"""The settings files of the aggregator and the agent."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from fedsilo.data.source import DataSource
from fedsilo.spec.base import Name, Typed
from fedsilo.spec.terms import Terms

Address = Annotated[str, Field(pattern=r"^(\[[0-9a-fA-F:]+\]|[A-Za-z0-9.-]+):[0-9]{1,5}$")]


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
    members: list[Name]
    state: Path
    credentials: Path
    listen: Address
    weights: WeightsSource = WeightsSource()
    absence_seconds: float = Field(default=20, gt=0)
    """How long a silo that has lost its connection is still waited for."""


class Approval(Typed):
    digests: list[str] = Field(default=[])
    """Jobs approved in advance, by the digest that `fedctl agent jobs` shows."""

    every_job: bool = False
    """Approve whatever the coordinator offers. Only for silos that are the coordinator's own."""


class AgentSettings(Typed):
    hub: Address
    """The hub's host:port."""

    state: Path
    """A private, lasting folder for the silo's keys, journals and checkpoints."""

    credentials: Path
    """A folder with ca.crt, tls.crt and tls.key."""

    datasets: dict[Name, DataSource]
    """The data that this silo offers, by the name that jobs use."""

    approval: Approval = Approval()
    """Which jobs run without `fedctl agent approve`."""

    weights: WeightsSource = WeightsSource()
    """Where pretrained weights come from."""

    cache: Path | None = None
    """Where images' features are kept. By default, inside the state folder."""

    threads: int | None = Field(default=None, ge=1)
    """CPU threads for training. By default, one for each core."""

    keep_model: bool = True
    """Keep a copy of each job's final model in the state folder."""
