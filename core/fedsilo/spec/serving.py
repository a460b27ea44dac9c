"""The settings files of the scheduler, the model container and the adapter."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedsilo.spec.base import Name, Typed
from fedsilo.spec.portal import OperatorAccess
from fedsilo.spec.settings import Address

Url = Annotated[str, Field(pattern=r"^https?://[^\s?#@]+$")]


class Listener(Typed):
    listen: Address
    token_file: Path
    """The token that the portal, the scheduler and the replicas share. Callers must show it."""

    metrics_port: int | None = Field(default=None, ge=1, le=65535)


class Endpoint(Typed):
    address: Address
    """host:port. Each address of the host is a replica, as with a headless Service."""

    weight: int = Field(default=1, ge=1, le=1000)
    """Each of those replicas' share of the requests."""


class Tool(Typed):
    replicas: list[Endpoint] = Field(min_length=1)


class SchedulerSettings(Listener):
    tools: dict[Name, Tool] = Field(min_length=1)
    in_flight: int = Field(default=16, ge=1)
    """Requests under way for each healthy replica of a tool. Others wait in the tool's queue."""

    queue_length: int = Field(default=128, ge=0)
    """Requests that may wait for each tool. More are refused."""

    queue_seconds: float = Field(default=30, gt=0)
    """How long one may wait."""

    memory_mib: int = Field(default=256, ge=65)
    """The most that all requests, waiting or under way, may hold. More are refused."""

    answer_seconds: float = Field(default=60, gt=0)
    """How long a replica may take before another is tried."""

    health_seconds: float = Field(default=2, gt=0)
    """The time between health checks, and between look-ups of the hosts."""


class ReplicaSettings(Listener):
    tool: Name
    key_file: Path
    """The secret from which the tool's key pair comes. Never give it to the scheduler."""


class ContainerSettings(ReplicaSettings):
    model: Path
    """A released model's folder, or a link to one. When it changes, the new model is served."""

    cache: Path
    """A folder for ONNX files. All of it can be made again."""

    operator: OperatorAccess | None = None
    """Fetch the versions of a ModelService from its operator, and point `model` at them."""

    poll_seconds: float = Field(default=1, gt=0)
    """The time between looks at the model's folder."""

    threads: int | None = Field(default=None, ge=1)
    """CPU threads. By default, one for each core."""

    batch: int = Field(default=4, ge=1, le=256)
    """The most images in one pass of the model. No request waits for a batch to fill."""


class Preprocessing(Typed):
    """With the meaning that timm gives these fields."""

    size: int = Field(default=224, ge=8, le=4096)
    """The side of the square that the model takes, in pixels."""

    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bicubic"
    """How the image is scaled."""

    crop_pct: float = Field(default=1, ge=0.1, le=1)
    """The share of the scaled image's side that the model sees."""

    crop_mode: Literal["center", "squash", "border"] = "center"
    """Whether an oblong image is cropped, squeezed or padded to a square."""

    mean: tuple[float, ...] = Field(default=(0.485, 0.456, 0.406), min_length=3, max_length=3)
    """Subtracted from red, green and blue, which run from 0 to 1."""

    std: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        default=(0.229, 0.224, 0.225), min_length=3, max_length=3
    )
    """What they are then divided by."""


class ThirdPartyModel(Typed):
    url: Url
    """A server that speaks the Open Inference Protocol over HTTP. It sees the images."""

    model: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    """The model's name on that server."""

    version: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    """By default, the one that the server chooses."""

    classes: list[str] = Field(min_length=2)
    """In the order of the model's outputs."""

    input: str = "images"
    """The name of the model's input: FP32, of shape [1, 3, size, size]."""

    output: str | None = None
    """The name of its output, with a number for each class. By default, the first."""

    output_kind: Literal["logits", "probabilities"]
    """What those numbers are."""

    preprocessing: Preprocessing = Preprocessing()
    """How an image becomes the model's input."""

    @model_validator(mode="after")
    def _distinct_classes(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes repeats a name.")
        return self


class AdapterSettings(ReplicaSettings, ThirdPartyModel):
    server_token_file: Path | None = None
    """A bearer token for the third party's server."""
