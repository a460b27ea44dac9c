"""The last layer in one round, equal to what the pooled images would give."""

import numpy as np

from fedsilo.data.sample import Split
from fedsilo.digests import Tensors
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.findings import Findings
from fedsilo.spec.base import SpecError
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Strategy, Sums, like
from fedsilo.strategies.discriminant import Discriminant, Floats


class ClosedForm(Strategy):
    def __init__(self, terms: Terms, network: Network) -> None:
        super().__init__(terms, network)
        self._layers = network.last_layers
        shapes = {field.name: field.shape for field in self.weights}
        if any(f"{layer}.bias" not in shapes for layer in self._layers):
            raise SpecError("spec.strategy: the closed form needs a last layer with a bias.")
        self._widths = [shapes[f"{layer}.weight"][1] for layer in self._layers]
        self.width = sum(self._widths)

    def sums(self) -> Sums:
        return {1: Discriminant.layout(len(self.terms.classes), self.width)}

    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        views = learner.features_of(learner.samples[Split.TRAIN]).matrices(turn.stop)
        return self._discriminant(turn).moments(views, learner.labels)

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        discriminant = self._discriminant(turn)
        shrinkage = self.terms.strategy.shrinkage or discriminant.usual_shrinkage
        weights, biases = discriminant.solve(totals, shrinkage)
        return Shared(self.with_last_layer(turn.shared.model, weights, biases))

    def _discriminant(self, turn: Turn) -> Discriminant:
        return Discriminant(self.width, turn.class_counts, self.terms.training.class_balance)

    def with_last_layer(self, model: Tensors, weights: Floats, biases: Floats) -> Tensors:
        changed = dict(model)
        # A distilled model averages the logits of two layers.
        parts = np.split(weights * len(self._layers), np.cumsum(self._widths)[:-1], axis=1)
        for layer, columns in zip(self._layers, parts, strict=True):
            before = model[f"{layer}.weight"]
            changed[f"{layer}.weight"] = like(before, columns.reshape(before.shape))
            changed[f"{layer}.bias"] = like(before, biases)
        return changed


class ClosedFormStart(Strategy):
    """The closed form in the first round, and another strategy from then on."""

    def __init__(self, terms: Terms, network: Network, later: Strategy) -> None:
        super().__init__(terms, network)
        self._first = ClosedForm(terms, network)
        self._later = later

    def sums(self) -> Sums:
        later = {max(2, first): layout for first, layout in sorted(self._later.sums().items())}
        return self._first.sums() | later

    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        return self._of(turn).contribute(learner, turn)

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        return self._of(turn).combine(turn, totals)

    def findings(self, turn: Turn, totals: Tensors) -> Findings:
        return self._of(turn).findings(turn, totals)

    def _of(self, turn: Turn) -> Strategy:
        return self._first if turn.round == 1 else self._later
