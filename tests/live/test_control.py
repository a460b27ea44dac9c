"""What a hospital decides, and what never leaves it."""

import csv
import json
import shutil
import socket
import urllib.request
from datetime import UTC, datetime, timedelta

from typer.testing import CliRunner

from fedsilo.data.sample import Split
from fedsilo_cli.main import app

MARKER = "zq7marker"


def fedctl(live, name, *words):
    ran = CliRunner().invoke(app, ["agent", *words, "--settings", live.settings_file(name)])
    assert ran.exit_code == 0, (ran.output, ran.exception)
    return json.loads(ran.stdout) if "json" in words else " ".join(ran.stdout.split())


def start_agents(live):
    for name in live.names:
        live.start(name)


def test_nothing_but_the_enlistment_leaves_until_the_hospital_approves(federation):
    live = federation(job={"purpose": "Sort [bold]slides\x1b[2J"}).start_coordinator()
    for name in live.names[:3]:
        live.configure(name, approval={}, keep_model=True)
    start_agents(live)
    for name in live.names[:3]:
        live.wait_for_state(name, "AwaitingApproval")
    assert live.progress.phase == "Approving"
    assert "silo-1 (AwaitingApproval)" in live.progress.message
    assert [entry["what"] for entry in live.audit("silo-1", "sent")] == [
        "name, signing key and number of training images"
    ]

    (job,) = fedctl(live, "silo-1", "jobs", "-o", "json")
    assert (job["digest"], job["decision"]) == (live.progress.charter, "pending")
    words = fedctl(live, "silo-1", "jobs")
    assert "Sort [bold]slides" in words
    assert "\x1b" not in words
    assert "so 1 may drop out" in words
    assert all(silo.fingerprint in words for silo in live.progress.silos)

    fedctl(live, "silo-1", "approve", job["digest"][:16], "--by", "the privacy officer")
    policy = {"datasets": ["slides"], "peers": [member["fingerprint"] for member in job["members"]]}
    approvals = {
        "silo-2": {"digests": [job["digest"].upper()]},
        "silo-3": {"policy": policy | {"allow_supplied_start": True}},
    }
    for name, approval in approvals.items():
        live.kill(name)
        live.configure(name, approval=approval)
    live.absence = 60
    live.kill("aggregator")
    for name in ("aggregator", *approvals):
        live.start(name)
    result = live.finish()
    assert result["rounds"][0]["contributors"] == live.names
    grounds = [live.audit(name, "joined")[0]["approved"] for name in live.names[:3]]
    assert grounds == [
        "by the privacy officer",
        "by its digest in the settings",
        "by the standing policy",
    ]

    live.wait(lambda: live.job_folder("silo-1").has_ended)
    assert live.kept_model_digest("silo-1") == result["modelDigest"]
    own = fedctl(live, "silo-1", "report", "study", "-o", "json")
    assert own["images"] == sum(sample.split is Split.TEST for sample in live.silos["silo-1"])
    assert "entries is whole" in fedctl(live, "silo-1", "audit")
    assert {e["event"] for e in fedctl(live, "silo-1", "audit", "-o", "json")} >= {
        "enrolled",
        "approved",
        "unlocked",
    }


def test_a_hospital_withdraws_at_once(federation):
    live = federation()
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    fedctl(live, "silo-1", "reject", "study")
    rounds = live.finish()["rounds"]
    assert ["silo-1" in done["contributors"] for done in rounds] == [True, False, False]
    assert {entry.get("step") for entry in live.audit("silo-1", "sent")} == {
        None,
        "census",
        "round 1",
    }
    assert [entry["silo"] for entry in live.audit("aggregator", "rejected")] == ["silo-1"]


def test_a_silo_does_not_train_outside_its_hours(federation):
    live = federation(job={"rounds": 1, "secureSum": {"stepTimeoutSeconds": 5}}).start_coordinator()
    start, end = (f"{datetime.now(UTC) + timedelta(hours=h):%H:%M}" for h in (2, 3))
    live.configure("silo-1", training_hours={"start": start, "end": end})
    start_agents(live)
    assert f"only from {start} to {end} UTC" in live.wait_for_state("silo-1", "Queued").message
    assert live.finish()["rounds"][0]["contributors"] == live.names[1:]
    assert 1 not in live.steps_worked("silo-1")


def test_patients_on_the_list_are_left_out_even_in_mid_job(federation):
    live = federation(3).start_coordinator()
    training = [sample for sample in live.silos["silo-1"] if sample.split is Split.TRAIN]
    first, second, *_ = sorted({sample.patient for sample in training})
    (listed := live.folder / "excluded.csv").write_bytes(
        f"\ufeffPatient\r\n{first.upper()}\r\n".encode()
    )
    live.configure(
        "silo-1",
        datasets={"slides": {"path": live.workspace.manifest("silo-1"), "exclude": listed}},
    )
    gate = live.hold("silo-1", 2)
    start_agents(live)
    live.wait_at(gate)
    listed.write_text(f"{first}\n{second}\n")
    live.wait(lambda: len(live.audit("silo-1", "joined")) == 2)
    gate.touch()
    live.finish()
    assert [entry["images"] for entry in live.audit("silo-1", "data-chosen")] == [
        len(training) - 3,
        len(training) - 6,
    ]


def test_no_patient_id_or_file_name_reaches_the_coordinator(federation, slides, tmp_path):
    (hospital := tmp_path / f"{MARKER}-hospital").mkdir()
    rows = list(csv.DictReader(slides.open()))
    for number, row in enumerate(rows):
        shutil.copy(slides.parent / row["path"], hospital / f"{MARKER}-{number}.png")
        row |= {"path": f"{MARKER}-{number}.png", "patient": f"{MARKER}-{row['patient']}"}
    with (hospital / "manifest.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)

    live = federation(data=hospital, job={"evaluation": {}, "training": {"oversampling": 0}})
    received = {name: tmp_path / f"received-{name}" for name in ("hub", "aggregator")}
    for name, path in received.items():
        live.hooks[name].append(("record_received", path))
    live.start_coordinator()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    live.configure("silo-1", metrics_port=port)

    def images(name):
        return [hospital / s.path for s in live.silos[name] if s.split is Split.TRAIN]

    # One broken image is skipped, many stop a silo, and one vanishes before it is decoded.
    images("silo-1")[0].write_bytes(b"")
    spoilt = {path: path.read_bytes() for path in images("silo-2")[:9]}
    for path, content in spoilt.items():
        path.write_bytes(content[:60])
    gate, last = live.hold("silo-3", 1), live.hold("silo-1", 3)
    start_agents(live)
    refusal = live.wait_for_state("silo-2", "Blocked").message
    assert "not usable" in refusal and not any(map(str.isdigit, refusal))
    assert "broken-image: 9" in live.job_folder("silo-2").last_error.read_text()
    for path, content in spoilt.items():
        path.write_bytes(content)
    live.wait_at(gate)
    images("silo-3")[0].unlink()
    gate.touch()
    assert "details are at the hospital" in live.wait_for_state("silo-3", "Blocked").message
    live.wait_at(last)
    last.touch()
    live.finish()

    assert MARKER in live.job_folder("silo-1").problems.read_text()
    assert MARKER in live.job_folder("silo-3").last_error.read_text()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    metrics = direct.open(f"http://127.0.0.1:{port}/metrics").read()
    assert b'fedsilo_agent_score{fedjob="study",score="accuracy",split="test"}' in metrics
    outside = [
        *received.values(),
        *live.workspace.aggregator.rglob("*"),
        *live.workspace.logs.iterdir(),
        *live.workspace.work.glob("silos/*/audit.jsonl"),
    ]
    assert all(path.stat().st_size > 1e6 for path in received.values())
    for content in (metrics, *(path.read_bytes() for path in outside if path.is_file())):
        assert MARKER.encode() not in content
