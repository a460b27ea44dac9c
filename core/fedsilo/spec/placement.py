"""The few Kubernetes settings that resources expose, under their usual names."""

from typing import Annotated, Literal

from pydantic import Field

from fedsilo.spec.base import Typed

Quantity = Annotated[
    str, Field(pattern=r"^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$", max_length=32)
]


class LabelRequirement(Typed):
    key: str
    """The label's name."""

    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""

    values: list[str] = Field(default=[])
    """For In and NotIn."""


class LabelSelector(Typed):
    match_labels: dict[str, str] = Field(default={})
    """Labels that must all be there, with these values."""

    match_expressions: list[LabelRequirement] = Field(default=[], max_length=32)
    """Requirements that must all hold."""


class Resources(Typed):
    requests: dict[str, Quantity] = Field(default={})
    """What the scheduler reserves: cpu, memory."""

    limits: dict[str, Quantity] = Field(default={})
    """The most that the container gets: memory, nvidia.com/gpu."""


class Toleration(Typed):
    key: str | None = None
    """The taint's key. Empty, with the operator Exists, matches every taint."""

    operator: Literal["Equal", "Exists"] = "Equal"
    """Whether the taint's value must match."""

    value: str | None = None
    """The taint's value."""

    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect. Empty matches all."""

    toleration_seconds: int | None = None
    """How long the pod stays on a node with a NoExecute taint."""


class Placement(Typed):
    resources: Resources = Resources()
    """CPU, memory and GPUs, as for any container."""

    node_selector: dict[str, str] = Field(default={})
    """Labels that the node must have."""

    tolerations: list[Toleration] = Field(default=[], max_length=32)
    """Taints that the pod tolerates."""
