from statistics import fmean

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from fedsilo.metrics.bootstrap import patient_weights
from metrics.cohorts import Cohort, cohort, covered


def width(ends):
    return ends[1] - ends[0]


def test_intervals_hold_the_truth_though_a_patients_images_are_alike():
    hits = covered(150, 80, 2, population=40_000, alike=0.9)

    assert len(hits) == 8
    assert min(map(fmean, hits.values())) > 0.89
    assert 0.93 < fmean(map(fmean, hits.values())) < 0.98


@pytest.mark.parametrize("confidence", [1, 0.02])
def test_intervals_agree_with_resampling_patients_for_scikit_learn(confidence):
    test = cohort(300, 3).divided(1 / confidence)
    odds = np.exp(test.logits)
    probabilities, answers = odds / odds.sum(axis=1, keepdims=True), test.logits.argmax(axis=1)
    images_of = [np.flatnonzero(test.patients == patient) for patient in range(300)]
    shares = np.array([np.mean(answers[at] == test.labels[at]) for at in images_of])
    draws = []
    for drawn in np.random.default_rng(0).integers(300, size=(80, 300)):
        at = np.concatenate([images_of[patient] for patient in drawn])
        truth, answered = test.labels[at], answers[at]
        draws.append(
            {
                "accuracy": np.mean(truth == answered),
                "patientAccuracy": shares[drawn].mean(),
                "balancedAccuracy": metrics.balanced_accuracy_score(truth, answered),
                "auc": metrics.roc_auc_score(truth, probabilities[at], multi_class="ovr"),
                "f1": metrics.f1_score(truth, answered, average="macro"),
                "kappa": metrics.cohen_kappa_score(truth, answered),
            }
        )

    for key, ends in test.scores()["intervals"].items():
        values = [draw[key] for draw in draws]
        assert width(ends) == pytest.approx(2 * 1.96 * np.std(values), rel=0.25), key
        assert fmean(ends) == pytest.approx(fmean(values), abs=width(ends) / 6), key


def test_copies_of_an_image_do_not_narrow_the_intervals():
    once = cohort(200, images=1)
    copied = once[np.arange(200).repeat(10)].scores()["intervals"]

    for key, ends in once.scores()["intervals"].items():
        assert width(copied[key]) == pytest.approx(width(ends), rel=0.25)


def test_a_few_patients_all_answered_rightly_leave_doubt():
    test = cohort(12, skill=20, images=9)
    scores = test.scores()
    patients = len(set(test.patients[test.labels == 1]))

    for ends, cases in (
        (scores["intervals"]["accuracy"], 12),
        (scores["perClass"]["class 1"]["intervals"]["sensitivity"], patients),
    ):
        assert ends == pytest.approx(
            binomtest(cases, cases).proportion_ci(0.95, "wilson"), abs=1e-4
        )
    assert scores["intervals"]["auc"][0] < 0.8


def test_one_patient_gives_no_interval():
    assert set(cohort(1).scores()["intervals"].values()) == {None}


def test_weights_hang_on_a_patients_images_and_not_on_the_id():
    test = cohort(40)
    renamed = Cohort(test.logits, test.labels, 1000 - test.patients, test.digests)[::-1]
    other_images = Cohort(test.logits, test.labels, test.patients, test.digests + 1)

    np.testing.assert_equal(renamed.counts(), test.counts())
    assert (other_images.counts()["replicatePatients"] != test.counts()["replicatePatients"]).any()


def test_weights_are_poisson():
    weights = patient_weights(np.arange(1000), [str(n) for n in range(1000)])

    assert weights.mean() == pytest.approx(1, abs=0.01)
    assert weights.var() == pytest.approx(1, abs=0.02)
    assert (weights == 0).mean() == pytest.approx(1 / np.e, abs=0.005)
