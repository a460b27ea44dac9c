import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fedsilo.metrics.scores import mean_scores
from metrics.predictions import answers, predict

MODELS = {
    "ordinary": {},
    "barely trained": {"skill": 0.3, "confidence": 0.01},
    "barely trained, leaning to one class": {"skill": 0.3, "confidence": 0.1, "bias": 2},
    "very confident": {"confidence": 30},
    "very confident, in float64": {"confidence": 100, "dtype": np.float64},
}


def exact_aucs(made):
    return [roc_auc_score(made.labels == c, p) for c, p in enumerate(made.probabilities.T)]


def area(curve):
    return np.trapezoid(curve["tpr"], curve["fpr"])


@pytest.mark.parametrize("classes", [2, 7, 30])
@pytest.mark.parametrize("model", MODELS)
def test_auc_is_close_to_the_exact_one(model, classes):
    made = predict(2000, classes, **MODELS[model])
    scores, exact = made.scores(magnifications=()), exact_aucs(made)

    assert scores["auc"] == pytest.approx(np.mean(exact), abs=0.004)
    for of, expected in zip(scores["perClass"].values(), exact, strict=True):
        assert abs(of["auc"] - expected) <= of["aucMargin"] + 1e-12


def test_the_margin_owns_up_when_the_bins_cannot_tell_images_apart():
    made = predict(500, 2, skill=3, confidence=1e-4, bias=2)
    scores = made.scores()

    assert 0.4 < abs(scores["auc"] - np.mean(exact_aucs(made))) <= scores["aucMargin"]


@pytest.mark.parametrize(
    ("confusion", "auc", "curve"),
    [
        ([[3, 0], [0, 3]], 1, {"fpr": [0, 0, 1], "tpr": [0, 1, 1]}),
        ([[0, 3], [3, 0]], 0, {"fpr": [0, 1, 1], "tpr": [0, 0, 1]}),
        ([[3, 0], [3, 0]], 0.5, {"fpr": [0, 1], "tpr": [0, 1]}),
    ],
)
def test_probabilities_of_exactly_0_and_1(confusion, auc, curve):
    of = answers(confusion).scores()["perClass"]["class 0"]

    assert (of["auc"], of["roc"]) == (auc, curve)


@pytest.mark.parametrize("images", [30, 20_000])
def test_thinned_and_mean_curves_are_short_and_keep_their_area(images):
    models = [predict(images, 3, skill=skill, seed=skill).scores() for skill in (0, 1, 4)]

    for scores in (*models, mean_scores(models)):
        for of in scores["perClass"].values():
            points = np.array([of["roc"]["fpr"], of["roc"]["tpr"]]).T
            assert len(points) <= 100
            assert points[[0, -1]].tolist() == [[0, 0], [1, 1]]
            assert (np.diff(points, axis=0) >= 0).all()
            assert area(of["roc"]) == pytest.approx(of["auc"], abs=0.002)
