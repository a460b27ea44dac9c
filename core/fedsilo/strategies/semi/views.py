"""A step's labelled batch, and weak and strong views of its unlabelled one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from fedsilo.data.sample import Split
from fedsilo.learning.augmentation import augment
from fedsilo.learning.inputs import Group
from fedsilo.learning.learner import Learner
from fedsilo.learning.sampling import draw_batches, seed_of
from fedsilo.learning.turn import Turn
from fedsilo.strategies.semi.rand_augment import rand_augment

_CUT_SIDE = 0.35


@dataclass(frozen=True)
class Views:
    """As the model takes them. A silo may lack either kind of image."""

    labelled: Tensor | None
    labels: Tensor | None
    weak: Tensor | None
    strong: Sequence[Tensor]


def cut_out(images: Tensor) -> Tensor:
    """Greys out a random square of each image."""
    count, side = len(images), images.shape[-1]
    cut = int(side * _CUT_SIDE)
    corners = torch.randint(side - cut + 1, (2, count, 1), device=images.device)
    offsets = torch.arange(side, device=images.device) - corners
    rows, columns = (offsets >= 0) & (offsets < cut)
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0.5)


def views_of_round(
    learner: Learner, turn: Turn, groups: Sequence[Group]
) -> tuple[int, Iterator[Views]]:
    """How many steps there are, and their views. `groups` are of the unlabelled images."""
    terms, normalise = learner.terms, learner.loader.normalise
    training = terms.training
    # The silo's part of the coordinator's set is among its own samples already.
    pool = list(dict.fromkeys([*learner.samples[Split.TRAIN], *learner.lent]))
    labels = torch.from_numpy(learner.labels_of(pool)).to(learner.network.device)
    if not groups:
        drawn = draw_batches(np.ones(len(pool)), training, learner.name, turn.round)
    else:
        order = np.random.default_rng(seed_of(training.seed, learner.name, turn.round))
        size = min(training.batch_size, len(pool))
        drawn = [order.choice(len(pool), size, replace=False) for _ in groups if pool]

    def strongly(pixels: Tensor) -> Tensor:
        varied = (augment(pixels, training.augment) * 255).round().byte()
        return normalise(rand_augment(varied) / 255)

    def steps() -> Iterator[Views]:
        known = learner.images_of(pool).varied(drawn, turn.stop) if drawn else repeat(None)
        unknown = learner.images_of(learner.unlabelled).pixels(groups, turn.stop)
        for step, (labelled, pixels) in enumerate(
            zip(known, unknown if groups else repeat(None), strict=False)
        ):
            count = 0 if pixels is None else terms.strategy.semi_supervised.strong_views
            yield Views(
                labelled,
                labels[drawn[step]] if drawn else None,
                None if pixels is None else normalise(augment(pixels, training.augment)),
                [strongly(pixels) for _ in range(count) if pixels is not None],
            )

    return len(groups or drawn), steps()
