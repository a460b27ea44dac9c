"""A holder's part of a round."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from fedsilo.digests import Tensors
from fedsilo.learning.turn import Turn
from fedsilo.strategies.base import Strategy, part, prefixed

if TYPE_CHECKING:
    from fedsilo.learning.learner import Learner

_OWN = "own "

Memory = dict[str, NDArray[Any]]


def take_turn(strategy: Strategy, learner: Learner, turn: Turn) -> Tensors:
    network = learner.network
    network.load({**turn.shared.model, **own_layers(turn.memory)})
    values = strategy.contribute(learner, turn)
    if strategy.terms.model.batch_norm == "local":
        norms = set(network.live_norms)
        names = [name for name in turn.shared.model if name.rpartition(".")[0] in norms]
        turn.memory.update(prefixed(_OWN, network.arrays(names)))
    return values


def own_layers(memory: Memory) -> Tensors:
    """With batchNorm: local, what this silo uses in place of the shared tensors."""
    return part(memory, _OWN)
