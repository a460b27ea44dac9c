"""DP-SGD (Abadi and others, 2016), with one clipped gradient for each patient."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsilo.data.sample import Sample, Split
from fedsilo.learning.backprop import Flat
from fedsilo.learning.inputs import Group
from fedsilo.learning.learner import Learner, Prior
from fedsilo.learning.network import Network
from fedsilo.learning.turn import Turn
from fedsilo.privacy.accounting import Budget, Purpose
from fedsilo.privacy.noise import ClippedSum, secret_uniform
from fedsilo.privacy.units import units_of
from fedsilo.spec.terms import Terms


class PrivateLearner(Learner):
    """All that it gives of the training images has noise. `pay` hears of each sum beforehand."""

    def __init__(
        self,
        name: str,
        network: Network,
        terms: Terms,
        samples: Sequence[Sample],
        cache: Path,
        budget: Budget,
        pay: Callable[[Purpose], None],
        silos: int,
    ) -> None:
        super().__init__(name, network, terms, samples, cache)
        assert terms.privacy is not None
        self.privacy = terms.privacy
        self.budget = budget
        self.units = units_of(self.samples[Split.TRAIN], self.privacy.unit)
        self._pay = pay
        self._silos = silos

    def noisy(self, total: ClippedSum, purpose: Purpose) -> Tensor:
        return total.with_noise(self.budget[purpose].noise, partial(self._pay, purpose))

    def draw(self) -> list[Group]:
        """Each unit by a secret toss of its own, as the accountant assumes."""
        drawn = secret_uniform(len(self.units)) < self.budget["gradients"].rate
        return [self.units[index] for index in np.flatnonzero(drawn)]

    def census(self, split: Split) -> NDArray[np.int64]:
        """For training it counts units, each shared out among its images' classes."""
        if split is not Split.TRAIN:
            return super().census(split)
        classes = len(self.terms.classes)
        shares = np.zeros((len(self.units), classes))
        for row, unit in zip(shares, self.units, strict=True):
            row += np.bincount(self.labels[unit], minlength=classes) / len(unit)
        total = ClippedSum(classes, 1)
        total.add(torch.from_numpy(shares))
        return self.noisy(total, "counts").round().long().numpy()

    def class_says(self, turn: Turn) -> NDArray[np.float64]:
        """Clipping undoes much of the logits' adjustment, so common classes also get less say."""
        counts = self._pooled_counts(turn)
        says: NDArray[np.float64] = np.minimum(1, counts.mean() / counts)
        return says if self.terms.training.class_balance else np.ones_like(says)

    def adjustment(self, turn: Turn, prior: Prior) -> Tensor:
        """Always for the federation's noisy counts, as a silo's own are secret."""
        heard = self._pooled_counts(turn) * self.class_says(turn)
        adjustment = np.log(heard / heard.sum()) * self.terms.training.class_balance
        return torch.tensor(adjustment).float().to(self.network.device)

    def expected_units(self, turn: Turn) -> float:
        """In one draw of an average silo, so that silos' mean is the pooled mean gradient.

        It rests on public figures alone. Divided by it, the noise is never above 1.
        """
        sums = self.budget["gradients"]
        expected = float(self._pooled_counts(turn).sum()) * sums.rate / self._silos
        return max(expected, sums.noise * self.privacy.clip_norm)

    def steps(self, turn: Turn, prior: Prior) -> Iterator[None]:
        self.begin(turn)
        gradient = Flat(self.backprop.parameters)
        for _ in range(self.privacy.steps):
            gradient.whole.copy_(self._noisy_gradient(turn))
            self.leave(gradient)
            yield

    def gradient(self, turn: Turn) -> None:
        self.begin(turn)
        mean = Flat(self.backprop.parameters)
        for _ in range(self.privacy.steps):
            mean.whole.add_(self._noisy_gradient(turn), alpha=1 / self.privacy.steps)
        self.leave(mean)

    def _pooled_counts(self, turn: Turn) -> NDArray[np.float64]:
        """A count that is within the noise says only that the class is rare."""
        return np.maximum(np.array(turn.class_counts, np.float64), 2 * self.budget["counts"].noise)

    def _noisy_gradient(self, turn: Turn) -> Tensor:
        """A unit goes through the model alone, so no layer of any architecture can mix two."""
        device, size = self.network.device, self.terms.training.batch_size
        mean = Flat(self.backprop.parameters).whole
        total = ClippedSum(len(mean), self.privacy.clip_norm, device)
        adjustment, says = self.adjustment(turn, "pooled"), self.class_says(turn)
        units = [(unit, np.split(unit, range(size, len(unit), size))) for unit in self.draw()]
        groups = [group for _, parts in units for group in parts]
        batches = self.inputs[Split.TRAIN].varied(groups, turn.stop)
        for unit, parts in units:
            # In one stream, a unit's augmentation and dropout would depend on those before it.
            torch.manual_seed(secrets.randbits(63))
            mean.zero_()
            for group in parts:
                labels = torch.from_numpy(self.labels[group]).to(device)
                _, gradient = self.backprop(next(batches), labels, adjustment)
                mean.add_(gradient, alpha=1 / len(unit))
            total.add(mean[None], says[self.labels[unit]].mean())
        return self.noisy(total, "gradients") / self.expected_units(turn)
