import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsilo.metrics.decision import Decision, OperatingPoint
from fedsilo.metrics.evaluation import score_test, shapes_for_test, shapes_for_validation
from fedsilo.metrics.scores import mean_scores
from fedsilo.metrics.withholding import withhold
from metrics.cohorts import Cohort, cohort, target

DECISION = Decision(
    operating_point=OperatingPoint(class_name="class 1", target_sensitivity=0.9, margin=-1)
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 40), st.integers(2, 9), st.integers(1, 4), st.sampled_from([1e-3, 1, 1e4]))
def test_it_does_not_matter_which_silo_holds_a_patient(patients, classes, silos, temperature):
    pooled = cohort(patients, classes).divided(temperature)
    parts = [pooled[pooled.patients % silos == silo] for silo in range(silos)]

    for count, shapes in (
        (lambda part: part.validation_counts(target(0.9)), shapes_for_validation(classes)),
        (lambda part: part.counts(DECISION), shapes_for_test(classes, [])),
    ):
        counted = [count(part) for part in parts]
        for counts in counted:
            assert {name: array.shape for name, array in counts.items()} == shapes
            assert all(array.dtype == np.int64 for array in counts.values())
        summed = {name: sum(counts[name] for counts in counted) for name in shapes}
        np.testing.assert_equal(summed, count(pooled))
    json.dumps(score_test(summed, pooled.classes, [], DECISION), allow_nan=False)


def test_counts_stay_few():
    def size(shapes):
        return sum(map(math.prod, shapes.values()))

    assert size(shapes_for_validation(7)) < 13_000
    assert size(shapes_for_test(100, [])) < 320_000


def test_a_small_class_is_withheld_from_the_new_scores_too():
    test = cohort(60, 3)
    two = np.unique(test.patients[test.labels == 1])[:2]
    test = test[(test.labels != 1) | np.isin(test.patients, two)]
    scores = test.scores(DECISION)
    shown = withhold(scores, test.counts(DECISION), [], 3)
    point = shown["operatingPoint"]

    assert shown["withheld"] == ["class 1", "sensitivity at the operating point"]
    assert shown["perClass"]["class 1"]["intervals"] is None
    assert point["sensitivity"] is point["intervals"]["sensitivity"] is None
    assert point["specificity"] == scores["operatingPoint"]["specificity"]
    assert shown["calibration"]["balanced"]["reliability"] == []
    assert scores == test.scores(DECISION)

    worse = Cohort(-test.logits, test.labels, test.patients, test.digests)
    mean = mean_scores([shown, withhold(worse.scores(DECISION), worse.counts(DECISION), [], 3)])
    assert mean["confusion"][1] is mean["operatingPoint"]["sensitivity"] is None
    assert mean["withheld"] == shown["withheld"]


def test_reliability_bins_of_few_patients_are_withheld():
    test = cohort(60, 3)
    whole = test.scores()["calibration"]["observed"]["reliability"]
    shown = withhold(test.scores(), test.counts(), [], 8)["calibration"]["observed"]["reliability"]

    assert 0 < len(shown) < len(whole)
    assert shown == [each for each in whole if each["patients"] >= 8]


def test_a_mean_over_models_has_mean_calibration_and_no_interval():
    runs = [cohort(50, skill=skill).scores(DECISION) for skill in (1, 2)]
    mean = mean_scores(runs)

    assert mean["intervals"] is mean["perClass"]["class 0"]["intervals"] is None
    assert mean["calibration"]["observed"]["brier"] == pytest.approx(
        np.mean([run["calibration"]["observed"]["brier"] for run in runs])
    )
    assert mean["operatingPoint"]["className"] == "class 1"
