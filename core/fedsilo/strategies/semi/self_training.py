"""The closed form again and again, with the last round's head guessing the unlabelled images."""

from dataclasses import replace

import numpy as np

from fedsilo.digests import Tensors
from fedsilo.learning.inputs import FeatureInputs
from fedsilo.learning.learner import Learner
from fedsilo.learning.scoring import logits
from fedsilo.learning.turn import Shared, Turn
from fedsilo.metrics.calibration import softmax
from fedsilo.secure_sum.findings import Findings
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.strategies.base import Sums
from fedsilo.strategies.closed_form import ClosedForm
from fedsilo.strategies.discriminant import WHOLE_IMAGE, Floats

_GUESSED = "guessed images"
_LEANING = "leaning"


class SelfTraining(ClosedForm):
    """The first round sums the labelled images alone.

    Guesses lean towards or away from each class so that, over the whole federation, they come to
    have the labelled images' mix. No one silo need have that mix.
    """

    _unlabelled: FeatureInputs | None = None

    def sums(self) -> Sums:
        guessed = Field(_GUESSED, (len(self.terms.classes),), Encoding.COUNT)
        return {1: (*super().sums()[1], guessed)}

    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        settings, classes = self.terms.strategy.self_training, len(self.terms.classes)
        parts = self.labelled_parts(learner, turn)
        guessed = np.zeros(classes)
        if turn.round > 1 and learner.unlabelled:
            self._unlabelled = self._unlabelled or learner.features_of(learner.unlabelled)

            outputs = logits(learner.network.head, self._unlabelled.plain(turn.stop), classes)
            guesses = softmax(outputs / settings.temperature + np.log(self._leaning(turn)))
            guessed, shares = guesses.sum(axis=0), settings.unlabelled_weight * guesses
            parts += [(view, shares) for view in self._unlabelled.matrices(turn.stop)]
        moments = self.discriminant(self._sizes(turn).tolist()).moments(parts)
        return moments | {_GUESSED: np.rint(guessed * WHOLE_IMAGE).astype(np.int64)}

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        solved = super().combine(replace(turn, class_counts=self._sizes(turn).tolist()), totals)
        leaning, guessed = self._leaning(turn), totals[_GUESSED]
        if guessed.any():
            labelled = np.maximum(turn.class_counts, 1)
            leaning = leaning * (labelled / labelled.sum()) / ((guessed + 1) / guessed.sum())
        return Shared(solved.model, {_LEANING: leaning / leaning.max(), _GUESSED: guessed})

    def findings(self, turn: Turn, totals: Tensors) -> Findings:
        images = (totals[_GUESSED] + WHOLE_IMAGE // 2) // WHOLE_IMAGE
        return Findings(pseudo_labels=dict(zip(self.terms.classes, images.tolist(), strict=True)))

    def _leaning(self, turn: Turn) -> Floats:
        # A head that is not balanced leans towards the common classes by itself.
        first = np.maximum(turn.class_counts, 1.0) ** self.terms.training.class_balance
        return turn.shared.state.get(_LEANING, first)

    def _sizes(self, turn: Turn) -> Floats:
        """Each class's images, with those that the last round guessed."""
        weight = self.terms.strategy.self_training.unlabelled_weight / WHOLE_IMAGE
        sizes: Floats = np.array(turn.class_counts) + weight * turn.shared.state.get(_GUESSED, 0)
        return sizes
