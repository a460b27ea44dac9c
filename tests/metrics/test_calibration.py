import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.utils.class_weight import compute_sample_weight

from fedsilo.metrics.calibration import fit
from metrics.cohorts import cohort


@pytest.mark.parametrize("weighing", ["observed", "balanced"])
def test_scores_agree_with_scikit_learn(weighing):
    test = cohort(300, 4).divided(0.4)
    probabilities = softmax(test.logits, axis=1)
    weights = compute_sample_weight("balanced" if weighing == "balanced" else None, test.labels)
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == test.labels
    gaps = np.histogram(confidence, 10, (0, 1), weights=weights * (right - confidence))[0]
    scores = test.scores()["calibration"][weighing]

    assert scores["ece"] == pytest.approx(np.abs(gaps).sum() / weights.sum(), abs=1e-5)
    for key, score in (("logLoss", metrics.log_loss), ("brier", metrics.brier_score_loss)):
        expected = score(test.labels, probabilities, sample_weight=weights)
        assert scores[key] == pytest.approx(expected, abs=1e-5)
    if weighing == "observed":
        points = [(each["accuracy"], each["confidence"]) for each in scores["reliability"]]
        expected = np.transpose(calibration_curve(right, confidence, n_bins=10, strategy="uniform"))
        np.testing.assert_allclose(points, expected, atol=1e-5)


@pytest.mark.parametrize("overconfidence", [0.3, 1, 7, 50, 400])
@pytest.mark.parametrize("class_balance", [False, True])
def test_the_temperature_is_near_the_exact_optimum(overconfidence, class_balance):
    validation = cohort(600, 5, images=2)
    # Sure of itself on the common class only, so that the weighing matters.
    validation.logits[validation.labels == 0, 0] += 3
    validation = validation.divided(1 / overconfidence)
    weights = compute_sample_weight("balanced" if class_balance else None, validation.labels)

    def loss(log_temperature):
        logs = log_softmax(validation.logits / np.exp(log_temperature), axis=1)
        return -weights @ logs[np.arange(len(logs)), validation.labels]

    best = np.exp(minimize_scalar(loss, bounds=(-4, 8)).x)
    found = fit(validation.validation_counts(), class_balance=class_balance)

    assert found == pytest.approx(best, rel=0.08)


def test_the_temperature_calibrates_other_patients():
    temperature = fit(
        cohort(300, 3, seed=1).divided(1 / 40).validation_counts(), class_balance=True
    )
    test = cohort(1000, 3).divided(1 / 40)

    assert test.scores()["calibration"]["balanced"]["ece"] > 0.2
    assert test.divided(temperature).scores()["calibration"]["balanced"]["ece"] < 0.04


def test_validation_without_a_mistake_does_not_make_the_model_certain():
    validation = cohort(40, skill=10)
    temperature = fit(validation.validation_counts(), class_balance=True)

    assert 0.95 < softmax(validation.logits / temperature, axis=1).max(axis=1).mean() < 0.99


def test_too_few_patients_give_no_temperature():
    assert fit(cohort(29, images=20).validation_counts(), class_balance=True) is None
    assert fit(cohort(30).validation_counts(), class_balance=True)


def test_a_model_that_says_nothing_keeps_its_temperature():
    assert fit(cohort(50, skill=0).validation_counts(), class_balance=True) == 1
