"""Jobs other than plain training, as a user runs them."""

import random
from dataclasses import replace

import pytest
from safetensors.numpy import load_file

from commands.running import assert_plain_timm_agrees, job_file, samples_of, simulate
from fedsilo.data.hiding import keep_labels
from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Split
from fedsilo.data.split import split_patients
from fedsilo.errors import FedsiloError
from fedsilo_cli.simulation.silos import DataOptions, make_holdings
from jobs import TINY, make_terms

HEAD = TINY | {"train": "head"}
SEMI = {"name": "semi-supervised"}
PAPER = SEMI | {"semiSupervised": {"method": "paper"}}
LENT = {"shareable": True, "warmUpEpochs": 1}


def run(folder, manifest, *options, **spec):
    folder.mkdir()
    job = job_file(folder, **spec)
    return simulate(job, folder / "out", "--data", manifest, *options)[0]


def test_hidden_labels_cannot_affect_training(tmp_path, slides):
    """The data names its split here, as ours is stratified by the true labels."""
    samples = split_patients(samples_of(slides), validation_share=0, test_share=0.2, seed=0)
    hidden = {s.path for s in keep_labels(samples, 0.4, 0) if s.label is None}
    other = {"benign": "malignant", "malignant": "benign"}
    lots = random.Random(0)
    changed = [
        replace(s, label=other[s.label]) if s.path in hidden and lots.random() < 0.7 else s
        for s in samples
    ]
    given = []
    for name, data in (("true", samples), ("changed", changed)):
        write_manifest(manifest := tmp_path / f"{name}.csv", data)
        spec = {"strategy": PAPER, "coordinatorSet": LENT, "rounds": 1}
        spec["evaluation"] = {"validationShare": 0}
        result = run(tmp_path / name, manifest, "--labelled", 0.4, **spec)
        work = tmp_path / name / "out/work"
        files = [work / "coordinator.csv", *sorted(work.glob("silos/*/images.csv"))]
        held = [s for path in files for s in samples_of(path) if s.path in hidden]
        assert len(held) == len(hidden) > 50 and not any(s.label for s in held)
        model = load_file(tmp_path / name / "out/model/model.safetensors")
        given.append(([path.read_bytes() for path in files], model, result))
    # No process is given anything different, and the models differ only by the sum's noise.
    (files, model, result), (other_files, other_model, _) = given
    assert files == other_files
    assert all(abs(model[name] - other_model[name]).max() < 2e-6 for name in model)
    (only_round,) = result["rounds"]
    assert len(only_round["losses"]) == 6 and sum(only_round["pseudoLabels"].values()) > 30
    assert sum(result["classCounts"].values()) == len(samples_of(work / "coordinator.csv"))
    assert_plain_timm_agrees(tmp_path / "true/out", result)


def test_labels_may_stay_at_one_silo_while_the_others_have_none(tmp_path, slides):
    options = "--labelled", 0.3, "--silos", 3, "--labelled-silos", 1
    # Its peers would see that silo's own sums, so the job must say so outright.
    with pytest.raises(FedsiloError, match="fewer than 3 contributors have labelled images"):
        run(tmp_path / "refused", slides, *options, strategy=SEMI)
    outright = {"secureSum": {"allowFewSilos": True}}
    result = run(tmp_path / "run", slides, *options, strategy=SEMI, **outright)
    work = tmp_path / "run/out/work"
    taught = [
        sum(s.split is Split.TRAIN and bool(s.label) for s in samples_of(path))
        for path in sorted(work.glob("silos/*/images.csv"))
    ]
    assert taught == [sum(result["classCounts"].values()), 0, 0]
    assert not list(work.rglob("lent*"))
    unlabelled = sum(silo["images"] for silo in result["silos"][1:])
    assert sum(result["rounds"][1]["pseudoLabels"].values()) == pytest.approx(unlabelled, abs=1)


def test_no_silos_means_the_warm_up_alone(tmp_path, slides):
    options = "--labelled", 0.5, "--silos", 0
    result = run(tmp_path / "run", slides, *options, strategy=SEMI, coordinatorSet=LENT)
    assert result["rounds"] == []
    assert_plain_timm_agrees(tmp_path / "run/out", result)


def test_a_class_with_no_label_anywhere_is_named(tmp_path, slides):
    spec = {"strategy": SEMI, "classes": ["benign", "malignant", "atypical"]}
    with pytest.raises(FedsiloError, match="No training image anywhere is labelled atypical"):
        run(tmp_path / "run", slides, "--labelled", 0.5, **spec)


def test_a_hospital_held_out_then_scored_again_and_trained_on(tmp_path, slides):
    samples = samples_of(slides)
    patients = sorted({sample.patient for sample in samples})
    silos = []
    for number, name in enumerate(("north", "south", "east", "west")):
        own = [s for s in samples if patients.index(s.patient) // 12 == number]
        write_manifest(tmp_path / f"{name}.csv", own)
        silos += ["--silo", f"{name}={tmp_path / name}.csv"]
    job = job_file(tmp_path, model=HEAD, rounds=None)
    first, _ = simulate(job, tmp_path / "first", *silos, "--hold-out", "West")
    assert first["spec"]["strategy"]["name"] == "closed-form"
    assert [r["contributors"] for r in first["rounds"]] == [["east", "north", "south"]]
    assert first["scores"]["federated"]["images"] == 36

    start = "--start-from", tmp_path / "first/model"
    model = HEAD | {"startFrom": "first"}
    alone = {"evaluation": {"testOnAll": True}, "secureSum": {"allowFewSilos": True}}
    job = job_file(tmp_path, model=model, rounds=0, **alone)
    scored, _ = simulate(job, tmp_path / "scored", *silos[-2:], *start)
    assert scored["scores"] == first["scores"]
    for name in ("config.json", "model.safetensors"):
        assert (tmp_path / "scored/model" / name).read_bytes() == (start[1] / name).read_bytes()

    job = job_file(tmp_path, model=model, training={"learningRate": 0.1})
    later, _ = simulate(job, tmp_path / "later", *silos, "--hold-out", "west", *start)
    assert later["scores"]["start"] == first["scores"]["federated"] != later["scores"]["federated"]


def test_a_hospital_held_out_lends_no_labels_and_is_all_that_is_tested(tmp_path, slides):
    samples = samples_of(slides)
    patients = sorted({sample.patient for sample in samples})
    sides = [Split.TEST, *[Split.TRAIN] * 11]
    # Each hospital numbers its own patients, and names its own split.
    held = {
        name: [
            replace(
                s,
                patient=f"p{patients.index(s.patient) % 12}",
                split=sides[patients.index(s.patient) % 12],
            )
            for s in samples
            if patients.index(s.patient) // 12 == number
        ]
        for number, name in enumerate("abcd")
    }
    options = DataOptions(None, 0, None, {name: name for name in held}, None, "d", 0.5)
    terms = make_terms(strategy=SEMI, coordinatorSet=LENT)
    holdings = make_holdings(options, terms, lambda name, _: held[name])
    dealt = [sample for each in holdings.silos.values() for sample in each]
    tested = {(s.path, s.label) for s in dealt if s.split is Split.TEST}
    assert tested == {(s.path, s.label) for s in held["d"]}
    assert not {s.path for s in holdings.coordinator} & {path for path, _ in tested}
