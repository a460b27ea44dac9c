"""The few Kubernetes settings that resources expose, under their usual names."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from fedsilo.spec.base import Typed

QUANTITY_PATTERN = r"^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$"
Quantity = Annotated[str, Field(pattern=QUANTITY_PATTERN, max_length=32)]
LabelValue = Annotated[str, Field(max_length=63)]


class LabelRequirement(Typed):
    key: str = Field(max_length=317)
    """The label's name."""

    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label relates to the values."""

    values: list[LabelValue] = Field(default=[], max_length=128)
    """For In and NotIn."""

    def holds_for(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class LabelSelector(Typed):
    match_labels: dict[str, LabelValue] = Field(default={}, max_length=32)
    """Labels that must all be there, with these values."""

    match_expressions: list[LabelRequirement] = Field(default=[], max_length=32)
    """Requirements that must all hold."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.holds_for(labels) for requirement in self.match_expressions
        )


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


class Storage(Typed):
    size: Quantity = "10Gi"
    """Raising it later works only if the storage class can expand volumes."""

    storage_class_name: str | None = Field(default=None, max_length=253)
    """By default, the chart's storageClassName, or else the cluster's default. It has no effect
    once the volume exists."""


class Placement(Typed):
    resources: Resources = Resources()
    """CPU, memory and GPUs, as for any container."""

    node_selector: dict[str, str] = Field(default={})
    """Labels that the node must have."""

    tolerations: list[Toleration] = Field(default=[], max_length=32)
    """Taints that the pod tolerates."""

    runtime_class_name: str | None = Field(default=None, max_length=253)
    """For clusters where pods with a GPU need a runtime class, such as nvidia."""

    storage: Storage = Storage()
    """The volume on which the pod keeps its state."""
