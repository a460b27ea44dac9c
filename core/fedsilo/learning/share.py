"""What a silo declares of its images when it enlists."""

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


def kinds_summed_apart(samples: Sequence[Sample], terms: Terms) -> frozenset[str]:
    """Which of labelled and unlabelled this silo has, if parts of the job's sums have only one."""
    held = {"labelled" if s.label else "unlabelled" for s in samples if s.split is Split.TRAIN}
    return frozenset(held if terms.uses_unlabelled and terms.rounds else ())
