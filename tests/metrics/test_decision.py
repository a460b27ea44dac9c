from statistics import fmean

import numpy as np
import pytest
from scipy.special import softmax

from fedsilo.errors import FedsiloError
from fedsilo.metrics.decision import Decision, OperatingPoint, decide
from fedsilo.metrics.evaluation import choose_decision
from metrics.cohorts import cohort, target

OLD = {"label_names": ["class 0", "class 1", "class 2"], "fedsilo": {"formatVersion": 1}}


def chosen(validation, sensitivity, **options):
    wanted = target(sensitivity)
    counts = validation.validation_counts(wanted)
    return choose_decision(counts, validation.classes, class_balance=True, target=wanted, **options)


def test_a_model_without_the_keys_answers_with_the_most_probable_class():
    assert decide([[0.2, 0.3, 0.5], [1, 0, 0]], OLD).tolist() == [2, 0]
    assert Decision.of(OLD) == Decision()


def test_the_operating_point_overrules_only_within_its_margin():
    point = OperatingPoint(class_name="class 1", target_sensitivity=0.9, margin=np.log(0.25))
    config = Decision(operating_point=point).into(OLD)
    rows = [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8], [0, 0, 1], [0, 1, 0]]

    assert decide(rows, config).tolist() == [1, 2, 2, 1]


def test_a_new_decision_replaces_an_inherited_one():
    first = chosen(cohort(100, 3), 0.9, training_images=[6, 3, 1])
    config = first.into(OLD)

    assert Decision.of(config) == first
    assert config["fedsilo"]["prevalence"] == [0.6, 0.3, 0.1]
    assert Decision().into(config)["fedsilo"] == {"formatVersion": 1, "classBalance": False}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"temperature": 0}, "temperature"),
        ({"operatingPoint": {"className": "x", "targetSensitivity": 1, "margin": 0}}, "'x'"),
        ({"operatingPoint": {"className": "class 1"}}, "margin"),
    ],
)
def test_a_damaged_config_is_named(keys, message):
    with pytest.raises(FedsiloError, match=message):
        decide([[1, 0, 0]], OLD | {"fedsilo": keys})


@pytest.mark.parametrize("overconfidence", [0.5, 60])
@pytest.mark.parametrize("sensitivity", [0.9, 0.95, 1])
def test_the_released_model_reaches_the_target_and_little_more(overconfidence, sensitivity):
    validation = cohort(500, 3).divided(1 / overconfidence)
    decision = chosen(validation, sensitivity)
    released = validation.divided(decision.temperature)
    answers = decide(softmax(released.logits, axis=1).astype("f4"), decision.into(OLD))
    is_target = validation.labels == 1
    point = released.scores(decision)["operatingPoint"]

    assert sensitivity <= point["sensitivity"] < sensitivity + 0.015
    assert point["sensitivity"] == np.mean(answers[is_target] == 1)
    assert point["specificity"] == np.mean(answers[~is_target] != 1)
    for key, (low, high) in point["intervals"].items():
        assert low < point[key] <= high


def test_the_target_holds_on_average_for_new_patients():
    population = cohort(30_000, images=1)
    lead = np.diff(population.logits[population.labels == 1])
    reached = []
    for seed in range(60):
        decision = chosen(cohort(150, images=1, seed=seed + 1), 0.95, calibrate=False)
        reached.append(np.mean(lead >= decision.operating_point.margin))

    assert 0.95 < fmean(reached) < 0.975


def test_the_class_stays_the_answer_where_it_is_the_most_probable():
    assert chosen(cohort(100, skill=6), 0.5).operating_point.margin == 0


def test_no_threshold_from_a_few_patients_or_beyond_float32():
    assert chosen(cohort(15, images=30), 0.9).operating_point is None
    assert chosen(cohort(200).divided(0.001), 0.95, calibrate=False).operating_point is None
    assert choose_decision(None, ["a", "b"], class_balance=False, target=target(0.9)) == Decision()
