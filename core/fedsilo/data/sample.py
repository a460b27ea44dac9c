"""One image and what is known about it."""

from dataclasses import dataclass
from enum import StrEnum

# Stands before a digest to name the group of an image that has no patient id.
OWN_GROUP = "image:"


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


@dataclass(frozen=True, slots=True)
class Sample:
    path: str
    """Absolute."""
    label: str | None
    """Spelt as the job spells the class. None is unlabelled."""
    patient: str
    """The group that must not be split. An image with no patient id is its own group."""
    magnification: int | None = None
    split: Split | None = None
    site: str | None = None
    digest: str = ""
    """SHA-256 of the file's bytes."""
