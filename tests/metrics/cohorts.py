"""Made-up test sets in which a patient's images resemble each other."""

from collections import defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from fedsilo.data.sample import Sample
from fedsilo.metrics.calibration import softmax
from fedsilo.metrics.counts import count_predictions
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import count_test, count_validation, score_test
from fedsilo.metrics.scores import compute_scores

PLAIN = Decision()


@dataclass
class Cohort:
    logits: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    digests: np.ndarray

    def __getitem__(self, chosen):
        return Cohort(*(column[chosen] for column in vars(self).values()))

    @property
    def classes(self):
        return [f"class {c}" for c in range(self.logits.shape[1])]

    @property
    def samples(self):
        columns = (self.labels.tolist(), self.patients.tolist(), self.digests.tolist())
        classes = self.classes
        return [
            Sample("", classes[label], str(patient), digest=str(digest))
            for label, patient, digest in zip(*columns, strict=True)
        ]

    def divided(self, temperature):
        return Cohort(self.logits / temperature, self.labels, self.patients, self.digests)

    def validation_counts(self, target=None):
        return count_validation(self.logits, self.samples, self.classes, target)

    def counts(self, decision=PLAIN):
        return count_test(self.logits, self.samples, self.classes, [], decision)

    def scores(self, decision=PLAIN):
        return score_test(self.counts(decision), self.classes, [], decision)


def cohort(patients, classes=2, *, seed=0, skill=1.5, alike=0.6, images=4):
    """Classes get rarer by their number. The logits are calibrated for equally common classes.

    A patient has `images` on average, and `alike` is the correlation of their logits.
    """
    random = np.random.default_rng(seed)
    patient_of = np.arange(patients).repeat(random.geometric(1 / images, patients))
    labels = random.choice(classes, patients, p=prevalence(classes))[patient_of]
    noise = alike**0.5 * random.normal(size=(patients, classes))[patient_of]
    noise += (1 - alike) ** 0.5 * random.normal(size=noise.shape)
    logits = skill * (noise + skill * (labels[:, None] == np.arange(classes)))
    return Cohort(logits, labels, patient_of, random.integers(2**62, size=len(labels)))


def prevalence(classes):
    shares = 1 / np.arange(1, classes + 1)
    return shares / shares.sum()


def target(sensitivity, name="class 1"):
    return SimpleNamespace(class_name=name, at_least=sensitivity)


def covered(trials, patients, classes, population=600_000, **changes):
    """For each score, whether each trial's interval held its value in a huge population."""
    everyone = cohort(population // classes, classes, seed=2**31, **changes)
    known = count_predictions(
        softmax(everyone.logits),
        everyone.labels,
        everyone.patients.tolist(),
        [None] * len(everyone.labels),
        [],
    )
    truth = compute_scores(known, everyone.classes, [])
    rarest = everyone.classes[-1]
    hits = defaultdict(list)
    for seed in range(trials):
        scores = cohort(patients, classes, seed=seed, **changes).scores()
        of_class = scores["perClass"][rarest]["intervals"]
        pairs = {key: (truth[key], ends) for key, ends in scores["intervals"].items()}
        for key in ("sensitivity", "specificity"):
            pairs[key] = truth["perClass"][rarest][key], of_class[key]
        for key, (value, ends) in pairs.items():
            if ends:
                hits[key].append(ends[0] <= value <= ends[1])
    return hits
