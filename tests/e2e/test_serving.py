"""Serving in real pods, on the federation and the model that test_federation.py leaves."""

import json
import re
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest

from charts.monitoring import dashboard
from cluster.portal_user import PortalUser
from e2e.cohorts import CLASSES, MODEL
from e2e.kube import until
from e2e.test_federation import JOB
from fedsilo.cluster import kinds

NAME = "tumours"
SMALL = {"requests": {"cpu": "50m", "memory": "256Mi"}}


@contextmanager
def forwarded(namespace, service):
    command = ["kubectl", "-n", namespace.name, "port-forward", f"service/{service}", ":8080"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://{process.stdout.readline().split()[2]}"
        finally:
            process.kill()


def status_when(federation, what, holds):
    def probe():
        status = kinds.service_status(federation.coordinator.get("modelservice", NAME))
        return holds(status) and status

    return until(what, probe)


@pytest.fixture(scope="module")
def image(federation):
    return Path(federation.cohorts["east"].samples[0].path).read_bytes()


@pytest.fixture(scope="module")
def users(federation):
    """Both stacks start together, as each takes a while."""
    coordinator, north = federation.coordinator, federation.north
    (uid,) = re.findall(r"jobs/([-0-9a-f]+)/model", north.agent("report", JOB).replace("\n", ""))
    own = {"enabled": True, "model": {"jobUid": uid}, "offerAs": "kept", "resources": SMALL}
    north.helm(
        "upgrade", "silo-agent", "charts/silo-agent", "--reuse-values", values={"serving": own}
    )
    template = {"dataset": "breakhis", "classes": CLASSES, "model": {"name": MODEL}}
    spec = {
        "model": {"job": JOB},
        "replicas": 1,
        "retraining": {"wrongAnswers": 2, "template": template | {"secureSum": {"threshold": 4}}},
    }
    coordinator.apply(kinds.MODEL_SERVICE.new({"name": NAME}, spec=spec))
    status_when(federation, "the service", lambda status: status.reason == "Serving")
    north.await_rollout()
    portal, sidecar = f"{NAME}-portal", ("deploy/silo-agent", "-c", "serving")
    with ExitStack() as stack:
        url = stack.enter_context(forwarded(coordinator, portal))
        add = ("--", "fedctl", "token", "add")
        found = {
            name: PortalUser(url, coordinator.kubectl("exec", f"service/{portal}", *add, name))
            for name in ("ann", "bob")
        }
        url = stack.enter_context(forwarded(north, "silo-agent-portal"))
        yield found | {"north": PortalUser(url, north.kubectl("exec", *sidecar, *add, "nora"))}


def test_a_hospitals_own_copy_answers_alike_and_its_agent_sees_what_is_kept(
    federation, users, image
):
    until("the hospital's model", lambda: users["north"]("GET", "tools")["items"][0]["available"])
    (own,), (central,) = (
        users["north"].ask("model", image)["answers"],
        users["ann"].ask(NAME, image)["answers"],
    )
    assert own["probabilities"] == pytest.approx(central["probabilities"], abs=1e-4)
    users["north"].correct("model", image, next(name for name in CLASSES if name != own["class"]))
    check = ("exec", "deploy/silo-agent", "--", "fedctl", "data", "check", "/data/kept", "-ojson")
    assert json.loads(federation.north.kubectl(*check, check=False))["images"] == 1


def test_feedback_starts_a_job_that_hospitals_must_approve(federation, users, image):
    case, _ = (users[name].correct(NAME, image) for name in ("ann", "bob"))
    before = status_when(federation, "retraining", lambda status: status.retraining)
    job = before.retraining.job
    for hospital in (federation.north, federation.south):
        offer = until("the offer", partial(hospital.offered, job))
        assert offer["decision"] == "pending"
        hospital.agent("approve", offer["digest"][:16])
    (ended,) = status_when(federation, "the verdict", lambda status: status.history).history
    assert ended.outcome in ("Promoted", "Worse"), ended.message
    versions = [before.model, ended.model][: 1 + (ended.outcome == "Promoted")]
    until("the answers", lambda: [version for version, _ in users["ann"].answers(case)] == versions)
    assert users["ann"].ask(NAME, image)["answers"][0]["modelVersion"] == versions[-1]


def test_every_query_of_the_serving_dashboard_returns_data(federation, prometheus, users):
    chosen = {"namespace": federation.coordinator.name, "tool": NAME}
    prometheus.assert_fills(dashboard("serving"), chosen)
    assert prometheus.now(f'fedsilo_replica_model_info{{namespace="{federation.north.name}"}}')
