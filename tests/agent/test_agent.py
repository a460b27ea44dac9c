import threading
from dataclasses import replace

import pytest

from fedsilo.audit import AuditLog, verified_entries
from fedsilo.data.check import check_data
from fedsilo.data.errors import DataError
from fedsilo.data.exclusion import read_exclusion
from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource
from fedsilo.errors import FedsiloError, ReportableError
from fedsilo.spec.settings import AgentSettings, Dataset
from fedsilo_agent import faults
from fedsilo_agent.approval import Decision, decide, verdict_on
from fedsilo_agent.doctor import _check_weights
from fedsilo_agent.folder import DataFacts, JobFolder
from fedsilo_agent.job_data import read_samples
from fedsilo_agent.spending import Account
from jobs import TINY, make_charter, make_signers, make_terms

SIGNERS = make_signers(4)
FACTS = DataFacts(silo=SIGNERS[0].name, images=100, patients=20, version="")
SCORING = {"rounds": 0, "model": TINY | {"startFrom": "earlier"}}
STARTED = TINY | {"startFrom": "study"}


def settings_with(state, **approval):
    return AgentSettings.model_validate({"state": state, "datasets": {}, "approval": approval})


def test_any_change_to_what_was_approved_voids_it(tmp_path):
    charter, settings = make_charter(SIGNERS), settings_with(tmp_path)
    assert verdict_on(charter, FACTS, settings).decision is Decision.PENDING
    decide(charter, settings, Decision.APPROVED, "the privacy officer")
    by_digest = settings_with(tmp_path / "other", digests=[charter.digest.hex()])
    stranger = make_signers(4)[3]
    for approved in (settings, by_digest):
        assert verdict_on(charter, FACTS, approved).decision is Decision.APPROVED
        for changed in (
            make_charter(SIGNERS, terms=make_terms(purpose="Something else")),
            make_charter(SIGNERS, terms=make_terms(secureSum={"threshold": 4})),
            make_charter(SIGNERS, weights=[100, 107, 114, 5]),
            make_charter([*SIGNERS[:3], stranger]),
            make_charter(SIGNERS, uid="job-2"),
        ):
            assert verdict_on(changed, FACTS, approved).decision is Decision.PENDING


@pytest.mark.parametrize(
    ("policy", "job", "breach"),
    [
        ({}, {}, None),
        ({"models": ["test_resnet"], "release": "everyRound"}, {"release": "everyRound"}, None),
        ({"datasets": ["skin"]}, {}, "data set is slides"),
        ({"models": ["resnet18"]}, {}, "model is test_resnet"),
        ({"peers": ["0000-" * 7 + "0000"]}, {}, "silo-001, silo-002, silo-003 are not known"),
        ({"leastThreshold": 4}, {}, "threshold is 3"),
        ({"leastPatients": 21}, {}, "20 training patients"),
        ({}, {"evaluation": {"fewestPatients": 1}}, "scores of 1 patients"),
        ({}, {"release": "everyRound"}, "every round"),
        ({}, {"strategy": {"name": "fedsgd"}}, "strategy is fedsgd"),
        ({"strategies": ["fedsgd"]}, {"strategy": {"name": "fedsgd"}}, None),
        ({}, {"strategy": {"name": "lab.median"}}, "strategy is lab.median"),
        ({}, {"strategy": {"closedFormStart": True}}, "starts with the closed form"),
        ({}, {"training": {"localEpochs": 0.01}}, "only 0.01 epochs"),
        ({}, SCORING, "only scores"),
        ({"allowScoringOnly": True}, SCORING, None),
    ],
)
def test_a_standing_policy(tmp_path, policy, job, breach):
    charter = make_charter(SIGNERS, terms=make_terms(**job))
    known = {"datasets": ["slides"], "peers": list(charter.fingerprints().values())[1:]}
    settings = settings_with(tmp_path, policy=known | policy)
    verdict = verdict_on(charter, FACTS, settings)
    assert verdict.decision is (Decision.PENDING if breach else Decision.APPROVED)
    assert (breach or "standing policy") in verdict.grounds
    decide(charter, settings, Decision.REJECTED, "the privacy officer")
    assert verdict_on(charter, FACTS, settings).decision is Decision.REJECTED


def test_the_audit_log_outlives_a_torn_entry_and_shows_a_removed_one(tmp_path):
    log = AuditLog(tmp_path)
    for number in range(3):
        log.record("sent", bytes=number)
        with log.path.open("ab") as file:
            file.write(b'{"half an ent')
    assert [entry["bytes"] for entry in verified_entries(log.path)] == [0, 1, 2]
    lines = log.path.read_bytes().splitlines(keepends=True)
    log.path.write_bytes(lines[0] + lines[2])
    with pytest.raises(FedsiloError, match="breaks at entry 2"):
        list(verified_entries(log.path))


@pytest.mark.parametrize(
    "typed", ["{a}\n{b}\n", '\ufeffId;Why\r\n"{a}";opted out\r\n\r\n {b} ', "{a}, {b}", "{a} {b}"]
)
def test_an_exclusion_list_as_people_type_it(tmp_path, slides, typed):
    source, listed = DataSource(path=slides), tmp_path / "list"
    samples = check_data(source).samples
    patients = sorted({sample.patient for sample in samples})
    listed.write_text(typed.format(a=patients[0].upper(), b=patients[5]), newline="")
    kept = read_exclusion(listed, source, None).apply(samples)
    assert {sample.patient for sample in kept} == {*patients} - {patients[0], patients[5]}
    # A running job still lists patients whose rows the hospital has deleted.
    write_manifest(tmp_path / "now.csv", kept)
    assert (
        read_exclusion(listed, DataSource(path=tmp_path / "now.csv"), None).apply(samples) == kept
    )
    listed.write_text(patients[0], encoding="utf-16")
    with pytest.raises(DataError, match="UTF-8"):
        read_exclusion(listed, source, None)


def test_a_damaged_decision_waits_for_a_new_one(tmp_path):
    charter, settings = make_charter(SIGNERS), settings_with(tmp_path, everyJob=True)
    decide(charter, settings, Decision.REJECTED, "the privacy officer")
    next(tmp_path.glob("decisions/*.json")).write_text('{"decis')
    assert verdict_on(charter, FACTS, settings).decision is Decision.PENDING
    decide(charter, settings, Decision.REJECTED, "the privacy officer")
    assert verdict_on(charter, FACTS, settings).decision is Decision.REJECTED


def test_a_no_that_the_disk_does_not_give_back_is_not_taken_for_silence(tmp_path):
    charter, settings = make_charter(SIGNERS), settings_with(tmp_path, everyJob=True)
    # This fails for root too, which permissions do not.
    (tmp_path / "decisions").symlink_to("decisions")
    with pytest.raises(OSError, match="symbolic links"):
        verdict_on(charter, FACTS, settings)


@pytest.fixture
def samples(slides):
    return check_data(DataSource(path=slides)).samples


@pytest.fixture
def read(tmp_path):
    """Joins a job with these images, and gives each path's side."""

    def read(uid, samples, name="study", **job):
        write_manifest(manifest := tmp_path / f"{uid}.csv", samples)
        charter = make_charter(SIGNERS, terms=make_terms(**job), uid=uid, name=name)
        folder, dataset = JobFolder(tmp_path, uid), Dataset(path=manifest)
        folder.keep_charter(charter)
        found = read_samples(dataset, charter.terms, folder, tmp_path / "cache", threading.Event())
        if not charter.terms.privacy:
            Account(AgentSettings(state=tmp_path, datasets={"slides": dataset}), charter, found)
        return {sample.path: sample.split for sample in found}

    return read


def test_a_refusal_of_the_data_leaves_without_counts(tmp_path, read, samples):
    with pytest.raises(DataError) as refusal:
        read("first", samples, classes=["benign", "other"])
    told = faults.report(refusal.value, tmp_path / "error.txt")
    assert "not usable" in told and not any(map(str.isdigit, told))
    assert "72 of 144 images" in (tmp_path / "error.txt").read_text()


def test_patients_keep_the_side_that_they_had_in_the_job_that_is_started_from(read, samples):
    first = read("first", samples[:90], privacy={"epsilon": 1})
    # The job in between never sees half of them.
    read("between", samples[48:90], "between", model=TINY | {"startFrom": "study"})
    later = read("later", samples, model=TINY | {"startFrom": "between"}, training={"seed": 7})
    assert first.items() < later.items()
    assert len({side for path, side in later.items() if path not in first}) == 3


@pytest.mark.parametrize("earlier_id", ["", "misspelt {0.patient}"])
def test_a_patient_whose_id_was_added_or_corrected_is_not_new(read, samples, earlier_id):
    # Each patient's last image comes only with the later job.
    before = [replace(s, patient=earlier_id.format(s)) for s in samples if "-03." not in s.path]
    first = read("first", before)
    later = read("later", samples, "later", model=STARTED, training={"seed": 7})
    for sample in samples:
        had = {first.get(other.path) for other in samples if other.patient == sample.patient}
        assert later[sample.path] is next(side for side in Split if side in had)


def test_a_damaged_charter_stops_only_jobs_that_start_from_its_model(tmp_path, read, samples):
    first = read("first", samples[:30])
    read("other", samples[:30], "other")
    (tmp_path / "jobs/other/charter.pb").write_bytes(b"\xff")
    assert read("later", samples[:30], "later", model=STARTED, training={"seed": 7}) == first
    with pytest.raises(ReportableError, match="which patients trained the model of other"):
        read("last", samples[:30], "last", model=TINY | {"startFrom": "other"})
    for uid in ("first", "later", "last"):
        JobFolder(tmp_path, uid).end()
    assert _check_weights(settings_with(tmp_path)).fix is None
