"""Taking labels away from a simulation's training patients."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from fedsilo.data.sample import Sample, Split


def keep_labels(samples: Sequence[Sample], share: float, seed: int) -> list[Sample]:
    """Only this share of the training patients stays labelled. No label has a say in who."""
    patients = {s.patient for s in samples if s.split is Split.TRAIN and s.label}
    drawn = sorted(patients, key=lambda p: hashlib.sha256(f"labels/{seed}/{p}".encode()).digest())
    hidden = set(drawn[max(1, round(share * len(drawn))) :])
    return [
        replace(s, label=None) if s.split is Split.TRAIN and s.patient in hidden else s
        for s in samples
    ]
