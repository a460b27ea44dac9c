"""Which images a round trains on, and how its loss makes up for unequal classes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedsilo.digests import digest
from fedsilo.learning.inputs import Group
from fedsilo.spec.recipe import Training

# The share of a class that is absent. Adam would magnify the gradient of any larger one.
_ABSENT = 1e-20


def seed_of(*parts: str | int) -> int:
    return int.from_bytes(digest(*parts)[:7], "little")


def draw_rates(class_counts: Sequence[int], training: Training) -> NDArray[np.float64]:
    """How often an epoch draws an image of each class. Over all images, the mean is 1."""
    counts = np.maximum(class_counts, 1)
    rates = counts ** -float(training.oversampling)
    return np.asarray(rates * counts.sum() / (rates * counts).sum())


def log_prior(
    counts: NDArray[np.int64], class_counts: Sequence[int], training: Training
) -> NDArray[np.float64]:
    """Added to the logits in training on images with these `counts`, it leaves a model for equally
    common classes (Menon and others, 2021).

    A class that only other silos have is left alone. One that nobody has is trained away.
    """
    drawn = counts * draw_rates(class_counts, training)
    shares = np.maximum(drawn / max(drawn.sum(), _ABSENT), _ABSENT)
    shares[(counts == 0) & (np.array(class_counts) == 0)] = 1
    return np.log(shares, dtype=np.float64)


def draw_batches(
    rates: NDArray[np.float64], training: Training, holder: str, round_number: int
) -> list[Group]:
    """`rates` has each image's. Over the rounds, each is drawn as evenly as whole numbers allow."""
    order = np.random.default_rng(seed_of(training.seed, holder, round_number))
    phases = np.random.default_rng(seed_of(training.seed, holder)).random(len(rates))
    passes = math.ceil(training.local_epochs)
    pace = rates * training.local_epochs / passes
    batches: list[Group] = []
    for number in range(round_number * passes, (round_number + 1) * passes):
        copies = np.floor(phases + (number + 1) * pace) - np.floor(phases + number * pace)
        drawn = np.repeat(np.arange(len(rates)), copies.astype(np.int64))
        # BatchNorm cannot train on one image, and a silo that added nothing would hide nothing.
        if len(rates) and len(drawn) < 2:
            drawn = np.append(drawn, order.integers(len(rates), size=2 - len(drawn)))
        cuts = range(training.batch_size, len(drawn) - 1, training.batch_size)
        batches += np.split(order.permutation(drawn), cuts) if len(drawn) else []
    return batches
