import re

import pytest
from rich.console import Console

from fedsilo_cli import score_tables
from fedsilo_cli.score_tables import print_comparison, print_scores
from metrics.predictions import answers, predict
from report.results import final_scores, full_result, make_result


@pytest.fixture
def printed(monkeypatch, capsys):
    """What was printed to an 80-column terminal, which must not have cut anything short."""
    monkeypatch.setattr(score_tables, "console", Console(width=80, markup=False))

    def read():
        text = capsys.readouterr().out
        assert max(map(len, text.splitlines())) <= 80
        assert "…" not in text
        return re.sub(" +", " ", text)

    return read


def test_one_models_scores(printed):
    print_scores(answers([[8, 2], [0, 10]]).scores(["[red]benign", "malignant"]))
    text = printed()

    assert "Accuracy 90.0%" in text
    assert "Agreement substantial" in text
    assert "DOR undefined" in text
    assert "DOR, cells + 0.5 71.40" in text
    assert "F1, [red]benign 88.9%" in text
    assert "malignant 10 100.0% 80.0% 83.3% 90.9% 0.900" in text


def test_long_names_and_many_magnifications_fit(printed):
    names = ["pigmented_benign_keratosis_" * 3, "b", "absent"]
    print_scores(predict(400, 3, skill=9, absent=[2]).scores(names, (20, 40, 100, 200, 400)))
    text = printed()

    assert "Score 20X 40X 100X 200X" in text
    assert "Score 400X" in text
    assert "Agreement" + " almost perfect" * 4 in text
    assert "absent 0 undefined 100.0% undefined undefined undefined" in text


@pytest.mark.parametrize(
    ("compare", "header"), [(False, "Federated\n"), (True, "Federated Centralised Independent\n")]
)
def test_the_comparison_has_a_column_for_each_run(printed, compare, header):
    scores = make_result(rounds=0, compare=compare)["scores"]
    print_comparison(dict(reversed(scores.items())))
    text = printed()

    assert f"Score {header}" in text
    assert "AUC " + " ".join(f"{run['auc']:.3f}" for run in scores.values()) in text


def test_tiny_classes_and_a_rough_auc_are_pointed_out(printed):
    print_comparison({"federated": answers([[20, 0], [3, 0]]).scores(["common", "rare"])})
    text = printed()

    assert "rare (3)" in text
    assert "AUC may be off by up to 0.50" in text


def test_intervals_calibration_and_the_operating_point_fit(printed):
    scores = final_scores(3)
    print_scores(scores)
    print_comparison(full_result(rounds=0)["scores"])
    text = printed()

    low, high = scores["intervals"]["auc"]
    assert text.count(f"AUC {scores['auc']:.3f} ({low:.3f} to {high:.3f})") == 2
    assert f"Overall: class 1 {scores['operatingPoint']['sensitivity']:.1%} (" in text
    assert f"Log loss {scores['calibration']['observed']['logLoss']:.3f}" in text
    assert "Score Federated Starting model Centralised Independent" in text


def test_no_test_images(printed):
    print_scores(predict(0, 2).scores())
    print_comparison({})

    assert printed().count("too few labelled test patients") == 2
