"""The images whose number is a silo's weight in a job."""

from collections.abc import Sequence

from fedsilo.data.sample import Sample, Split
from fedsilo.spec.terms import Terms


def counted_images(samples: Sequence[Sample], terms: Terms) -> list[Sample]:
    side = Split.TRAIN if terms.rounds else Split.TEST
    return [sample for sample in samples if sample.split is side and sample.label]


def counted_kind(terms: Terms) -> str:
    return "labelled training" if terms.rounds else "labelled test"
