"""imFed-Semi (Jiang and others, 2022): learning from the class mixes of banks of sure images.

Its server trains an epoch after each round. Here the silos that hold labels train in the odd
rounds and the others in the even ones, so the aggregator stays blind.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fedsilo.digests import Tensors
from fedsilo.learning.learner import Learner
from fedsilo.learning.sampling import seed_of
from fedsilo.learning.scoring import logits
from fedsilo.learning.turn import Shared, Turn
from fedsilo.metrics.calibration import softmax
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.strategies.base import Sums
from fedsilo.strategies.semi.tracked import Tracked

_BANKED = "banked"
_TRAINED = "share that trained"
_FOR_GOOD, _FOR_THIS_ROUND = 0.9, 0.5


def deal_sub_banks(
    guesses: NDArray[np.int64], classes: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Each image's sub-bank. Every class is spread over them in proportions of its own."""
    proportions = random.dirichlet(np.ones(classes), size=classes)
    lots = random.random((len(guesses), 1))
    return np.asarray((lots > proportions.cumsum(1)[guesses, :-1]).sum(1), np.int64)


def transition(sub_banks: Tensor, guesses: Tensor, classes: int) -> Tensor:
    """Each sub-bank's share of the images times its mix of classes: row k, column c."""
    pairs = torch.bincount(sub_banks * classes + guesses, minlength=classes * classes)
    return pairs.view(classes, classes) / len(guesses)


def sub_bank_loss(outputs: Tensor, sub_banks: Tensor, matrix: Tensor) -> Tensor:
    chances = functional.normalize(outputs.softmax(1) @ matrix.T, p=1)
    return functional.nll_loss(chances.clamp(min=1e-9).log(), sub_banks)


class ImFedSemi(Tracked):
    loss_terms: ClassVar = ("labelled", "sub-bank")

    def sums(self) -> Sums:
        return {1: (*super().sums()[1], Field(_TRAINED, (), Encoding.MEAN))}

    def gradients(self, learner: Learner, turn: Turn) -> Iterator[None]:
        return (self.labelled_steps if turn.round % 2 else self._bank_steps)(learner, turn)

    def contribute(self, learner: Learner, turn: Turn) -> dict[str, NDArray[Any]]:
        values = super().contribute(learner, turn)
        has_trained = learner.fit.images > 0
        for name in learner.network.statistics:
            values[name] = values[name] * has_trained
        return values | {_TRAINED: np.array(float(has_trained))}

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        """The mean over the silos whose turn it was."""
        if not (share := totals[_TRAINED]):
            return turn.shared
        return super().combine(turn, {f.name: totals[f.name] / share for f in self.trained})

    def _bank_steps(self, learner: Learner, turn: Turn) -> Iterator[None]:
        network, classes, samples = learner.network, len(self.terms.classes), learner.unlabelled
        chances = softmax(
            logits(network.module, learner.inputs_of(samples).plain(turn.stop), classes)
        )
        # By content, as an exclusion list may take images away between rounds.
        names = np.array([seed_of(sample.digest) for sample in samples], np.int64)
        for_good = np.isin(names, turn.memory.get(_BANKED, [])) | (chances.max(1) > _FOR_GOOD)
        turn.memory[_BANKED] = names[for_good]
        banked = np.flatnonzero(for_good | (chances.max(1) > _FOR_THIS_ROUND))
        learner.begin(turn)
        if not len(banked):
            return
        guesses = chances.argmax(1)[banked]
        random = np.random.default_rng(seed_of(self.terms.training.seed, learner.name, turn.round))
        sub_banks = torch.from_numpy(deal_sub_banks(guesses, classes, random)).to(network.device)
        guessed = torch.from_numpy(guesses).to(network.device)
        matrix = transition(sub_banks, guessed, classes)
        self.keep(guessed)
        bank = [samples[index] for index in banked]
        groups = self.groups(learner, turn, bank)
        for group, inputs in zip(
            groups, learner.inputs_of(bank).varied(groups, turn.stop), strict=True
        ):
            with learner.backprop.precision():
                outputs = network.module(inputs)
            loss = sub_bank_loss(outputs.float(), sub_banks[group], matrix)
            self.descend(learner, {"sub-bank": loss}, len(group))
            yield
