"""Real aggregators and agents: two managed silos, one invited hospital, and models in S3."""

import json
import os
import secrets
import subprocess

import boto3
import pytest

from cluster.installation import (
    BIN,
    Installation,
    eventually,
    free_port,
    is_listening,
    run,
)
from cluster.pod_runner import PodRunner
from cluster.remote import approve, remote_agent
from fedsilo.audit import verified_entries
from fedsilo.cluster import kinds
from fedsilo.data.synthetic import generate_images
from fedsilo.errors import FedsiloError
from fedsilo_cli.cluster.models import choose_model
from jobs import TINY

BUCKET = "models"


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    port, password, folder = free_port(), secrets.token_hex(8), tmp_path_factory.mktemp("minio")
    env = {"MINIO_ROOT_USER": "fedsilo", "MINIO_ROOT_PASSWORD": password}
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    command = ["minio", "server", folder / "data", "--address", f"127.0.0.1:{port}", "--quiet"]
    server = subprocess.Popen(command, env=os.environ | env | quiet | {"HOME": str(folder)})
    try:
        eventually(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}", password
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def bucket(minio):
    endpoint, password = minio
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "fedsilo")
        patch.setenv("AWS_SECRET_ACCESS_KEY", password)
        yield boto3.resource("s3", endpoint_url=endpoint, region_name="us-east-1").Bucket(BUCKET)


@pytest.fixture(scope="module")
def live(crds, minio, bucket, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    for seed, name in enumerate(("north", "south", "remote", "own")):
        generate_images(folder / name, patients=12, images_per_patient=2, size=32, seed=seed)
    values = (f"store.s3.bucket={BUCKET}", f"store.s3.endpoint={minio[0]}", "store.s3.prefix=ours")
    claims = {name: folder / name for name in ("north", "south")}
    # So short that certificates are renewed while jobs run.
    with (
        Installation(folder, *values, certificateSeconds=50) as site,
        PodRunner(site, claims | {"own": folder / "own"}),
    ):
        site.start_operator()
        site.start_hub()
        for name in claims:
            datasets = {"slides": {"claimName": name, "path": "manifest.csv"}}
            site.add_silo(name, "live", managed={"datasets": datasets})
        with remote_agent(site, "live", slides=folder / "remote" / "manifest.csv"):
            yield site


@pytest.fixture(scope="module")
def first(live, bucket):
    """A job that is held up in every way in turn, and what was seen meanwhile."""
    seen = {}
    live.add_job("first", "live", rounds=30, purpose="A <b>test</b> | of *text*.")
    live.until(live.job, "first", 120, reason="AwaitingApproval")
    eventually(lambda: "remote (AwaitingApproval)" in live.job("first").message)
    seen["unapproved"] = live.fedctl("status", "first").stdout
    seen["charter"] = live.job("first").charter
    approve(live, "first")
    eventually(lambda: live.job("first").round >= 1)
    live.fedctl("suspend", "first")
    seen["suspended"] = live.until(live.job, "first", phase="Suspended")
    for program in (live.operator, live.hub):
        program.kill()
    live.start_operator()
    live.start_hub()
    live.fedctl("resume", "first")
    seen["no bucket"] = live.until(live.job, "first", 120, reason="StoreFailed")
    bucket.create()
    seen["wait"] = live.fedctl("wait", "first", "--timeout", "2m").stdout
    seen["end"] = live.job("first")
    return seen


def test_the_status_names_who_has_not_approved(first):
    lines = [" ".join(line.split()) for line in first["unapproved"].splitlines()]
    assert "Must act remote" in lines
    assert any(line.startswith("remote AwaitingApproval") for line in lines)
    assert any("Each sum needs 3 of 3 silos" in line for line in lines)


def test_a_job_outlives_suspension_and_the_death_of_operator_and_hub(first):
    assert first["suspended"].round >= 1
    assert first["wait"].startswith("Succeeded")
    end = first["end"]
    assert (end.round, end.members) == (30, ["north", "remote", "south"])
    assert end.charter == first["charter"]
    true = {condition.type for condition in end.conditions if condition.status == "True"}
    assert true == {"Started", "Approved", "Finished", "Succeeded"}


def test_a_job_does_not_succeed_until_its_model_is_stored(first, bucket):
    assert first["no bucket"].phase == "Waiting"
    assert "NoSuchBucket" in first["no bucket"].message
    keys = {found.key for found in bucket.objects.all()}
    assert f"ours/{first['end'].model}/model.safetensors" in keys


def test_a_finished_job_gives_back_its_pod_and_volume(live, first):
    for kind in (kinds.DEPLOYMENT, kinds.SERVICE, kinds.SECRET, kinds.CONFIG_MAP, kinds.CLAIM):
        eventually(lambda kind=kind: not live.child(kind, kinds.JOB, "first"))
    reasons = [line.split()[1] for line in live.fedctl("logs", "first").stdout.splitlines()]
    assert reasons.index("AwaitingApproval:") < reasons.index("Suspended:")
    assert reasons[-1] == "Succeeded:"
    assert "has ended" in live.fedctl("resume", "first", check=False).stderr


def test_real_agents_renew_their_certificates_and_stay_connected(live, first):
    for name in first["end"].members:
        eventually(lambda name=name: live.silo(name).previous_serial)
        assert live.until(live.silo, name, certificate_used=True, phase="Connected").is_enrolled


def test_a_job_warms_up_on_the_coordinators_images_and_lends_them(live, first):
    live.add_job(
        "lent",
        "live",
        model=TINY,
        rounds=1,
        strategy={"name": "semi-supervised"},
        coordinatorSet={"shareable": True, "warmUpEpochs": 1},
        coordinatorData={"claimName": "own", "path": "manifest.csv"},
    )
    approve(live, "lent")
    live.fedctl("wait", "lent", "--timeout", "3m")
    live.store.pull(choose_model(live.api, live.store, "lent", None), live.folder / "lent")
    (only,) = json.loads((live.folder / "lent" / "result.json").read_text())["rounds"]
    assert only["losses"]
    assert "| Strategy | self-training |" in (live.folder / "lent" / "MODEL_CARD.md").read_text()


def test_a_start_that_does_not_fit_fails_the_job(live, first):
    model = {"name": "test_resnet", "startFrom": "first"}
    live.add_job("misfit", "live", model=model, classes=["malignant", "benign"])
    answer = live.fedctl("wait", "misfit", "--timeout", "1m", check=False)
    assert answer.returncode == 1
    assert "the same classes in the same order" in answer.stderr


def test_a_namesake_starts_from_the_deleted_jobs_model_and_spares_it(live, first, tmp_path):
    live.kubectl("delete", "fedjob", "first")
    earlier = choose_model(live.api, live.store, "first", None)
    assert earlier.id == first["end"].model
    model = {"name": "test_resnet", "imageSize": 32, "startFrom": "first"}
    live.add_job("first", "live", model=model, rounds=1, ttlSecondsAfterFinished=0)
    with pytest.raises(FedsiloError, match="first has no model"):
        choose_model(live.api, live.store, "first", None)
    approve(live, "first")
    assert live.job("first").start_model == earlier.id
    eventually(lambda: not live.api.find(kinds.JOB, "first"))

    assert [stored == earlier for stored in live.store.models("first")] == [True, False]
    live.store.pull(earlier, tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["scores"]["federated"]["accuracy"] == first["end"].test["accuracy"]
    assert list(verified_entries(tmp_path / "audit.jsonl"))[-1]["event"] == "model-received"
    assert r"A \<b\>test\</b\> \| of \*text\*." in (tmp_path / "MODEL_CARD.md").read_text()
    data = live.folder / "north" / "manifest.csv"
    scores = run(BIN / "fedctl", "evaluate", tmp_path, "--data", data, "-o", "json").stdout
    assert json.loads(scores)["images"] == 24
