"""Each release-*/ has files that its `fedctl simulate` and its portal wrote, given inputs/.

`first` is a private job that finished. `second` starts from its model, and was stopped in its
third round. Keys, and copies of the same file, are left out. From 0.3.0 on, the paths in
manifests and ledger entries were made relative afterwards.
"""

import json
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from commands.running import samples_of
from fedsilo.audit import AUDIT_FILE, verified_entries
from fedsilo.learning.release import (
    WEIGHTS_FILE,
    read_config,
    require_fit,
    require_same_preprocessing,
)
from fedsilo.secure_sum.plan import Kind
from fedsilo.spec.job import read_job
from fedsilo.spec.portal import UserSideSettings
from fedsilo.spec.settings import AgentSettings, Dataset
from fedsilo.v1 import secure_sum_pb2 as pb
from fedsilo_agent.folder import JobFolder
from fedsilo_agent.job_data import facts_of, read_samples
from fedsilo_agent.ledger import Ledger, total_epsilon
from fedsilo_agent.local_work import LocalWork
from fedsilo_aggregator.record import Record
from fedsilo_cli.report import render_report
from fedsilo_cli.simulation.silos import DataOptions, make_holdings
from fedsilo_cli.simulation.workspace import Workspace
from fedsilo_serving.portal.cases import Cases
from fedsilo_serving.portal.database import open_database
from fedsilo_serving.portal.tokens import Tokens

HERE = Path(__file__).parent
# run.json's digest of the data covers the images' paths.
WRITTEN_IN = "/tmp/study"
# Of the same job, when that release ran it without a stop.
THIRD_ROUNDS_LOSS = {"0.2.0": 1.3117, "0.3.0": 1.2947}


@pytest.fixture(params=THIRD_ROUNDS_LOSS)
def release(request):
    return request.param


@pytest.fixture
def uid(study):
    return json.loads((study / "second/work/run.json").read_bytes())["uid"]


@pytest.fixture
def study(release, tmp_path):
    copy = shutil.copytree(HERE / f"release-{release}", tmp_path / "study")
    shutil.copytree(HERE / "inputs", copy, dirs_exist_ok=True)
    for manifest in copy.rglob("data.csv"):
        manifest.write_text(manifest.read_text().replace(WRITTEN_IN, str(copy)))
    return copy


def test_the_same_command_resumes_the_stopped_simulation(study, uid):
    def read(path, _site):
        return [replace(s, path=s.path.replace(str(study), WRITTEN_IN)) for s in samples_of(path)]

    terms, start = read_job(study / "second.yaml").spec.terms(), study / "first/model"
    require_fit(read_config(start), terms)
    require_same_preprocessing(start / WEIGHTS_FILE, read_config(start))
    options = DataOptions(study / "data/manifest.csv", 3, None, {}, None)
    holdings, workspace = make_holdings(options, terms, read), Workspace(study / "second")
    assert workspace.begin("second", terms, holdings, start, fresh=False) == (uid, True)


def test_its_silos_train_the_next_round_as_they_would_have(release, study, uid):
    workspace, stop = Workspace(study / "second"), threading.Event()
    first, record = JobFolder(workspace.silo("silo-1"), uid), Record.load(workspace.aggregator, uid)
    charter, checkpoint = first.read_charter(), first.read_checkpoint(first.checkpoint)
    outcome = charter.certified(pb.Certificate.FromString(record.certificate))
    assert outcome.checkpoint_digest == checkpoint.digest
    journal = first.read_journal()
    assert (journal.id, journal.shared) == (charter.members["silo-1"].journal, outcome.step)
    step = checkpoint.plan(charter.terms).step(record.step)
    assert (step.kind, step.round) == (Kind.ROUND, 3)

    sent = []
    for name in charter.members:
        folder = JobFolder(workspace.silo(name), uid)
        shutil.copy(study / "first/model" / WEIGHTS_FILE, folder.start)
        dataset = Dataset(path=folder.manifest)
        settings = AgentSettings(state=folder.state, datasets={"slides": dataset})
        samples = read_samples(dataset, charter.terms, folder, study / "cache", stop)
        assert folder.read_facts() in (None, facts_of(name, samples, charter.terms))
        work, remembered = LocalWork(name, settings, charter, samples, folder), folder.read_memory()
        assert work.frozen_digest == checkpoint.notes.frozen_digest
        sent.append(work.contribution(checkpoint, step, stop))
        assert remembered and remembered.keys() == folder.read_memory().keys()
    weights = [member.weight for member in charter.members.values()]
    totals = {key: np.average([v[key] for v in sent], 0, weights) for key in sent[0]}
    _, findings = checkpoint.after(work.strategy, step, totals)
    assert findings.train_loss == pytest.approx(THIRD_ROUNDS_LOSS[release], rel=0.01)


def test_the_finished_jobs_ledger_audit_log_and_result_open(study):
    state = Workspace(study / "first").silo("silo-1")
    (entry,) = Ledger(state).entries()
    assert total_epsilon([(entry, False)], "patient", 1e-5) == pytest.approx(4, abs=0.1)
    assert len(Ledger(state).marks(entry)) == 10
    assert "unlocked" in {each["event"] for each in verified_entries(state / AUDIT_FILE)}
    assert "first" in render_report(json.loads((study / "first/result.json").read_bytes()))


def test_the_portals_database_opens(study):
    with open_database(UserSideSettings(state=study / "portal")) as database:
        (token,) = Tokens(database).all()
        (case,) = Cases(database, None).page(token.owner, None)
    assert (token.is_curator, case.label) == (True, "malignant")
    assert [(a.content["class"], a.is_wrong) for a in case.answers] == [("benign", True)]
