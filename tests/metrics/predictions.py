"""Made-up predictions of a chosen quality, for the tests of scores and of the report."""

from dataclasses import dataclass

import numpy as np

from fedsilo.metrics.counts import count_predictions
from fedsilo.metrics.scores import compute_scores

MAGNIFICATIONS = (40, 100, 200, 400)


@dataclass
class Predictions:
    probabilities: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    magnification_of: np.ndarray

    def __getitem__(self, chosen):
        return Predictions(*(column[chosen] for column in vars(self).values()))

    def counts(self, magnifications=MAGNIFICATIONS):
        return count_predictions(*vars(self).values(), magnifications)

    def scores(self, names=None, magnifications=MAGNIFICATIONS):
        names = names or [f"class {c}" for c in range(self.probabilities.shape[1])]
        return compute_scores(self.counts(magnifications), names, magnifications)


def predict(
    images, classes, *, seed=0, skill=1.5, confidence=1.0, bias=0.0, absent=(), dtype=np.float32
):
    """Classes get rarer by their number. The test set depends only on its size and classes."""
    test_set = np.random.default_rng([images, classes])
    shares = np.array([0 if c in absent else 1 / (c + 1) for c in range(classes)])
    labels = test_set.choice(classes, images, p=shares / shares.sum())
    patients = test_set.integers(0, images // 5 + 1, images).astype(str)
    magnification_of = test_set.choice(np.array([*MAGNIFICATIONS, 20, None]), images)
    logits = np.random.default_rng(seed).normal(size=(images, classes))
    logits[np.arange(images), labels] += skill
    logits *= confidence
    logits[:, 0] += bias
    odds = np.exp(logits - logits.max(axis=1, keepdims=True)).astype(dtype)
    return Predictions(odds / odds.sum(axis=1, keepdims=True), labels, patients, magnification_of)


def answers(confusion):
    """Predictions that give exactly this confusion matrix, one patient to an image."""
    classes = len(confusion)
    labels, predicted = np.divmod(np.arange(classes**2).repeat(np.ravel(confusion)), classes)
    patients = np.arange(len(labels)).astype(str)
    return Predictions(np.eye(classes)[predicted], labels, patients, np.full(len(labels), None))
