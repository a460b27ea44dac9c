"""The closed form again and again, with the last round's head guessing the unlabelled images."""

from collections.abc import Sequence

import numpy as np

from fedsilo.digests import Tensors
from fedsilo.learning.inputs import FeatureInputs
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.scoring import logits
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.findings import Findings
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Sums
from fedsilo.strategies.closed_form import ClosedForm
from fedsilo.strategies.discriminant import WHOLE_IMAGE
from fedsilo.strategies.semi.leaning import GUESSED, Leaning


class SelfTrainedHead(ClosedForm):
    """The first round sums the labelled images alone."""

    def __init__(self, terms: Terms, network: Network) -> None:
        super().__init__(terms, network)
        self._leaning = Leaning(terms)
        self._weight = terms.strategy.self_training.unlabelled_weight
        self._unlabelled: FeatureInputs | None = None

    def sums(self) -> Sums:
        return {1: (*super().sums()[1], self._leaning.field)}

    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        parts, classes = self.labelled_parts(learner, turn), len(self.terms.classes)
        guesses = np.zeros((0, classes))
        if turn.round > 1 and learner.unlabelled:
            self._unlabelled = self._unlabelled or learner.features_of(learner.unlabelled)
            outputs = logits(learner.network.head, self._unlabelled.plain(turn.stop), classes)
            guesses = self._leaning.guesses(outputs, turn)
            parts += [(v, self._weight * guesses) for v in self._unlabelled.matrices(turn.stop)]
        return self.discriminant(turn).moments(parts) | self._leaning.counted(guesses)

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        return Shared(super().combine(turn, totals).model, self._leaning.next_state(turn, totals))

    def findings(self, turn: Turn, totals: Tensors) -> Findings:
        return Findings(pseudo_labels=self._leaning.pseudo_labels(totals))

    def class_sizes(self, turn: Turn) -> Sequence[float]:
        """With the images that the last round guessed."""
        guessed = turn.shared.state.get(GUESSED, 0) / WHOLE_IMAGE
        return [float(size) for size in np.array(turn.class_counts) + self._weight * guessed]
