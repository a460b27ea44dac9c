"""One gradient from each silo, and one shared Adam step: training as if the data were pooled.

No silo takes a step alone, so none drifts towards its own mix of classes or its own cameras.
"""

import numpy as np
import torch

from fedsilo.digests import Tensors
from fedsilo.learning.learner import Learner
from fedsilo.learning.schedule import rate_factor
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.plan import TRAINING_FIT
from fedsilo.strategies.base import Strategy
from fedsilo.strategies.shared_adam import adam_directions


class FedSgd(Strategy):
    def gradient(self, learner: Learner, turn: Turn) -> None:
        """Leaves this silo's gradient in the parameters."""
        learner.gradient(turn)

    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        self.gradient(learner, turn)
        network = learner.network
        gradients = {
            name: torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            for name, parameter in network.parameters().items()
        }
        # A rare, huge gradient is shortened to fit the sum. One that is not finite stays so.
        largest = float(torch.stack([each.abs().max() for each in gradients.values()]).max())
        scale = 1 / max(1, 1.001 * largest / self.terms.secure_sum.update_bound)
        values = {
            name: (each * scale).contiguous().cpu().numpy() for name, each in gradients.items()
        }
        return (
            values | network.arrays(network.statistics) | {TRAINING_FIT.name: learner.fit.means()}
        )

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        training, model = self.terms.training, turn.shared.model
        gradients = ((field.name, totals[field.name]) for field in self.weights)
        steps, state = adam_directions(turn.shared.state, gradients)
        rate = training.learning_rate * rate_factor(self.terms, turn.round)
        for name, step in steps.items():
            if np.ndim(step) > 1:
                step += training.weight_decay * model[name]
            steps[name] = (
                step * -rate * (training.last_layer_factor if name in self.last_layer else 1)
            )
        return Shared(self.moved(model, totals, steps), state)
