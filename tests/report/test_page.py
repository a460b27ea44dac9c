import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from fedsilo_cli.report import render_report
from metrics.cohorts import cohort
from metrics.predictions import predict
from report.results import full_result, make_result


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self._pieces = [], []
        self.feed(re.sub(r"<style>.*?</style>", "", html, flags=re.DOTALL))
        self.text = " ".join(" ".join(self._pieces).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._pieces.append(data)

    def lines(self, run):
        """The points of each of a run's lines, in the order of the charts."""
        return [
            [tuple(map(float, point.split(","))) for point in attributes["points"].split()]
            for tag, attributes in self.elements
            if tag == "polyline" and attributes["class"] == f"line {run}"
        ]


def page_of(result):
    return Page(render_report(result))


def test_the_page_shows_the_results_figures():
    result = make_result()
    result["rounds"][3] |= {"contributors": ["hospital-2"], "attempts": 2}
    page, scores = page_of(result), result["scores"]

    accuracies = " ".join(f"{run['accuracy']:.1%}" for run in scores.values())
    assert f"Accuracy {accuracies}" in page.text
    assert "Score Federated Centralised Independent" in page.text
    assert "Score 40X 100X 200X 400X" in page.text
    right, wrong = scores["federated"]["confusion"][0]
    assert f"benign {right} {right / (right + wrong):.1%} {wrong} " in page.text
    assert f"19 of 20 {result['silos'][0]['fingerprint']}" in page.text
    assert "Sent by a silo in a round 131.0 kB" in page.text
    assert "Rounds that were retried 1" in page.text
    assert "synthetic" not in page.text


def test_each_run_has_four_learning_curves_and_two_curves_for_each_class():
    page = page_of(make_result())

    assert [len(page.lines(run)) for run in ("federated", "centralized", "independent")] == [8] * 3
    loss, accuracy = page.lines("federated")[:2]
    assert len(loss) == 20
    # In SVG, y grows downwards.
    assert loss[0][1] < loss[-1][1]
    assert accuracy[0][1] > accuracy[-1][1]


def test_synthetic_images_and_an_early_end_are_announced_before_any_score():
    text = page_of(make_result(rounds=1, synthetic=True, endedEarly="Too few silos.")).text
    top = text[: text.index("Accuracy")]

    assert "images are synthetic" in top
    assert "mean nothing clinically" in top
    assert "Too few silos." in top


@pytest.mark.parametrize(
    ("silos", "said"),
    [
        (1, "the sum hides nothing"),
        (2, "the sum hides little"),
        (6, "Up to 1 silo may vanish"),
        (11, "the coordinator together with up to 4 silos"),
    ],
)
def test_privacy_is_claimed_only_where_it_holds(silos, said):
    text = page_of(make_result(rounds=1, silos=silos, compare=False)).text

    assert said in text
    assert ("stays private" in text) == (silos > 2)


def test_names_stay_text_and_nothing_is_loaded_from_outside():
    name = '"><script src="x.js">{{ 7 * 7 }}</script>'
    result = make_result([name, "items"], job=name, endedEarly=name)
    result["silos"][0]["name"] = result["spec"]["dataset"] = name
    html = render_report(result)
    page = Page(html)

    assert f"fedsilo report {name} densenet201" in page.text
    assert not {"script", "link", "img", "iframe"} & {tag for tag, _ in page.elements}
    assert not {"src", "href"} & {key for _, attributes in page.elements for key in attributes}
    assert not re.search(r"url\(|@import|https?:", html)


@pytest.mark.parametrize(("classes", "rounds"), [(2, 2), (2, 200), (30, 3), (100, 2)])
def test_lines_stay_inside_their_charts(classes, rounds):
    names = [f"class {c}" for c in range(classes)]
    page = page_of(make_result(names, rounds=rounds, compare=classes == 2))
    points = [point for line in page.lines("federated") for point in line]

    assert len(page.lines("federated")[0]) == rounds
    assert all(0 < x < 440 and 0 < y < 240 for x, y in points)
    assert not re.search(r"\b(None|nan|inf)\b", page.text)


@pytest.mark.parametrize("loss", [0.0, 1.0, 1e30])
def test_a_flat_curve_is_drawn_and_missing_figures_are_left_out(loss):
    result = make_result(rounds=3, compare=False, scores={})
    for entry, value in zip(result["rounds"], (loss, float("nan"), loss), strict=True):
        entry |= {"trainLoss": value, "trainAccuracy": None, "validation": None}
    page = page_of(result)

    [[first, last]] = page.lines("federated")
    assert first[1] == last[1]
    assert "Validation" not in page.text


@pytest.mark.parametrize("scores", [{}, {"federated": predict(0, 2).scores()}])
def test_a_job_with_no_round_and_no_test_images(scores):
    text = page_of(make_result(rounds=0, compare=False, scores=scores)).text

    assert "too few labelled test patients" in text
    assert "Confusion matrix" not in text
    assert "hospital-11" in text


def test_a_class_without_test_images_is_undefined_and_named():
    names = ["a", "b", "rare"]
    scores = {"federated": predict(100, 3, absent=[2]).scores(names)}
    text = page_of(make_result(names, rounds=1, compare=False, scores=scores)).text

    assert "No test images of rare" in text
    assert "rare 0 undefined" in text


def test_intervals_calibration_and_the_operating_point_are_shown():
    result = full_result(rounds=2)
    text, scores = page_of(result).text, result["scores"]["federated"]

    def cell(of, key):
        low, high = of["intervals"][key]
        return f"{of[key]:.1%} ({100 * low:.1f} to {100 * high:.1f})"

    assert "Score Federated Starting model Centralised Independent" in text
    assert "Score (95% CI) Federated Starting model Centralised Accuracy" in text
    assert f"Balanced accuracy {cell(scores, 'balancedAccuracy')}" in text
    assert f"class 2 {cell(scores['perClass']['class 2'], 'sensitivity')}" in text
    point = scores["operatingPoint"]
    assert f"Federated: class 1 {cell(point, 'sensitivity')} {cell(point, 'specificity')}" in text
    assert f"equal classes {scores['calibration']['balanced']['ece']:.3f}" in text
    assert "all classes are equally common" in text
    assert "for each patient at each silo, with ε at most 3 and δ = 1e-05" in text
    assert not re.search(r"\b(None|nan|inf)\b", text)


def test_loss_terms_and_pseudo_labels_get_a_curve_each():
    result = full_result(rounds=5)
    del result["rounds"][0]["losses"], result["rounds"][0]["pseudoLabels"]
    result["rounds"][1] |= {"validation": None, "losses": None}
    page = page_of(result)
    lines = page.lines("federated")[2:-3]
    training, validation, losses, kept = lines[:2], lines[2:7], lines[7:10], lines[10:]

    assert [len(line) for line in training + validation] == [5] * 2 + [4] * 5
    assert [len(line) for line in losses + kept] == [3] * 3 + [4] * 3
    assert kept[0][0][1] > kept[0][-1][1]
    assert "Loss terms Each on a scale of its own. labelled" in page.text


def test_a_closed_form_job_has_no_curves_and_no_learning_rate():
    result = make_result(rounds=1, compare=False)
    result["spec"]["strategy"]["name"] = "closed-form"
    result["rounds"][0] |= {"trainLoss": None, "trainAccuracy": None}
    text = page_of(result).text

    assert "Rounds done 1 of 1" in text
    assert "Learning" not in text


def test_an_evaluation_claims_no_training():
    text = page_of(full_result(rounds=0)).text

    assert "scored without training at 11 silos" in text
    assert "Confidence intervals" in text
    assert not re.search("Training images|Rounds|differentially", text)


def test_a_threshold_that_was_asked_for_and_not_chosen_is_announced():
    scores = {"federated": cohort(40).scores()}
    result = make_result(["class 0", "class 1"], rounds=1, compare=False, scores=scores)
    result["spec"]["evaluation"] = {"targetSensitivity": {"className": "class 1", "atLeast": 0.9}}
    text = page_of(result).text

    assert "No threshold was chosen for class 1" in text
    assert "The model is not calibrated" in text


def test_chromium_opens_the_page(tmp_path):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if chromium is None:
        pytest.skip("Chromium is not installed")
    script = "<script>document.body.remove()</script>"
    path = tmp_path / "report.html"
    path.write_text(render_report(make_result(["benign", script])), encoding="utf-8")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    command = [chromium, "--headless", "--no-first-run", *(f"--disable-{part}" for part in quiet)]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", path.as_uri()]
    opened = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    page = Page(opened.stdout)

    assert page.text == Page(path.read_text(encoding="utf-8")).text
    assert f"F1, {script}" in page.text
    assert len(page.lines("federated")) == 8
