"""The images whose number is a silo's weight in a job."""

from collections.abc import Sequence

from fedsilo.data.sample import Sample, Split
from fedsilo.spec.terms import Terms


def counted_images(samples: Sequence[Sample], terms: Terms) -> list[Sample]:
    if not terms.rounds:
        return [sample for sample in samples if sample.split is Split.TEST and sample.label]
    return [s for s in samples if s.split is Split.TRAIN and (s.label or terms.uses_unlabelled)]


def counted_kind(terms: Terms) -> str:
    if not terms.rounds:
        return "labelled test"
    return "training" if terms.uses_unlabelled else "labelled training"
