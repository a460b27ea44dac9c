import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from fedsilo.metrics.scores import headline, kappa_band, mean_scores
from metrics.predictions import MAGNIFICATIONS, answers, predict


def numbers(scores, key):
    return [np.nan if of[key] is None else of[key] for of in scores["perClass"].values()]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 120), st.integers(2, 8), st.floats(-1, 4), st.sampled_from([(), (0,), (1,)]))
def test_scores_equal_scikit_learns_also_with_absent_and_tiny_classes(
    images, classes, skill, absent
):
    made = predict(images, classes, skill=skill, absent=absent)
    scores, every = made.scores(), range(classes)
    pair = made.labels, made.probabilities.argmax(axis=1)
    means = metrics.precision_recall_fscore_support(*pair, average="macro", zero_division=0)
    others, own = metrics.multilabel_confusion_matrix(*pair).transpose(1, 2, 0)
    right = pair[0] == pair[1]
    expected = {
        "images": images,
        "patients": len(set(made.patients)),
        "accuracy": metrics.accuracy_score(*pair),
        "patientAccuracy": np.mean([right[made.patients == p].mean() for p in set(made.patients)]),
        "balancedAccuracy": metrics.balanced_accuracy_score(*pair),
        "oneVsRestAccuracy": np.mean((others[0] + own[1]) / images),
        "specificity": np.nanmean(others[0] / others.sum(axis=0)),
        "precision": means[0],
        "f1": means[2],
        "kappa": metrics.cohen_kappa_score(*pair),
    }

    found = {key: np.nan if scores[key] is None else scores[key] for key in expected}
    assert found == pytest.approx(expected, abs=1e-7, nan_ok=True)
    assert scores["confusion"] == metrics.confusion_matrix(*pair, labels=every).tolist()
    np.testing.assert_allclose(
        [numbers(scores, key) for key in ("precision", "sensitivity", "f1", "support")],
        metrics.precision_recall_fscore_support(
            *pair, labels=every, average=None, zero_division=np.nan
        ),
    )
    json.dumps(scores, allow_nan=False)


def test_a_magnification_scores_as_its_images_alone_and_an_empty_one_is_left_out():
    made = predict(300, 3)
    made = made[made.magnification_of != 200]
    scores = made.scores()

    assert list(scores["perMagnification"]) == ["40X", "100X", "400X"]
    alone = made[made.magnification_of == 100].scores(magnifications=())
    assert scores["perMagnification"]["100X"] | {"perMagnification": {}} == alone
    assert scores | {"perMagnification": {}} == made.scores(magnifications=())


def test_patient_accuracy_is_the_mean_share_and_not_a_vote():
    made = answers([[2, 1], [0, 1]])
    made.patients = np.array(["ann", "ann", "ann", "bob"])

    assert made.scores()["patientAccuracy"] == pytest.approx((2 / 3 + 1) / 2)


def test_the_odds_ratio_is_undefined_without_both_kinds_of_error():
    both, one = answers([[8, 2], [1, 9]]).scores(), answers([[8, 2], [0, 10]]).scores()

    assert both["dor"] == 8 * 9 / (2 * 1)
    assert one["dor"] is None
    assert one["dorCorrected"] == 8.5 * 10.5 / (2.5 * 0.5)


def test_with_more_than_two_classes_only_each_class_has_an_odds_ratio():
    scores = answers([[5, 1, 0], [2, 4, 0], [0, 0, 3]]).scores()

    assert scores["dor"] is scores["dorCorrected"] is None
    assert scores["perClass"]["class 0"]["dor"] == 5 * 7 / (2 * 1)


def test_stability_error_compares_the_top_class_with_the_threshold():
    made = answers([[2, 0, 0], [0, 2, 0], [0, 0, 0]])
    made.probabilities = np.array([[0.4, 0.3, 0.3], [0.35, 0.33, 0.32], [0.55, 0.45, 0], [0, 1, 0]])
    scores = made.scores()

    assert (scores["sensitivity"], scores["thresholdSensitivity"]) == (0.75, 0.5)
    assert scores["stabilityError"] == 0.25


@pytest.mark.parametrize(
    ("kappa", "band"),
    [
        (None, None),
        (-0.001, "no agreement"),
        (0, "slight"),
        (0.204, "slight"),
        (0.21, "fair"),
        (0.41, "moderate"),
        (0.6, "moderate"),
        (0.8, "substantial"),
        (0.81, "almost perfect"),
    ],
)
def test_kappa_bands(kappa, band):
    assert kappa_band(kappa) == band


def test_an_absent_class_is_undefined_and_changes_no_mean():
    with_it = answers([[5, 1, 0], [2, 4, 0], [0, 0, 0]]).scores()
    without = answers([[5, 1], [2, 4]]).scores()

    absent = with_it["perClass"]["class 2"]
    assert absent["support"] == 0
    assert {absent[key] for key in ("sensitivity", "f1", "auc", "roc", "dorCorrected")} == {None}
    for key in ("balancedAccuracy", "auc", "f1", "precision", "specificity", "oneVsRestAccuracy"):
        assert with_it[key] == without[key]


def test_without_images_every_score_is_undefined():
    scores = headline(predict(0, 3).scores())

    assert (scores.pop("images"), scores.pop("patients")) == (0, 0)
    assert scores.pop("perClass") == {f"class {c}": {"sensitivity": None} for c in range(3)}
    assert set(scores.values()) == {None}


def test_the_mean_of_models_that_disagree():
    good, always_first = answers([[9, 1], [1, 9]]).scores(), answers([[10, 0], [10, 0]]).scores()
    mean = mean_scores([good, always_first])

    assert mean.keys() == good.keys()
    assert json.dumps([mean["images"], mean["perClass"]["class 1"]["support"]]) == "[20, 10]"
    assert (mean["accuracy"], mean["kappa"]) == pytest.approx((0.7, 0.4))
    assert mean["kappaBand"] == "fair"
    assert mean["confusion"] == [[9.5, 0.5], [5.5, 4.5]]
    assert mean["perClass"]["class 1"]["precision"] == 0.9
    assert mean["dor"] is None
    assert mean["dorCorrected"] == (good["dorCorrected"] + always_first["dorCorrected"]) / 2


def test_means_reach_into_magnifications_and_take_headlines():
    models = [predict(200, 3, seed=seed, absent=[2]).scores() for seed in range(3)]
    mean = mean_scores(models)

    for name in (f"{magnification}X" for magnification in MAGNIFICATIONS):
        each = [scores["perMagnification"][name]["f1"] for scores in models]
        assert mean["perMagnification"][name]["f1"] == pytest.approx(np.mean(each))
    assert mean_scores([headline(scores) for scores in models]) == headline(mean)
    assert mean_scores(models[:1]) == models[0]
    json.dumps(mean, allow_nan=False)
