"""FedProx (Li and others, 2020): local steps are pulled towards the shared model."""

from collections.abc import Iterator

import torch

from fedsilo.learning.learner import Learner
from fedsilo.learning.turn import Turn
from fedsilo.strategies.fedavg import FedAvg


class FedProx(FedAvg):
    def gradients(self, learner: Learner, turn: Turn) -> Iterator[None]:
        parameters, device = learner.network.parameters(), learner.network.device
        anchors = {n: torch.tensor(turn.shared.model[n], device=device) for n in parameters}
        for _ in super().gradients(learner, turn):
            for name, parameter in parameters.items():
                if parameter.grad is not None:
                    drift = parameter.detach() - anchors[name]
                    parameter.grad.add_(drift, alpha=self.terms.strategy.proximity)
            yield
