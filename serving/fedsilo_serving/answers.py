"""What a user asks of a tool, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fedsilo.errors import FedsiloError

MAX_IMAGES = 32
MAX_CASE_BYTES = 64 * 2**20

Fraction = Annotated[float, Field(ge=0, le=1)]


class Message(BaseModel):
    """Unknown fields are dropped, so that old and new programs can talk during an upgrade."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        use_attribute_docstrings=True,
    )


class ServedModel(Message):
    version: str
    """JOB/VERSION for a model from the store, and the start of the digest for a folder."""

    digest: str | None = None
    """SHA-256 over the weights and config.json. A third party's model has none."""

    architecture: str
    classes: list[str]
    details: dict[str, Any] = Field(default={})
    """The `fedsilo` object of its config.json."""


class HeatMap(Message):
    """Where the model found evidence for the image's label."""

    rows: list[list[Fraction]]
    """A coarse grid, top row first. 1 is the most evidence in this image."""

    box: tuple[float, float, float, float]
    """What the grid covers: left, top, right and bottom, as fractions of the upright image."""


class Finding(Message):
    label: str
    """With a decision threshold, this need not be the most probable class."""

    probabilities: dict[str, Fraction]


class ImageFinding(Finding):
    heat_map: HeatMap | None = None


class Answer(Message):
    model: ServedModel
    case: Finding
    """From the mean of the images' probabilities."""

    images: list[ImageFinding]
    """In the order asked."""


class Reason(StrEnum):
    BAD_IMAGE = "badImage"
    TOO_LARGE = "tooLarge"
    ALTERED = "altered"
    NOT_ALLOWED = "notAllowed"
    NO_SUCH_TOOL = "noSuchTool"
    OTHER_VERSION = "otherVersion"
    BUSY = "busy"
    UNAVAILABLE = "unavailable"
    FAILED = "failed"


_WORDS = {
    Reason.BAD_IMAGE: "Send at least one image.",
    Reason.TOO_LARGE: f"A case may have {MAX_IMAGES} images and {MAX_CASE_BYTES >> 20} MiB in all. "
    "Send fewer or smaller images.",
    Reason.ALTERED: "The request or its answer was changed on the way, or the public key is not "
    "this tool's. Tell the service's administrator.",
    Reason.NOT_ALLOWED: "The service's parts do not share one token. Tell its administrator.",
    Reason.NO_SUCH_TOOL: "The service has no such tool.",
    Reason.OTHER_VERSION: "That version of the model is not being served now.",
    Reason.BUSY: "The service is busy. Please try again in a moment.",
    Reason.UNAVAILABLE: "The model is not available now. Please try again in a minute.",
    Reason.FAILED: "The model failed on this request. Tell the service's administrator.",
}


class Refused(FedsiloError):
    """A request got no answer. The message is fit for the user, and names no file."""

    def __init__(self, reason: Reason, message: str = "", image: int | None = None) -> None:
        super().__init__(message or _WORDS[reason])
        self.reason = reason
        self.image = image
        """Which image was bad, counting from 0."""


@dataclass(frozen=True)
class Question:
    """With no images, it asks only which model is served."""

    images: Sequence[bytes] = ()
    heat_maps: bool = False
    version: str | None = None
    """Refuse unless this version answers."""

    def __post_init__(self) -> None:
        if len(self.images) > MAX_IMAGES or sum(map(len, self.images)) > MAX_CASE_BYTES:
            raise Refused(Reason.TOO_LARGE)
