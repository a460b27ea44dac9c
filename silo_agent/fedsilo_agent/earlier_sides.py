"""The sides that this silo's patients had in the job whose model another job starts from.

A patient who trained that model must not come to score it, or a model that grows out of it.
"""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fedsilo.data.patients import plain_id
from fedsilo.data.sample import OWN_GROUP, Sample, Split
from fedsilo.data.table import clean
from fedsilo_agent.folder import JobFolder

_MOST_SEEN_FIRST = (Split.TRAIN, Split.VALIDATION, Split.TEST)


def with_earlier_sides(
    samples: Sequence[Sample], state: Path, job: str, dataset: str
) -> tuple[list[Sample], list[Sample]]:
    """Those that get their earlier side, and the rest. A side that the data names comes first."""
    sides: dict[str, Split] = {}
    for folder in _ancestors(state, job, dataset):
        with folder.manifest.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                key = plain_id(clean(row["patient"])) or clean(row["path"])
                side = Split(row["split"])
                sides[key] = min(sides.get(key, side), side, key=_MOST_SEEN_FIRST.index)
    named = {sample.patient for sample in samples if sample.split}
    known, rest = [], []
    for sample in samples:
        key = sample.path if sample.patient.startswith(OWN_GROUP) else plain_id(sample.patient)
        if key in sides and sample.patient not in named:
            known.append(replace(sample, split=sides[key]))
        else:
            rest.append(sample)
    return known, rest


def _ancestors(state: Path, job: str, dataset: str) -> Iterator[JobFolder]:
    """The jobs of that name, those that they started from, and so on, if they used the data set."""
    charters = [(f, charter) for f in JobFolder.all(state) if (charter := f.read_charter())]
    names = [job]
    for name in names:
        for folder, charter in charters:
            if charter.job.name == name:
                if (earlier := charter.terms.model.start_from) and earlier not in names:
                    names.append(earlier)
                if charter.terms.dataset == dataset and folder.manifest.exists():
                    yield folder
