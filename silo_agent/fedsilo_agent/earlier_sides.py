"""The sides that this silo's patients had in the job whose model another job starts from.

A patient who trained that model must not come to score it, or a model that grows out of it.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fedsilo.data.patients import plain_id
from fedsilo.data.sample import Sample, Split
from fedsilo.data.table import clean
from fedsilo.errors import ReportableError
from fedsilo.files import is_present
from fedsilo_agent.folder import JobFolder
from fedsilo_agent.ledger import Ledger

_MOST_SEEN_FIRST = (Split.TRAIN, Split.VALIDATION, Split.TEST)


def with_earlier_sides(
    samples: Sequence[Sample], state: Path, job: str, dataset: str
) -> tuple[list[Sample], list[Sample]]:
    """Those that get their earlier side, and the rest. A side that the data names comes first."""
    # By path as well as by id, as an id may have been added or corrected since.
    earlier: defaultdict[str, set[Split]] = defaultdict(set)
    for folder in _ancestors(state, job, dataset):
        with folder.manifest.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                for key in (plain_id(clean(row["patient"])), clean(row["path"])):
                    earlier[key].add(Split(row["split"]))
    sides: defaultdict[str, set[Split]] = defaultdict(set)
    for sample in samples:
        sides[sample.patient] |= earlier[plain_id(sample.patient)] | earlier[sample.path]
    named = {sample.patient for sample in samples if sample.split}
    known, rest = [], []
    for sample in samples:
        if (had := sides[sample.patient]) and sample.patient not in named:
            known.append(replace(sample, split=min(had, key=_MOST_SEEN_FIRST.index)))
        else:
            rest.append(sample)
    return known, rest


def _ancestors(state: Path, job: str, dataset: str) -> Iterator[JobFolder]:
    """The jobs of that name, those that they started from, and so on, if they used the data set."""
    charters, unreadable = [], set()
    for folder in JobFolder.all(state):
        try:
            if charter := folder.read_charter():
                charters.append((folder, charter))
        except ReportableError:
            unreadable.add(folder.path.name)
    names = [job]
    for name in names:
        for folder, charter in charters:
            if charter.job.name == name:
                if (earlier := charter.terms.model.start_from) and earlier not in names:
                    names.append(earlier)
                if charter.terms.dataset == dataset and is_present(folder.manifest):
                    yield folder
    # The ledger still knows their names, so only a job that matters here stops this one.
    for entry in Ledger(state).entries() if unreadable else []:
        if entry.uid in unreadable and entry.job in names:
            raise ReportableError(
                f"This silo cannot tell which patients trained the model of {entry.job}: "
                f"jobs/{entry.uid}/charter.pb is damaged, or comes from a newer fedsilo. "
                "Restore that one file, or delete its folder to split the patients anew."
            )
