"""FedAdam (Reddi and others, 2021): the mean change is taken as a gradient for Adam."""

from fedsilo.digests import Tensors
from fedsilo.learning.turn import Shared, Turn
from fedsilo.strategies.fedavg import FedAvg
from fedsilo.strategies.shared_adam import adam_directions


class FedAdam(FedAvg):
    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        changes = ((field.name, totals[field.name]) for field in self.weights)
        directions, state = adam_directions(turn.shared.state, changes)
        rate = self.terms.strategy.server_learning_rate
        steps = {name: rate * direction for name, direction in directions.items()}
        return Shared(self.moved(turn.shared.model, totals, steps), state)
