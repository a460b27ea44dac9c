"""The sides that this silo's patients had in the job whose model another job starts from.

A patient who trained that model must not come to score it, or a model that grows out of it.
"""

import csv
from collections.abc import Sequence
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
    for folder in JobFolder.all(state):
        charter = folder.read_charter()
        is_it = charter and (charter.job.name, charter.terms.dataset) == (job, dataset)
        if is_it and folder.manifest.exists():
            with folder.manifest.open(encoding="utf-8", newline="") as file:
                for row in csv.DictReader(file):
                    key, side = (
                        plain_id(clean(row["patient"])) or clean(row["path"]),
                        Split(row["split"]),
                    )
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
