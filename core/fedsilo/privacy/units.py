"""The patients, or images, that the noise hides. Nothing about one may depend on another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fedsilo.data.patients import plain_id
from fedsilo.data.sample import OWN_GROUP, Sample, Split
from fedsilo.digests import digest
from fedsilo.errors import ReportableError
from fedsilo.spec.privacy import Unit
from fedsilo.spec.terms import Evaluation


def units_of(samples: Sequence[Sample], unit: Unit) -> list[NDArray[np.int64]]:
    """Each unit's positions among the samples."""
    require_ids(samples, unit)
    positions = defaultdict(list)
    for position, sample in enumerate(samples):
        positions[plain_id(sample.patient) if unit == "patient" else position].append(position)
    return [np.array(each, np.int64) for each in positions.values()]


def require_ids(samples: Sequence[Sample], unit: Unit) -> None:
    if unit == "patient" and any(s.label and s.patient.startswith(OWN_GROUP) for s in samples):
        raise ReportableError(
            "Privacy for each patient needs a patient id for every labelled image. Add the ids "
            "at the hospital, where `fedctl data check` lists them, or set privacy.unit to image."
        )


def split_independently(samples: Sequence[Sample], evaluation: Evaluation) -> list[Sample]:
    """A patient's side depends on their id alone. Sides that the data names are kept.

    The job's seed has no say, or jobs could take turns to hold out, and so expose, everyone.
    """
    named = {sample.patient: sample.split for sample in samples if sample.split}
    sides = set(named.values())
    test = evaluation.test_share * (Split.TEST not in sides)
    held_out = test + evaluation.validation_share * (Split.VALIDATION not in sides)

    def side(patient: str) -> Split:
        lot = int.from_bytes(digest("private split", plain_id(patient))[:6]) / 2**48
        return Split.TEST if lot < test else Split.VALIDATION if lot < held_out else Split.TRAIN

    return [replace(s, split=named.get(s.patient) or side(s.patient)) for s in samples]
