"""A silo with two ranks: over gloo, or over NCCL where there are two GPUs."""

import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from fedsilo.data.check import check_data
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.turn import Shared, Turn
from fedsilo_agent import launch, ranks
from fedsilo_cli.simulation.processes import Children, warm_up
from jobs import TINY, make_terms
from plaintext import Table

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="each rank needs a GPU")

# 23 images make batches of 10, 10 and 3, and the last is too small to share.
TRAINING = {"batchSize": 10, "localEpochs": 1, "optimiser": "sgd", "oversampling": 0}
FROZEN = TINY | {"batchNorm": "frozen"}


@pytest.fixture
def two_ranks(tmp_path, monkeypatch):
    """Returns the sizes of the shares that rank 1 has taken."""
    warm_up()
    shared = {
        "WORLD_SIZE": "2",
        "FEDSILO_RANKS_FILE": (tmp_path / "ranks").as_uri(),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    first, second = (shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01")
    with Children(tmp_path) as children:
        children.start("follower", "live.follower:run", second, tmp_path)
        for name, value in first.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(ranks, "_group", None)
        launch.join_ranks()
        ranks.lead()
        yield lambda: [int(size) for size in (tmp_path / "shares").read_text().split()]
        torch.distributed.destroy_process_group()


@pytest.fixture
def twins(tmp_path, slides):
    """Makes two equal silos, of which the second has both ranks."""
    samples = [replace(s, split=Split.TRAIN) for s in check_data(DataSource(path=slides)).samples]

    def make(strategy="fedavg", model=FROZEN):
        training = TRAINING | ({"optimiser": None} if strategy == "fedsgd" else {})
        terms = make_terms(model=model, strategy={"name": strategy}, training=training)
        pair = [Learner("a", Network(terms), terms, samples[:138:6], tmp_path) for _ in range(2)]
        ranks.share_batches(pair[1])
        return [Table([learner]) for learner in pair]

    return make


def assert_same_round(alone, together):
    together.shared = alone.shared
    for table in (alone, together):
        table.play()
    for name, value in alone.sent[0].items():
        np.testing.assert_allclose(together.sent[0][name], value, rtol=1e-3, atol=2e-6)


def test_two_ranks_give_one_ranks_result_for_jobs_that_take_turns(two_ranks, twins):
    jobs = [twins(), twins("fedsgd"), twins("fedprox", TINY | {"name": "test_vit"})]
    for job in (*jobs, jobs[0], jobs[0]):
        assert_same_round(*job)
    assert two_ranks() == [5, 5] * 5


@pytest.mark.parametrize("fault", ["stop", "fail", "die"])
def test_no_gradient_is_lost_and_nothing_hangs(tmp_path, two_ranks, twins, fault):
    alone, together = twins()
    if fault == "stop":
        turn = Turn(1, Shared({}), [1, 1], stop=threading.Event())
        with pytest.raises(CancelledError):
            for _ in together.learners[0].steps(turn, "own"):
                turn.stop.set()
    (tmp_path / fault).touch()
    assert_same_round(alone, together)
    (tmp_path / fault).unlink()
    assert_same_round(alone, together)
    assert len(two_ranks()) == {"stop": 5, "fail": 4, "die": 1}[fault]


@pytest.mark.parametrize("job", [{"model": TINY | {"train": "head"}}, {"privacy": {"epsilon": 3}}])
def test_some_jobs_stay_at_rank_0(tmp_path, monkeypatch, job):
    monkeypatch.setattr(ranks, "_group", object())
    learner = Learner("a", Network(terms := make_terms(**job)), terms, [], tmp_path)
    before = learner.backprop
    ranks.share_batches(learner)
    assert learner.backprop is before


def test_an_agent_starts_its_ranks_on_loopback_and_ends_if_one_dies(federation):
    job = {"model": FROZEN, "rounds": 1, "training": TRAINING}
    live = federation(silos=3, job=job).start_coordinator()
    ranked, *others = live.names
    live.configure(ranked, ranks=2, threads=1)
    command = [Path(sys.executable).with_name("fedsilo-agent"), live.settings_file(ranked)]
    with (live.workspace.logs / f"{ranked}.log").open("w") as log:
        torchrun = psutil.Popen(command, stderr=log, stdout=subprocess.DEVNULL)
    try:
        for name in others:
            live.start(name)
        live.finish()
        processes = {int(child.environ()["RANK"]): child for child in torchrun.children()}
        sockets = [s for p in (torchrun, *processes.values()) for s in p.net_connections("inet")]
        assert {s.laddr.ip.removeprefix("::ffff:") for s in sockets} == {"127.0.0.1"}
        processes[1].kill()
        assert torchrun.wait(60) != 0
        assert not processes[0].is_running()
    finally:
        if torchrun.poll() is None:
            torchrun.terminate()
            torchrun.wait(60)

    assert "Training on 2 ranks" in live.log(ranked)
    assert "Rank 0 trains alone" not in live.log(ranked)
    network = Network(live.terms)
    Table([Learner(n, network, live.terms, s, live.folder) for n, s in live.silos.items()]).play()
    for name, value in network.whole().items():
        np.testing.assert_allclose(live.model()[name], value, atol=2e-6, rtol=1e-6, err_msg=name)
