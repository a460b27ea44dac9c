"""Whole jobs with nothing going wrong, and with training that does."""

import numpy as np
import psutil
import pytest
import torch
from safetensors.numpy import load_file, save_file

from fedsilo.data.sample import Split
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.metrics.evaluation import count_validation
from fedsilo.metrics.scores import compute_scores
from jobs import TINY, make_terms
from plaintext import Table

PRETRAINED_HEAD = TINY | {"train": "head", "weights": "pretrained"}


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def published_weights(path, seed=0):
    classes = [str(number) for number in range(1000)]
    terms = make_terms(training={"seed": seed}).model_copy(update={"classes": classes})
    save_file(Network(terms).whole(), path)
    return path


def in_plaintext(live, network):
    learners = [
        Learner(n, network, live.terms, s, live.folder / "c") for n, s in live.silos.items()
    ]
    Table(learners).play(live.terms.rounds)
    return network.whole()


@pytest.mark.parametrize(
    ("train", "strategy", "rounds"),
    [("all", "fedavg", 1), ("head", "scaffold", 4), ("head", "closed-form", 1)],
)
def test_the_result_equals_that_of_plaintext_sums_with_the_same_seeds(
    federation, one_thread, train, strategy, rounds
):
    job = {
        "model": TINY | {"train": train},
        "strategy": {"name": strategy},
        "rounds": rounds,
        "training": {"seed": 5, "batchSize": 8},
    }
    live = federation(job=job).start_coordinator()
    for name in live.names:
        live.configure(name, threads=1)
        live.start(name)
    result = live.finish()
    network = Network(live.terms)
    start, expected, model = network.whole(), in_plaintext(live, network), live.model()

    assert {k: (v.shape, v.dtype) for k, v in model.items()} == {
        k: (v.shape, v.dtype) for k, v in start.items()
    }
    assert np.abs(model["fc.weight"] - start["fc.weight"]).max() > 1e-3
    for name, value in expected.items():
        np.testing.assert_allclose(model[name], value, atol=2e-6 * rounds, rtol=2e-7, err_msg=name)
    assert model["bn1.num_batches_tracked"].shape == ()
    assert (model["bn1.num_batches_tracked"] > 0) == (train == "all")

    network.load(model)
    everything = [sample for samples in live.silos.values() for sample in samples]
    learner = Learner("", network, live.terms, everything, live.folder / "c")
    tested = learner.logits(Split.TEST), learner.samples[Split.TEST]
    counts = count_validation(*tested, live.terms.classes)
    central, pooled = compute_scores(counts, live.terms.classes, []), result["scores"]["federated"]
    assert pooled["confusion"] == central["confusion"]
    for key in ("accuracy", "patientAccuracy", "balancedAccuracy", "auc", "f1", "kappa"):
        assert pooled[key] == pytest.approx(central[key], abs=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_silo_whose_training_blows_up_sits_the_round_out(federation, value):
    live = federation(job={"rounds": 2})
    live.hooks["silo-2"].append(("blow_up", 1, value))
    rounds = live.start_all().finish()["rounds"]
    assert [r["contributors"] for r in rounds] == [["silo-1", "silo-3", "silo-4"], live.names]
    assert "sitting a step out: fc.weight is" in live.log("silo-2")
    assert all(np.isfinite(tensor).all() for tensor in live.model().values())
    live.assert_sound()


def test_a_job_that_cannot_go_on_ends_with_the_last_agreed_model(federation):
    live = federation(3)
    live.hooks["silo-2"].append(("blow_up", 2, np.nan))
    result = live.start_all().finish("EndedEarly")
    assert result["modelRound"] == 1
    assert "silo-2: fc.weight is not finite" in result["endedEarly"]
    assert result["scores"]["federated"]["images"]


def test_each_silo_loads_its_own_weights_and_one_with_others_is_told(federation, tmp_path):
    live = federation(job={"model": PRETRAINED_HEAD}, weights=published_weights(tmp_path / "w"))
    live.start_coordinator()
    (other := tmp_path / "other").mkdir()
    published_weights(other / "test_resnet.safetensors", seed=1)
    live.configure("silo-4", weights={"folder": other, "download": False})
    gate = live.hold("silo-1", 1)
    for name in live.names:
        live.start(name)
    assert "weights differ" in live.wait_for_state("silo-4", "Blocked").message
    gate.touch()
    assert live.finish()["rounds"][-1]["contributors"] == live.names[:3]
    assert np.array_equal(live.model()["bn1.weight"], load_file(tmp_path / "w")["bn1.weight"])


def test_a_hospital_with_no_route_to_a_hub_gets_relayed_weights(federation, tmp_path):
    model = PRETRAINED_HEAD | {"weights": "relayed"}
    live = federation(3, job={"model": model}, weights=published_weights(tmp_path / "w", seed=3))
    live.start_coordinator()
    for name in live.names:
        live.configure(name, weights={"download": False})
        live.start(name)
    live.finish()
    assert np.array_equal(
        live.model()["conv1.0.weight"], load_file(tmp_path / "w")["conv1.0.weight"]
    )


def test_every_round_is_released_only_if_the_job_says_so(federation):
    live = federation(3, job={"release": "everyRound"}).start_all()
    live.finish()
    assert len(live.audit("aggregator", "model-received")) == 4


def test_memory_and_disk_stay_flat_over_fifty_rounds(federation):
    live = federation(3, job={"rounds": 50})
    live.is_spying = False
    gates = [live.hold("silo-1", number) for number in (15, 50)]
    live.start_all()
    usage = []
    for gate in gates:
        live.wait_at(gate)
        live.wait(lambda: [s.state for s in live.progress.silos] == ["Working", "Ready", "Ready"])
        files = [p for p in live.workspace.work.rglob("*") if p.suffix not in (".log", ".jsonl")]
        processes = [psutil.Process(child.process.pid) for child in live.running.values()]
        usage.append(
            {
                "disk": sum(path.stat().st_size for path in files),
                "files": sum(process.num_fds() for process in processes),
                "memory": sum(process.memory_info().rss for process in processes),
            }
        )
        gate.touch()
    assert len(live.finish()["rounds"]) == 50
    for what, early in usage[0].items():
        assert usage[1][what] < 1.15 * early, what
