import numpy as np
import pytest

from fedsilo.data.sample import Sample
from fedsilo.learning.network import Network
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import count_test, count_validation
from fedsilo.secure_sum.findings import final_scores, validation_scores
from fedsilo.secure_sum.plan import SPLITS, TRAINING_FIT, Census, Kind
from fedsilo.strategies.checkpoint import Checkpoint, Notes
from fedsilo.strategies.registry import make_strategy
from fedsilo_cli.report import render_report
from jobs import TINY, make_terms
from report.results import make_result


def answers(terms, patients, right, sureness=1):
    labels = np.arange(patients) % 2
    given = np.where(np.arange(patients) < right, labels, 1 - labels)
    samples = [Sample(str(n), terms.classes[label], str(n)) for n, label in enumerate(labels)]
    return sureness * np.eye(2)[given], samples, terms.classes


def run(folder, patients, right, sureness=1, **evaluation):
    """Each round adds 1 to every weight. `right` has the right answers after each round."""
    terms = make_terms(rounds=len(right), model=TINY | {"train": "head"}, evaluation=evaluation)
    strategy = make_strategy(terms, network := Network(terms))
    ones = {name: np.ones_like(value) for name, value in network.trained().items()}
    census = Census(
        images={split: [3, 1] for split in SPLITS},
        trained=strategy.trained,
        model_bytes=4,
        config=network.config,
    )
    zeros = {name: 0 * value for name, value in ones.items()}
    checkpoint = Checkpoint(Notes(step=0, frozen_digest="00", census=census), zeros)
    steps, has_stalled = [], False
    while step := checkpoint.plan(terms).next(checkpoint.notes.step, skip_to_end=has_stalled):
        total, scored = ones | {TRAINING_FIT.name: np.zeros(2)}, right[step.round - 1]
        if step.kind is Kind.VALIDATION:
            target = terms.evaluation.target_sensitivity
            total = count_validation(*answers(terms, patients, scored, sureness), target)
        elif step.kind is Kind.TEST:
            zooms = terms.evaluation.magnifications
            total = count_test(*answers(terms, patients, scored), zooms, Decision())
        following, findings = checkpoint.after(strategy, step, total)
        following.save(folder / "checkpoint")
        checkpoint, has_stalled = Checkpoint.load(folder / "checkpoint"), findings.has_stalled
        assert checkpoint.digest == following.digest
        steps.append(str(step))
    return checkpoint, findings, steps


@pytest.mark.parametrize(("patients", "kept"), [(40, 2), (20, 4)])
def test_the_best_round_on_validation_is_kept_if_there_are_patients_enough(
    tmp_path, patients, kept
):
    checkpoint, findings, _ = run(tmp_path, patients, [10, 18, 12, 16], calibrate=False)
    assert (checkpoint.current["fc.bias"] == kept).all()
    assert findings.model_round == kept


def test_the_job_stops_when_its_patience_is_used_up(tmp_path):
    _, findings, steps = run(tmp_path, 40, [10, 30, 12, 16, 40, 40], patience=2)
    assert steps[-3:] == ["validation 4", "test", "close"]
    assert findings.model_round == 2


def test_validation_comes_every_so_many_rounds_and_after_the_last(tmp_path):
    _, findings, steps = run(tmp_path, 40, [40, 30, 40, 20, 10], everyRounds=2)
    assert [s for s in steps if "validation" in s] == [f"validation {n}" for n in (2, 4, 5)]
    assert findings.model_round == 2


def test_the_last_layer_is_divided_once_by_the_kept_rounds_temperature(tmp_path):
    target = {"className": "malignant", "atLeast": 0.7}
    checkpoint, findings, _ = run(tmp_path, 40, [30, 20], 11, targetSensitivity=target)
    decision = Decision.of(findings.config)
    # Right 3 times in 4, so the odds should be 3 to 1 where they are e^11 to 1.
    assert decision.temperature == pytest.approx(11 / np.log(3), rel=0.1)
    for value in checkpoint.current.values():
        np.testing.assert_allclose(value, 1 / decision.temperature, rtol=1e-6)
    assert (decision.prevalence, decision.class_balance) == ([0.75, 0.25], True)
    assert decision.operating_point.class_name == "malignant"


def test_scores_of_very_few_patients_are_withheld():
    terms = make_terms(classes=["common", "rare", "absent"])
    labels = np.array([0] * 8 + [1] * 30)
    zooms = [40] * 7 + [400] + [40] * 30
    samples = [
        Sample(str(n), terms.classes[labels[n]], patient, zooms[n])
        for n, patient in enumerate([*"abcdefgh", *"yz" * 15])
    ]
    magnifications = terms.evaluation.magnifications
    total = count_test(np.eye(3)[labels], samples, terms.classes, magnifications, Decision())
    scores = final_scores(total, terms, Decision())
    assert {"rare", "rare at 40X", "400X"} <= set(scores["withheld"])
    assert set(scores["perClass"]["rare"].values()) == {None}
    assert scores["confusion"] == [[8, 0, 0], None, [0, 0, 0]]
    assert (scores["accuracy"], list(scores["perMagnification"])) == (1, ["40X"])
    assert "Withheld, as they have very few" in render_report(
        make_result() | {"scores": {"federated": scores}}
    )
    terms = make_terms()
    assert validation_scores(count_validation(*answers(terms, 2, 2)), terms) is None


def test_too_few_patients_to_choose_a_round_by_still_give_a_threshold(tmp_path):
    target = {"className": "malignant", "atLeast": 0.7}
    _, findings, _ = run(tmp_path, 28, [26, 24], targetSensitivity=target)
    assert findings.model_round == 2 and Decision.of(findings.config).operating_point
