"""The kinds of fault that a check reports."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    PATIENT_ON_TWO_SIDES = "patient-on-two-sides"
    IMAGE_ON_TWO_SIDES = "image-on-two-sides"
    MISSING_FILE = "missing-file"
    BROKEN_IMAGE = "broken-image"
    UNKNOWN_LABEL = "unknown-label"
    TWO_LABELS = "two-labels"
    DUPLICATE = "duplicate"
    JOINED_PATIENTS = "joined-patients"
    LESION_AT_TWO_SITES = "lesion-at-two-sites"
    NO_PATIENT_ID = "no-patient-id"
    DOUBTFUL_PATIENT_ID = "doubtful-patient-id"
    UNLABELLED = "unlabelled"
    ABSENT_CLASS = "absent-class"
    UNREAD_TABLE = "unread-table"


# Images lost to these faults are rarely a random part of the data, so only a few may be.
LOSSES = (Kind.MISSING_FILE, Kind.BROKEN_IMAGE, Kind.UNKNOWN_LABEL, Kind.TWO_LABELS)
LEAKS = (Kind.PATIENT_ON_TWO_SIDES, Kind.IMAGE_ON_TWO_SIDES)

_MESSAGES = {
    Kind.PATIENT_ON_TWO_SIDES: "Patients stand on two sides of the split, so scores would be too "
    "high. Move all of each one's images to one side.",
    Kind.IMAGE_ON_TWO_SIDES: "Test images are also in the training data, so scores would be too "
    "high. Remove them from one of the two.",
    Kind.MISSING_FILE: "Listed images cannot be found, and are left out.",
    Kind.BROKEN_IMAGE: "Files cannot be read as images, and are left out.",
    Kind.UNKNOWN_LABEL: "Images have a label that is not one of the classes, and are left out. "
    "Correct the label or map it to a class.",
    Kind.TWO_LABELS: "The same image has two labels. Every copy of it is left out.",
    Kind.DUPLICATE: "Images are exact copies of others. One of each is kept.",
    Kind.JOINED_PATIENTS: "Patient ids share an identical image or differ only in letter case, "
    "and count as one patient.",
    Kind.LESION_AT_TWO_SITES: "Lesions were photographed by two sources. Each goes whole to the "
    "one that has most of its images.",
    Kind.NO_PATIENT_ID: "Images have no patient id, so each counts as its own patient. One "
    "person's images may then be both trained and tested on, which makes scores too high. Give "
    "the ids in a manifest's patient column.",
    Kind.DOUBTFUL_PATIENT_ID: "Patient ids may be placeholders or damaged by a spreadsheet. They "
    "are taken as written.",
    Kind.UNLABELLED: "Images have no label. They are kept, and never scored.",
    Kind.ABSENT_CLASS: "Classes have no image here.",
    Kind.UNREAD_TABLE: "Tables in the folder were not read. If one is the manifest, give it as "
    "the path or name it manifest.csv.",
}


@dataclass(frozen=True, slots=True)
class Problem:
    """Every case of one kind of fault. The cases name files and patients: keep them local."""

    kind: Kind
    cases: tuple[str, ...]

    @property
    def count(self) -> int:
        return len(self.cases)

    @property
    def message(self) -> str:
        return _MESSAGES[self.kind]

    def __str__(self) -> str:
        return f"{self.kind} ({self.count:,}): {self.message}"

    def summary(self) -> dict[str, object]:
        return {
            "kind": self.kind.value,
            "count": self.count,
            "message": self.message,
            "cases": list(self.cases),
        }


class Findings:
    """Collects cases while a check runs."""

    def __init__(self) -> None:
        self._cases: defaultdict[Kind, list[str]] = defaultdict(list)

    def add(self, kind: Kind, *cases: str) -> None:
        self._cases[kind].extend(cases)

    def problems(self) -> list[Problem]:
        """The gravest kind comes first."""
        return [Problem(kind, tuple(cases)) for kind in Kind if (cases := self._cases.get(kind))]
