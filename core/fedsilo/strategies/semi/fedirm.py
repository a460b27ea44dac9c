"""FedIRM (Liu and others, 2021): unlabelled silos copy how labelled ones relate the classes."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fedsilo.data.sample import Split
from fedsilo.digests import Tensors
from fedsilo.learning.augmentation import augment
from fedsilo.learning.learner import Learner
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.strategies.base import Sums
from fedsilo.strategies.semi.tracked import Tracked

_RELATIONS = "relations"
_TEMPERATURE = 2
_WEIGHT = 15
_RAMP_ROUNDS = 30
_TEACHER_DECAY = 0.99
_DROPOUT, _DROPOUT_PASSES, _MOST_ENTROPY = 0.2, 8, math.log(2)


def relation_matrix(outputs: Tensor, labels: Tensor) -> Tensor:
    """Row c is the softened answer to class c's mean logits, or zeros if no image has class c."""
    members = functional.one_hot(labels, outputs.shape[1]).to(outputs.dtype)
    sizes = members.sum(0)[:, None]
    return (members.T @ outputs / sizes.clamp(min=1) / _TEMPERATURE).softmax(1) * (sizes > 0)


def relation_loss(ours: Tensor, theirs: Tensor) -> Tensor:
    """The mean of the two KL divergences, over the rows that both have."""
    rows = (ours.sum(1) > 0) & (theirs.sum(1) > 0)
    first, second = ours[rows].clamp(min=1e-9), theirs[rows].clamp(min=1e-9)
    return ((first - second) * (first / second).log()).sum() / (2 * rows.sum().clamp(min=1))


def unlabelled_weight(round_number: int) -> float:
    return _WEIGHT * math.exp(-5 * (1 - min(round_number, _RAMP_ROUNDS) / _RAMP_ROUNDS) ** 2)


class FedIrm(Tracked):
    """A silo with both kinds of image trains on its labelled ones first."""

    loss_terms: ClassVar = ("labelled", "consistency", "relation")

    def sums(self) -> Sums:
        shape = (len(self.terms.classes),) * 2
        return {1: (*super().sums()[1], Field(_RELATIONS, shape, Encoding.MEAN))}

    def gradients(self, learner: Learner, turn: Turn) -> Iterator[None]:
        yield from self.labelled_steps(learner, turn)
        if learner.unlabelled:
            yield from self._unlabelled_steps(learner, turn)

    def contribute(self, learner: Learner, turn: Turn) -> dict[str, NDArray[Any]]:
        values = super().contribute(learner, turn)
        outputs = torch.from_numpy(learner.logits(Split.TRAIN, turn.stop))
        relations = relation_matrix(outputs, torch.from_numpy(learner.labels))
        return values | {_RELATIONS: relations.numpy()}

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        # Each silo's row adds up to 1 or to 0, so this is the mean over those that have the class.
        rows = [row / (math.fsum(row) or 1) for row in totals[_RELATIONS]]
        return replace(super().combine(turn, totals), state={_RELATIONS: np.array(rows, "f4")})

    def _unlabelled_steps(self, learner: Learner, turn: Turn) -> Iterator[None]:
        network, weight = learner.network, unlabelled_weight(turn.round)
        teacher = copy.deepcopy(network.model).requires_grad_(False)
        shared = turn.shared.state.get(_RELATIONS, np.zeros((len(self.terms.classes),) * 2, "f4"))
        theirs = torch.tensor(shared, device=network.device)
        groups = self.groups(learner, turn, learner.unlabelled)
        for step, pixels in enumerate(
            learner.images_of(learner.unlabelled).pixels(groups, turn.stop)
        ):
            one, other = (
                learner.loader.normalise(augment(pixels, self.terms.training.augment))
                for _ in range(2)
            )
            features, outputs = self.forward(learner, one)
            with torch.no_grad():
                target = teacher(other).softmax(1)
                dropped = functional.dropout(features.expand(_DROPOUT_PASSES, -1, -1), _DROPOUT)
                mean = torch.stack([network.head(each).softmax(1) for each in dropped]).mean(0)
                sure = torch.special.entr(mean).sum(1) < _MOST_ENTROPY
            guesses = outputs.argmax(1)[sure]
            self.keep(guesses)
            losses = {
                "consistency": weight * (outputs.softmax(1) - target).square().sum(1).mean(),
                "relation": weight * relation_loss(relation_matrix(outputs[sure], guesses), theirs),
            }
            self.descend(learner, losses, len(pixels))
            yield
            with torch.no_grad():
                for slow, fast in zip(
                    teacher.parameters(), network.model.parameters(), strict=True
                ):
                    slow.lerp_(fast, 1 - min(1 - 1 / (step + 2), _TEACHER_DECAY))
