import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsilo.errors import FedsiloError
from fedsilo.metrics.counts import count_predictions, count_shapes
from fedsilo.metrics.scores import compute_scores
from metrics.predictions import MAGNIFICATIONS, answers, predict


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 150), st.integers(2, 9), st.integers(1, 8), st.integers(0, 1000))
def test_counts_summed_over_any_partition_of_patients_are_the_pooled_counts(
    images, classes, silos, seed
):
    pooled = predict(images, classes, seed=seed)
    silo_of = np.random.default_rng(seed).integers(silos, size=200)[pooled.patients.astype(int)]
    parts = [pooled[silo_of == silo].counts() for silo in range(silos)]
    summed = {name: sum(part[name] for part in parts) for name in parts[0]}

    np.testing.assert_equal(summed, pooled.counts())
    names = [f"class {c}" for c in range(classes)]
    assert compute_scores(summed, names, MAGNIFICATIONS) == pooled.scores()


@pytest.mark.parametrize("images", [0, 1, 50])
@pytest.mark.parametrize(("classes", "magnifications"), [(2, ()), (7, MAGNIFICATIONS), (100, [40])])
def test_the_job_alone_fixes_the_shapes(images, classes, magnifications):
    counts = predict(images, classes).counts(magnifications)

    assert {name: c.shape for name, c in counts.items()} == count_shapes(classes, magnifications)
    assert all(c.dtype == np.int64 and c.min() >= 0 for c in counts.values())


@pytest.mark.parametrize(
    ("classes", "magnifications", "most"), [(7, MAGNIFICATIONS, 60_000), (100, (), 62_000)]
)
def test_counts_stay_few(classes, magnifications, most):
    assert sum(map(np.prod, count_shapes(classes, magnifications).values())) < most


def test_sixteen_million_patients_fit_48_bits_and_score_as_a_few_do():
    few = answers([[7, 1], [2, 6]])
    many = {name: array * 2**20 for name, array in few.counts().items()}
    scores = compute_scores(many, ["a", "b"], MAGNIFICATIONS)

    assert answers([[1, 0], [0, 0]]).counts()["patientShares"][0] * 2**24 < 2**48
    assert scores["patients"] == 2**24
    for key in ("patientAccuracy", "kappa", "auc", "dor"):
        assert scores[key] == pytest.approx(few.scores()[key])


def test_counts_score_the_same_after_travelling_as_json():
    predictions = predict(60, 2)
    sent = json.dumps({name: array.tolist() for name, array in predictions.counts().items()})
    received = {name: np.array(lists) for name, lists in json.loads(sent).items()}

    assert compute_scores(received, ["a", "b"], MAGNIFICATIONS) == predictions.scores(["a", "b"])


def test_a_diverged_model_is_refused_with_advice():
    with pytest.raises(FedsiloError, match="learningRate"):
        count_predictions(np.array([[np.nan, np.nan]]), np.array([0]), ["p"], [None], [])


@pytest.mark.parametrize(
    ("probabilities", "labels", "message"),
    [
        ([[2.0, -1.0]], [0], "probabilities must be from 0 to 1"),
        ([[0.5, 0.5]], [-1], "labels must be from 0 to 1"),
        ([[0.5, 0.5]], [2], "labels must be from 0 to 1"),
        ([[0.5, 0.5]], [0, 1], "needs a label"),
        ([0.5], [0], "images, classes"),
    ],
)
def test_malformed_predictions_are_refused(probabilities, labels, message):
    with pytest.raises(ValueError, match=message):
        count_predictions(np.array(probabilities), np.array(labels), ["p"], [None], [])


def test_counts_of_another_job_are_refused():
    with pytest.raises(ValueError, match="another job"):
        compute_scores(predict(10, 3).counts(), ["a", "b"], MAGNIFICATIONS)
