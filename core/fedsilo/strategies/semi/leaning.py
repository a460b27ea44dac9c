"""Guesses lean towards or away from each class so that, over the whole federation, they come to
have the labelled images' mix. No one silo need have that mix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsilo.digests import Tensors
from fedsilo.learning.turn import Turn
from fedsilo.metrics.calibration import softmax
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.spec.terms import Terms
from fedsilo.strategies.discriminant import Floats

_GUESSED = "guessed images"
_WHOLE_IMAGE = 2**16
_LEANING = "leaning"


class Leaning:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.field = Field(_GUESSED, (len(terms.classes),), Encoding.COUNT)

    def guesses(self, logits: Floats, turn: Turn) -> Floats:
        softened = logits / self._terms.strategy.self_training.temperature
        return softmax(softened + np.log(self._of(turn)))

    def counted(self, guesses: Floats) -> dict[str, NDArray[Any]]:
        return {_GUESSED: np.rint(guesses.sum(axis=0) * _WHOLE_IMAGE).astype(np.int64)}

    def next_state(self, turn: Turn, totals: Tensors) -> dict[str, NDArray[Any]]:
        leaning, guessed = self._of(turn), totals[_GUESSED]
        if guessed.any():
            labelled = np.maximum(turn.class_counts, 1)
            leaning = leaning * (labelled / labelled.sum()) / ((guessed + 1) / guessed.sum())
        return {_LEANING: leaning / leaning.max()}

    def pseudo_labels(self, totals: Tensors) -> dict[str, int]:
        images = (totals[_GUESSED] + _WHOLE_IMAGE // 2) // _WHOLE_IMAGE
        return dict(zip(self._terms.classes, images.tolist(), strict=True))

    def _of(self, turn: Turn) -> Floats:
        # A model that is not balanced leans towards the common classes by itself.
        counts = np.maximum(turn.class_counts, 1.0)
        first = counts if self._terms.training.class_balance else np.ones_like(counts)
        return turn.shared.state.get(_LEANING, first)
