"""What a folder or a manifest claims, before any image has been opened."""

from dataclasses import dataclass, field

from fedsilo.data.problems import Findings
from fedsilo.data.sample import Split


@dataclass(slots=True)
class Entry:
    """A sample in the hospital's own words. Empty text means not given."""

    path: str
    label: str = ""
    patient: str = ""
    magnification: int | None = None
    split: Split | None = None
    site: str = ""
    row: int | None = None
    digest: str = ""

    @property
    def place(self) -> str:
        return self.path if self.row is None else f"row {self.row}: {self.path}"


@dataclass
class Listing:
    layout: str
    """How the data was read, in words, so that a person can see a wrong reading."""
    entries: list[Entry] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
