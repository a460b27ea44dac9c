"""version-1/ has the files of a job that release 0.1.0 left in its second round."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from fedsilo.learning.network import Network
from fedsilo.metrics.decision import Decision
from fedsilo.secure_sum.plan import Kind
from fedsilo.spec.base import SpecError
from fedsilo.spec.stored_terms import dump_terms, load_terms
from fedsilo.strategies.registry import make_strategy
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo_agent.folder import JobFolder
from fedsilo_aggregator.record import Record
from fedsilo_cli.report import render_report
from fedsilo_cli.simulation.workspace import _Run

STORED = Path(__file__).with_name("version-1")
RUN = json.loads((STORED / "run.json").read_bytes())


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(STORED, tmp_path / "jobs" / RUN["uid"])
    return JobFolder(tmp_path, RUN["uid"])


def test_a_job_in_mid_run_goes_on_from_its_certified_checkpoint(folder):
    charter, record = folder.read_charter(), Record.load(STORED, RUN["uid"])
    checkpoint = folder.read_checkpoint(folder.checkpoint)
    outcome = charter.certified(pb.Certificate.FromString(record.certificate))
    assert (outcome.checkpoint_digest, outcome.model_digest) == (
        checkpoint.digest,
        checkpoint.model_digest,
    )
    assert folder.read_journal().id == charter.members["silo-1"].journal
    assert folder.read_facts().images == charter.members["silo-1"].weight
    checkpoint.save(folder.pending)
    assert folder.read_checkpoint(folder.pending).digest == checkpoint.digest

    plan, strategy = (
        checkpoint.plan(charter.terms),
        make_strategy(charter.terms, Network(charter.terms)),
    )
    step = plan.next(checkpoint.notes.step)
    assert (step.kind, step.round, step.number) == (Kind.ROUND, 2, record.step)
    assert plan.layout(step) == strategy.sums()[1]
    totals = {field.name: np.ones(field.shape) for field in plan.layout(step)}
    following, _ = checkpoint.after(strategy, step, totals)
    np.testing.assert_allclose(following.current["fc.bias"], checkpoint.current["fc.bias"] + 1)


def test_approved_terms_go_on_meaning_plain_fedavg(folder):
    terms = folder.read_charter().terms
    training = terms.training
    assert (terms.strategy.name, training.optimiser, training.schedule) == (
        "fedavg",
        "adam",
        "constant",
    )
    assert not (training.class_balance or training.oversampling or training.weight_decay)
    assert not (training.augment or terms.evaluation.calibrate or terms.strategy.closed_form_start)
    assert dump_terms(_Run.model_validate(RUN).terms) == dump_terms(terms)
    assert dump_terms(load_terms(json.loads(dump_terms(terms)), "")) == dump_terms(terms)
    with pytest.raises(SpecError, match="newer fedsilo"):
        load_terms(RUN["terms"] | {"formatVersion": 3}, "The job")


def test_its_result_and_model_config_open():
    assert "study" in render_report(json.loads((STORED / "result.json").read_bytes()))
    assert Decision.of(json.loads((STORED / "config.json").read_bytes())) == Decision()
