"""`fedctl simulate`, `evaluate` and `predict`, as a user runs them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import combinations, product
from pathlib import Path

import psutil
import pytest
import timm
import torch
from PIL import Image

from commands.running import assert_plain_timm_agrees, job_file, samples_of, simulate
from data.pictures import real_data
from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Sample, Split
from fedsilo.errors import FedsiloError
from fedsilo.learning.release import WEIGHTS_FILE, read_config, require_same_preprocessing
from fedsilo_cli.simulation.silos import DataOptions, Holdings, make_holdings
from jobs import TINY, make_terms

FEDCTL = Path(sys.executable).with_name("fedctl")
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, slides):
    folder = tmp_path_factory.mktemp("run")
    return folder / "out", *simulate(
        job_file(folder), folder / "out", "--data", slides, "--compare"
    )


def test_a_run_writes_the_documented_result_and_says_that_the_images_are_synthetic(finished):
    out, result, said = finished
    assert result["values"] > 100_000
    assert [done["contributors"] for done in result["rounds"]] == [
        ["silo-1", "silo-2", "silo-3"]
    ] * 2
    for done in result["rounds"]:
        assert done["seconds"] > 0
        assert 4 < done["bytesUpPerSilo"] / result["values"] < 4.5
    for run in ("federated", "centralized", "independent"):
        assert 0 <= result["scores"][run]["accuracy"] <= 1
    assert "images are synthetic" in said
    assert "Round 2/2" in said
    assert "synthetic" in (out / "report.html").read_text()
    assert_plain_timm_agrees(out, result)


def test_no_patient_is_in_two_silos_or_on_two_sides(finished):
    groups = [
        {sample.patient for sample in samples_of(manifest) if sample.split is side}
        for manifest in finished[0].glob("work/silos/*/images.csv")
        for side in Split
    ]
    assert sum(map(len, groups)) == 48
    assert all(one.isdisjoint(other) for one, other in combinations(groups, 2))


def test_a_finished_run_is_not_replaced_by_accident(finished, slides):
    out, result, _ = finished
    with pytest.raises(FedsiloError, match=r"different job or seed.*--fresh"):
        simulate(out.parent / "job.yaml", out, "--data", slides, "--seed", "1")
    again, _ = simulate(out.parent / "job.yaml", out, "--data", slides, "--compare")
    assert (again["rounds"], again["scores"]) == (result["rounds"], result["scores"])


def test_starting_from_an_earlier_model_with_named_silos_and_a_test_set(finished, tmp_path, slides):
    samples = samples_of(slides)
    patients = sorted({sample.patient for sample in samples})
    for number, name in enumerate(("north", "south", "test")):
        write_manifest(
            tmp_path / f"{name}.csv", [s for s in samples if s.patient in patients[number::3]]
        )
    spec = {
        "model": TINY | {"startFrom": "first", "train": "head"},
        "secureSum": {"allowFewSilos": True},
    }
    options = ["--silo", f"St. Ann's={tmp_path}/north.csv", "--silo", f"south={tmp_path}/south.csv"]
    options += ["--test", tmp_path / "test.csv", "--start-from", finished[0] / "model"]
    with pytest.raises(FedsiloError, match="same classes in the same order"):
        simulate(
            job_file(tmp_path, classes=["malignant", "benign"], **spec), tmp_path / "out", *options
        )
    result, said = simulate(job_file(tmp_path, **spec), tmp_path / "out", *options)
    assert result["rounds"][0]["contributors"] == ["south", "st-ann-s"]
    assert result["scores"]["federated"]["images"] == 48
    assert "hides little or nothing" in said
    models = [
        timm.create_model(f"local-dir:{o}/model", pretrained=True)
        for o in (finished[0], tmp_path / "out")
    ]
    assert torch.equal(models[0].bn1.running_var, models[1].bn1.running_var)

    earlier = shutil.copytree(tmp_path / "out" / "model", tmp_path / "second")
    with pytest.raises(FedsiloError, match="different data set or starting model"):
        simulate(tmp_path / "job.yaml", tmp_path / "out", *options, "--start-from", earlier)
    options += ["--start-from", tmp_path / "out" / "model", "--fresh"]
    with pytest.raises(FedsiloError, match="would replace the model in --start-from"):
        simulate(tmp_path / "job.yaml", tmp_path / "out", *options)


def test_a_starting_model_with_other_preprocessing_is_refused(finished):
    config = read_config(finished[0] / "model")
    require_same_preprocessing(finished[0] / "model" / WEIGHTS_FILE, config)
    config["pretrained_cfg"]["mean"] = [0.1, 0.2, 0.3]
    with pytest.raises(FedsiloError, match="other preprocessing"):
        require_same_preprocessing(finished[0] / "model" / WEIGHTS_FILE, config)


def test_two_hospitals_patients_with_one_id_stay_two_when_pooled():
    held = {"a": ["1", "1", "2"], "b": ["1", "3"]}
    silos = {name: [Sample("", None, each) for each in ids] for name, ids in held.items()}
    assert [s.patient for s in Holdings(silos).pooled()] == ["a/1", "a/1", "2", "b/1", "3"]


def test_a_site_is_held_out_by_its_own_name_in_any_script():
    sites = ["東京", "大阪", "St. Anna", "St Anna", "North"]
    samples = [Sample(s, "benign", s, site=s, digest=s) for s in sites]

    def held_out(name):
        options = DataOptions(Path(), 3, "site", {}, None, hold_out=name)
        holdings = make_holdings(options, make_terms(), lambda *_: samples)
        return [s.site for s in holdings.pooled() if s.split == "test"]

    assert [held_out(name) for name in ("大阪", "St Anna", "north")] == [
        ["大阪"],
        ["St Anna"],
        ["North"],
    ]
    for name in ("京都", "st-anna"):
        with pytest.raises(FedsiloError, match="there is no silo"):
            held_out(name)


def test_silos_with_different_classes_map_them_by_name(tmp_path):
    colours = {"a": (250, 0, 0), "b": (0, 250, 0), "c": (0, 0, 250)}
    folders = {"one": ["A", "b"], "two": ["b", "C", ".thumbnails"], "three": ["c", "a"]}
    for number, (silo, names) in enumerate(folders.items()):
        for name, shade in product(names, range(20)):
            (tmp_path / silo / name).mkdir(parents=True, exist_ok=True)
            picture = Image.new("RGB", (32 + number, 32 + shade), colours.get(name.lower(), 0))
            picture.save(tmp_path / silo / name / f"{shade}.png")
    (tmp_path / "one/other").mkdir()
    Image.new("RGB", (32, 32)).save(tmp_path / "one/other/1.png")
    options = [word for silo in folders for word in ("--silo", f"{silo}={tmp_path / silo}")]
    spec = {
        "model": TINY | {"train": "head"},
        "rounds": 10,
        "training": {"localEpochs": 5, "learningRate": 0.05},
    }
    result, said = simulate(
        job_file(tmp_path, classes=["c", "a", "b"], **spec), tmp_path / "out", *options
    )
    assert "unknown-label (1)" in said
    assert result["classCounts"] == {"c": 28, "a": 28, "b": 28}
    assert result["scores"]["federated"]["confusion"] == [[8, 0, 0], [0, 8, 0], [0, 0, 8]]


def test_a_test_set_or_two_silos_that_share_patients_are_refused(slides):
    def divide(options):
        return make_holdings(options, make_terms(), lambda path, _: samples_of(path)).silos

    with pytest.raises(FedsiloError, match="test set overlaps"):
        divide(DataOptions(slides, 3, None, {}, slides))
    with pytest.raises(FedsiloError, match="both hold the image"):
        divide(DataOptions(None, 3, None, {"a": slides, "b": slides}, None))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"secureSum": {"threshold": 9}}, "spec.secureSum.threshold: 9 is impossible with 3 silos"),
        ({"model": {"name": "resnet18.nope"}}, "spec.model.name: timm has no weights"),
        (
            {"training": {"learningRate": 10, "batchSize": 2}},
            "round 1 cannot finish.*learning rate",
        ),
        ({"classes": ["benign", "cancer"]}, "unknown-label"),
    ],
)
def test_a_job_that_cannot_work_says_why(tmp_path, slides, spec, message):
    with pytest.raises(FedsiloError, match=message):
        simulate(job_file(tmp_path, **spec), tmp_path / "out", "--data", slides)
    assert not (tmp_path / "out/model").exists()


def test_ctrl_c_and_kill_leave_no_process_and_running_again_resumes(tmp_path, slides):
    out = tmp_path / "out"
    command = [FEDCTL, "simulate", job_file(tmp_path, rounds=12), "--data", slides, "--out", out]
    # A shell's background jobs, which the tests may be, hand down that Ctrl-C is ignored.
    in_a_terminal = ["env", "--default-signal=INT", *command]
    for stop, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        with subprocess.Popen(
            in_a_terminal, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as run:
            next(line for line in run.stderr if line.startswith("Round"))
            started = psutil.Process(run.pid).children(recursive=True)
            # A terminal sends Ctrl-C to the whole process group.
            (os.killpg if stop is signal.SIGINT else os.kill)(run.pid, stop)
            assert "Traceback" not in run.stderr.read()
        assert run.returncode == code
        assert len(started) >= 5
        for _ in range(600):
            if not (left := [process for process in started if is_running(process)]):
                break
            time.sleep(0.05)
        assert not left
    before = json.loads((out / "work/aggregator/record.json").read_text())["rounds"]
    result, said = simulate(command[2], out, "--data", slides)
    assert "Going on with the run" in said
    assert [done["seconds"] for done in result["rounds"][: len(before)]] == [
        d["seconds"] for d in before
    ]
    assert 0 < len(before) < len(result["rounds"]) == 12


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_pretrained_weights_on_real_images(tmp_path):
    data = real_data("breakhis")
    result, _ = simulate(EXAMPLES / "demo.yaml", tmp_path / "out", "--data", data, "--silos", "4")
    assert result["rounds"][-1]["trainAccuracy"] > 0.85
    assert "100X" in result["scores"]["federated"]["perMagnification"]
    assert not result["synthetic"]
    assert_plain_timm_agrees(tmp_path / "out", result)
