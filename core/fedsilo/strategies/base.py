"""The interface of a strategy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fedsilo.digests import Tensors
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.findings import Findings
from fedsilo.secure_sum.layout import Encoding, Field, Layout
from fedsilo.secure_sum.plan import TRAINING_FIT
from fedsilo.spec.terms import Terms

# `fedctl agent` reads checkpoints' folders, and must not wait for torch.
if TYPE_CHECKING:
    from fedsilo.learning.learner import Learner
    from fedsilo.learning.network import Network

# What a round sums, from each of these rounds on.
Sums = dict[int, Layout]


class Strategy(ABC):
    """One instance serves one job at one silo, and may be made anew before any round."""

    # True for a baseline or a warm-up, where no round interrupts the one holder's training.
    is_alone = False

    def __init__(self, terms: Terms, network: Network) -> None:
        self.terms = terms
        statistics = set(network.statistics)
        self.trained = tuple(
            Field(name, value.shape, Encoding.MEAN if name in statistics else Encoding.CHANGE)
            for name, value in network.trained().items()
        )
        self.weights = tuple(field for field in self.trained if field.name not in statistics)
        self.last_layer = network.last_layer

    def sums(self) -> Sums:
        return {1: (*self.trained, TRAINING_FIT)}

    @abstractmethod
    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        """This silo's array for each field of the round. The shared model is loaded already."""

    @abstractmethod
    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        """Every silo must get the same bytes, on any machine: use only NumPy's +, -, *, / and
        sqrt, and nothing of `turn.memory`. A matrix product, for one, would not do."""

    def findings(self, turn: Turn, totals: Tensors) -> Findings:
        """What the coordinator is told of the round."""
        if TRAINING_FIT.name not in totals or self.terms.privacy:
            return Findings()
        loss, accuracy = totals[TRAINING_FIT.name].tolist()
        return Findings(train_loss=loss, train_accuracy=min(accuracy, 1))

    def moved(self, model: Tensors, totals: Tensors, changes: Tensors) -> Tensors:
        """The model with `changes` added to its weights, and with the round's statistics."""
        return {
            field.name: like(
                model[field.name],
                model[field.name] + changes[field.name]
                if field.encoding is Encoding.CHANGE
                else totals[field.name],
            )
            for field in self.trained
        }


def like(before: NDArray[Any], value: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(value if before.dtype.kind == "f" else np.rint(value)).astype(before.dtype)


def part(tensors: Mapping[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}


def prefixed(prefix: str, tensors: Tensors) -> dict[str, NDArray[Any]]:
    return {prefix + name: value for name, value in tensors.items()}
