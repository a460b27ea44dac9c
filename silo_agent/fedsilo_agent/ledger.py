"""What each job has cost the patients of a data set. It outlasts the jobs and their folders."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedsilo.audit import AuditLog
from fedsilo.data.sample import Sample
from fedsilo.errors import ReportableError
from fedsilo.files import is_present, write_file
from fedsilo.privacy.accounting import Budget, NoisySums, Purpose, epsilon_of
from fedsilo.spec.base import Typed
from fedsilo.spec.privacy import Privacy, Unit
from fedsilo_agent.folder import JobFolder

_EVENT = "entered-in-ledger"

# Eight bytes of each image's digest, by which a data set is known under any name and path.
Marks = NDArray[np.uint64]


class DamagedLedger(ReportableError):
    def __init__(self, charter: str) -> None:
        super().__init__(
            f"The entry {charter[:16]} of this silo's privacy ledger is missing or damaged, or "
            "comes from a newer fedsilo. Restore the ledger folder from a backup."
        )


class Entry(Typed):
    format_version: Literal[1] = 1
    charter: str
    uid: str
    job: str
    joined: datetime
    dataset: str
    path: str
    """Of the data set, with links resolved."""

    privacy: Privacy | None = None
    planned: Budget
    spent: dict[Purpose, int] = Field(default={})

    def hides(self, unit: Unit) -> bool:
        return self.privacy is not None and self.privacy.unit in (unit, "patient")

    def sums(self, *, is_open: bool) -> list[NoisySums]:
        """An open job holds all that it plans, so that two cannot count on the same budget."""
        return [
            sums.times(max(self.spent.get(purpose, 0), sums.count * is_open))
            for purpose, sums in self.planned.items()
        ]


def total_epsilon(jobs: Iterable[tuple[Entry, bool]], unit: Unit, delta: float) -> float:
    """Of those jobs that hide such a unit. Each comes with whether it is open."""
    sums = []
    for entry, is_open in jobs:
        if entry.privacy and entry.hides(unit):
            # Without one image, a patient's clipped gradient may point the opposite way.
            reach = 1 if entry.privacy.unit == unit else 2
            for each in entry.sums(is_open=is_open):
                sums.append(each.model_copy(update={"noise": each.noise / reach}))
    return epsilon_of(sums, delta)


def marks_of(samples: Iterable[Sample]) -> Marks:
    return np.unique(np.array([int(sample.digest[:16], 16) for sample in samples], np.uint64))


class Ledger:
    """Two files for each job. Only the agent's training thread writes, so jobs take turns."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._folder = state / "ledger"
        self._audit = AuditLog(state)

    def entries(self) -> list[Entry]:
        """Oldest first."""
        return sorted(map(self._entry, self._charters()), key=lambda entry: entry.joined)

    def find(self, charter: str) -> Entry | None:
        return self._entry(charter) if charter in self._charters() else None

    def on_same_data(self, dataset: str, path: str, marks: Marks) -> list[Entry]:
        """The jobs that had this name or path, or that share an image with those or with these."""
        entries = self.entries()
        named = [entry for entry in entries if dataset == entry.dataset or path == entry.path]
        marks = np.unique(np.concatenate([marks, *map(self.marks, named)]))
        known = {entry.charter for entry in named}
        return [e for e in entries if e.charter in known or np.isin(self.marks(e), marks).any()]

    def marks(self, entry: Entry) -> Marks:
        return np.frombuffer(self._read(entry.charter, "images"), "<u8")

    def is_open(self, entry: Entry) -> bool:
        folder = JobFolder(self._state, entry.uid)
        return is_present(folder.path) and not folder.has_ended

    def enter(self, entry: Entry, marks: Marks) -> None:
        self._write(entry.charter, "images", marks.astype("<u8").tobytes())
        self.update(entry)
        if entry.charter not in self._audited():
            self._audit.record(_EVENT, job=entry.job, charter=entry.charter, dataset=entry.dataset)

    def update(self, entry: Entry) -> None:
        """On disk when this returns."""
        self._write(entry.charter, "entry", entry.model_dump_json().encode())

    def _charters(self) -> set[str]:
        """The audit log knows of entries that have gone missing."""
        return {path.stem for path in self._folder.glob("*.entry")} | {*self._audited()}

    def _audited(self) -> Iterator[str]:
        with suppress(FileNotFoundError), self._audit.path.open("rb") as log:
            for line in log:
                if f'"event": "{_EVENT}"'.encode() in line:
                    with suppress(ValueError, KeyError):
                        yield json.loads(line)["charter"]

    def _entry(self, charter: str) -> Entry:
        try:
            return Entry.model_validate_json(self._read(charter, "entry"))
        except ValueError:
            raise DamagedLedger(charter) from None

    def _read(self, charter: str, kind: str) -> bytes:
        with suppress(FileNotFoundError):
            check, _, content = (self._folder / f"{charter}.{kind}").read_bytes().partition(b"\n")
            if check == _check(content):
                return content
        raise DamagedLedger(charter)

    def _write(self, charter: str, kind: str, content: bytes) -> None:
        write_file(self._folder / f"{charter}.{kind}", _check(content) + b"\n" + content)


def _check(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
