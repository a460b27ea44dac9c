"""FedAvg: each silo trains alone for a round, and the silos average their changes."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray

from fedsilo.digests import Tensors
from fedsilo.learning.learner import Learner, Prior
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.plan import TRAINING_FIT
from fedsilo.strategies.base import Strategy


class FedAvg(Strategy):
    """Other strategies change its gradients, or what it makes of the mean change."""

    prior: ClassVar[Prior] = "own"
    _optimiser: torch.optim.Optimizer | None = None

    def gradients(self, learner: Learner, turn: Turn) -> Iterator[None]:
        """Pauses whenever the parameters hold the gradient for a step."""
        return learner.steps(turn, self.prior)

    def optimiser(self, learner: Learner, turn: Turn) -> torch.optim.Optimizer:
        optimiser = learner.optimiser(turn, self._optimiser)
        self._optimiser = optimiser if self.is_alone else None
        return optimiser

    def contribute(self, learner: Learner, turn: Turn) -> dict[str, NDArray[Any]]:
        optimiser = self.optimiser(learner, turn)
        for _ in self.gradients(learner, turn):
            optimiser.step()
        values = learner.network.trained()
        for field in self.weights:
            values[field.name] -= turn.shared.model[field.name]
        return values | {TRAINING_FIT.name: learner.fit.means()}

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        return Shared(self.moved(turn.shared.model, totals, totals))
