"""What strategies need of the programs around them."""

import re
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from fedsilo.learning.network import Network
from jobs import TINY

HEAD = TINY | {"train": "head"}
LENT = {"strategy": {"name": "semi-supervised"}, "coordinatorSet": {"shareable": True}}


def test_the_manuals_own_strategy_runs_once_a_hospital_installs_it(federation, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text()
    (package := tmp_path / "site").mkdir()
    (package / "mylab.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    (about := package / "mylab-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mylab\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[fedsilo.strategies]\nmylab.sign = mylab:SignVote\n")
    strategy = {"name": "mylab.sign", "options": {"step": 0.25}}
    live = federation(3, job={"model": HEAD, "strategy": strategy, "rounds": 1})
    for name in live.names[1:]:
        live.hooks[name].append(("install", package))
    live.start_all()
    assert "mylab.sign is not installed" in live.wait_for_state("silo-1", "Blocked").message
    live.kill("silo-1")
    live.hooks["silo-1"].append(("install", package))
    live.start("silo-1")
    live.finish()
    moved = live.model()["fc.weight"] - Network(live.terms).trained()["fc.weight"]
    assert set(np.abs(moved).round(4).flat) <= {0, 0.25} and moved.any()


def test_a_silo_that_was_away_catches_up_with_the_strategys_state(federation):
    live = federation(job={"strategy": {"name": "fedsgd"}, "rounds": 4})
    live.hooks["silo-4"].append(("at_posting", "contribution", 3))
    gate = live.hold("silo-1", 3)
    live.start_all().wait_at(gate)
    live.start("silo-4")
    live.wait(lambda: "finished round 2" in live.log("silo-4"))
    gate.touch()
    rounds = live.finish()["rounds"]
    assert [len(rounds[n]["contributors"]) for n in (0, 1, 3)] == [4, 3, 4]


def test_lent_images_carry_no_names_and_count_only_by_their_approved_hash(federation):
    live = federation(job=LENT, labelled=0.3).start_coordinator()
    lent = live.workspace.aggregator / "lent.safetensors"
    live.wait(lent.exists)
    assert load_file(lent).keys() == {"pixels", "labels"}
    assert b"synthetic" not in lent.read_bytes()
    (changed := live.job_folder("silo-4").lent).parent.mkdir(parents=True)
    changed.write_bytes(lent.read_bytes()[:-1] + b"!")
    for name in live.names:
        live.start(name)
    live.finish()
    assert "not the approved ones" in live.audit("silo-4", "refused")[0]["reason"]
    live.wait(lambda: not live.job_folder("silo-1").lent_images.exists())


def test_a_warm_up_goes_on_after_a_kill(federation):
    own = {"coordinatorSet": {"warmUpEpochs": 12}, "rounds": 1}
    live = federation(3, job=own, labelled=0.5).start_all()
    live.wait(lambda: live.progress and re.search(r": [3-9] of 12 epochs", live.progress.message))
    live.kill("aggregator")
    live.start("aggregator")
    live.finish()
    start = load_file(live.workspace.aggregator / "start.safetensors")
    assert start["bn1.num_batches_tracked"] == 12 * 2
    assert not list(live.workspace.work.rglob("lent*"))


def test_the_only_round_waits_for_a_silo_that_drops_out_of_it(federation):
    live = federation(job={"model": HEAD, "strategy": {"name": "closed-form"}, "rounds": 1})
    live.hooks["silo-4"].append(("at_posting", "contribution", 1))
    live.start_all().wait(lambda: live.progress and "miss the only round" in live.progress.message)
    live.start("silo-4")
    assert live.finish()["rounds"][0]["contributors"] == live.names


def test_one_that_never_comes_back_is_named(federation):
    job = {"model": HEAD, "strategy": {"name": "closed-form"}, "rounds": 1}
    live = federation(job=job | {"secureSum": {"stepTimeoutSeconds": 4}})
    live.hooks["silo-4"].append(("at_posting", "contribution", 1))
    live.start_all().finish()
    assert "learnt nothing from silo-4" in live.progress.message
