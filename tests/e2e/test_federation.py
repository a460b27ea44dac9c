"""One federation's life on a real cluster. Each test starts where the last one ended."""

import json
import re
import time
from pathlib import Path

import pytest

from charts.monitoring import dashboard
from e2e.cohorts import MODEL, OWN_COLUMNS, OWN_LABELS, Cohort
from e2e.federation import MANAGED, SILOS
from e2e.kube import of, offer_gpus, until
from fedsilo.data.sample import Split

JOB, SECOND_JOB = "breast", "second"
# Enough that the job is still running when the last of the faults comes.
ROUNDS = 12


def awaiting_approval(status):
    return {silo.name for silo in status.silos if silo.state == "AwaitingApproval"}


def test_two_managed_silos_and_two_hospitals_enrol(federation):
    federation.fill_volumes()
    federation.release_operator("install")
    kept = federation.coordinator.admin.folder / "fedsilo-ca.yaml"
    assert kept.stat().st_mode & 0o777 == 0o600
    for name in MANAGED:
        federation.add_managed(name)
    own_words = {"columns": OWN_COLUMNS, "labels": OWN_LABELS, "exclude": "breast/opted-out.txt"}
    federation.north.install_by_values(
        federation.invite("north"), federation.image_values, own_words
    )
    federation.south.install_by_command(federation.invite("south"))
    federation.await_connected()
    assert len(set(federation.fingerprints().values())) == len(SILOS)


def test_an_invitation_works_once(federation):
    stranger, before = federation.stranger, federation.silos()["north"]
    stranger.install_by_command(federation.commands["north"])
    until("the refusal", lambda: "invitation was turned down" in stranger.logs("agent"))
    assert not stranger.pods("agent")[0]["status"]["containerStatuses"][0]["ready"]
    after = federation.silos()["north"]
    assert (after.fingerprint, after.certificate) == (before.fingerprint, before.certificate)
    stranger.helm("uninstall", "silo-agent")


def test_the_doctor_finds_nothing_wrong_and_gives_the_fingerprint(federation):
    said = federation.north.follow("rollout status")
    assert {"data", "weights", "disk"} <= set(re.findall(r"^ok +(\w+)", said, re.M))
    assert federation.fingerprints()["north"] in said


def test_a_job_says_that_it_waits_for_a_gpu_and_starts_when_there_is_one(federation):
    federation.add_job(
        JOB,
        model={"name": MODEL, "train": "all", "imageSize": 64, "weights": "relayed"},
        rounds=ROUNDS,
        training={"batchSize": 16, "learningRate": 0.0003},
        # Every sum needs every silo, so no fault may cost a silo's images.
        secureSum={"threshold": len(SILOS)},
        aggregator={"resources": {"limits": {"nvidia.com/gpu": 1}}},
    )
    status = federation.await_job(JOB, "the wait for a GPU", lambda s: s.reason == "NoGpuFree")
    assert status.phase == "Pending"
    assert "nvidia.com/gpu" in federation.coordinator.fedctl("status", JOB)
    offer_gpus(1)
    status = federation.await_job(
        JOB, "the wait for approval", lambda s: awaiting_approval(s) == {"north", "south"}
    )
    assert {silo.name: silo.images for silo in status.silos} == {
        name: len(cohort.side(Split.TRAIN)) for name, cohort in federation.cohorts.items()
    }


def test_one_hospital_approves_by_command_and_one_by_its_values(federation):
    offer = federation.north.offered(JOB)
    assert offer["decision"] == "pending"
    assert {m["name"]: m["fingerprint"] for m in offer["members"]} == federation.fingerprints()
    assert offer["digest"] in federation.north.follow("silo-agent -- fedctl agent jobs")
    federation.north.follow("agent approve", {"DIGEST": offer["digest"][:16]})
    status = federation.await_job(JOB, "one approval", lambda s: awaiting_approval(s) == {"south"})
    assert status.round == 0
    federation.south.upgrade(approval={"digests": [federation.south.offered(JOB)["digest"]]})
    assert federation.await_job(JOB, "round 1", lambda s: s.round >= 1).charter == offer["digest"]


def test_fedctl_logs_prints_the_running_aggregators_log(federation):
    coordinator = federation.coordinator
    printed = coordinator.fedctl("logs", JOB)
    assert printed and coordinator.logs("aggregator").startswith(printed)
    assert coordinator.fedctl("logs", JOB, "--tail", "1").count("\n") == 1


def assert_goes_on(federation, before):
    def has_advanced(status):
        assert status.round >= before.round, "A finished round was lost."
        return status.round > before.round or status.round == ROUNDS

    assert federation.await_job(JOB, "another round", has_advanced).charter == before.charter


def test_the_job_goes_on_after_the_aggregator_and_the_operator_are_deleted(federation):
    coordinator, old = federation.coordinator, federation.coordinator.pod_names("aggregator")
    coordinator.kubectl("delete", "pod", *old, *coordinator.pod_names("operator"))
    before = federation.job(JOB)
    assert 0 < before.round < ROUNDS
    until("a new aggregator", lambda: coordinator.pod_names("aggregator") - old)
    assert_goes_on(federation, before)
    # The old aggregator may have finished one round more than its last report said.
    assert_goes_on(federation, federation.job(JOB))


def test_the_job_goes_on_after_a_helm_upgrade_that_replaces_every_pod(federation):
    coordinator, components = federation.coordinator, ("operator", "hub", "aggregator", "agent")
    old = {name for component in components for name in coordinator.pod_names(component)}
    fingerprints, before = federation.fingerprints(), federation.job(JOB)
    assert before.round < ROUNDS
    federation.release_operator("upgrade", logLevel="debug")
    until(
        "the old pods to go",
        lambda: not old & {pod["metadata"]["name"] for pod in coordinator.get("pods")["items"]},
    )
    assert_goes_on(federation, before)
    assert_goes_on(federation, federation.job(JOB))
    assert federation.fingerprints() == fingerprints


def test_no_patient_or_file_is_named_at_the_coordinator(federation):
    coordinator = federation.coordinator
    seen = coordinator.kubectl("get", "federatedjobs,silos,events", "-o", "json")
    seen += "".join(coordinator.logs(component) for component in ("operator", "hub", "aggregator"))
    samples = [sample for cohort in federation.cohorts.values() for sample in cohort.samples]
    # Whole words, so that a part of a uid does not count.
    words = set(re.findall(r"[\w-]+", seen))
    assert "north" in words
    assert not words & {sample.patient for sample in samples}
    assert not any(Path(sample.path).suffix in seen for sample in samples)


def test_the_pulled_model_scores_the_same_under_evaluate(federation):
    for number in range(1, ROUNDS + 1):
        federation.await_job(JOB, f"round {number}", lambda s, number=number: s.round >= number)
    federation.follow("fedctl wait")
    checkout = federation.coordinator.admin.folder
    model, held_out = checkout / "runs/breast-model", checkout / "held-out"
    result = json.loads((model / "result.json").read_text())
    assert [(r["round"], r["contributors"]) for r in result["rounds"]] == [
        (number, SILOS) for number in range(1, ROUNDS + 1)
    ]
    assert result["rounds"][-1]["trainLoss"] < result["rounds"][0]["trainLoss"]
    Cohort([s for c in federation.cohorts.values() for s in c.side(Split.TEST)]).lay_out(held_out)
    said = federation.follow(
        "fedctl evaluate", {"held-out/": "held-out/slides.csv -o json >s.json"}
    )
    assert JOB in said
    scores = json.loads((checkout / "s.json").read_text())
    reported = json.loads(federation.coordinator.fedctl("status", JOB, "-o", "json"))["status"]
    assert {"accuracy", "patientAccuracy", "auc"} <= reported["test"].keys()
    assert {name: scores[name] for name in reported["test"]} == pytest.approx(
        reported["test"], abs=1e-3
    )
    assert scores["confusion"] == result["scores"]["federated"]["confusion"]


def test_prometheus_has_scraped_every_component(federation, prometheus):
    seen = {(s["namespace"], s["component"]) for s in prometheus.ever("fedsilo_build_info")}
    own = {(federation.coordinator.name, c) for c in ("operator", "hub", "aggregator", "agent")}
    assert seen >= own | {(federation.north.name, "agent"), (federation.south.name, "agent")}
    rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


@pytest.mark.parametrize("audience", ["coordinator", "hospital"])
def test_every_query_of_the_dashboard_returns_data(federation, prometheus, audience):
    namespace = federation.coordinator if audience == "coordinator" else federation.north
    prometheus.assert_fills(dashboard(audience), {"namespace": namespace.name, "fedjob": JOB})


def test_a_hospital_keeps_its_identity_through_an_uninstall(federation):
    south, fingerprint = federation.south, federation.fingerprints()["south"]
    values = json.loads(south.helm("get", "values", "silo-agent", "-o", "json"))
    south.helm("uninstall", "silo-agent")
    until("the agent to go", lambda: not south.get("pods", of("agent"))["items"])
    del values["invitation"]
    south.helm("install", "silo-agent", "charts/silo-agent", values=values)
    until("the same fingerprint", lambda: fingerprint in south.logs("agent"))
    assert JOB in {entry.get("job") for entry in json.loads(south.agent("audit", "-o", "json"))}


def test_a_standing_policy_lets_a_job_start_at_once(federation, capsys):
    policy = {"datasets": ["breakhis"], "peers": list(federation.fingerprints().values())}
    for hospital in (federation.north, federation.south):
        hospital.upgrade(approval={"policy": policy})
        until("the agent", lambda hospital=hospital: "This is" in hospital.logs("agent"))
    # It is not in silo.yaml, and a silo that had not enrolled yet would still need it.
    assert federation.north.get("secret", "silo-agent-invitation")["data"]["invitation"]
    federation.await_connected()
    began = time.monotonic()
    federation.add_job(SECOND_JOB, model={"name": MODEL}, rounds=10_000, secureSum={"threshold": 4})
    federation.await_job(SECOND_JOB, "training", lambda s: s.phase == "Running")
    running = time.monotonic() - began
    federation.await_job(SECOND_JOB, "round 1", lambda s: s.round >= 1)
    with capsys.disabled():
        print(  # noqa: T201
            f"\nFrom kubectl apply: running after {running:.0f} s, "
            f"first round finished after {time.monotonic() - began:.0f} s."
        )
    assert federation.north.offered(SECOND_JOB)["grounds"] == "by the standing policy"


def test_deleting_jobs_with_the_operator_down_removes_all_but_the_model(federation):
    coordinator = federation.coordinator
    assert {"Pod", "Service", "Secret", "PersistentVolumeClaim"} <= federation.made_for(SECOND_JOB)
    coordinator.kubectl("scale", "deployment", of("operator"), "--replicas=0")
    until("the operator to go", lambda: not coordinator.get("pods", of("operator"))["items"])
    coordinator.kubectl("delete", "federatedjob", JOB, SECOND_JOB)
    until(
        "its objects to go", lambda: not federation.made_for(JOB) | federation.made_for(SECOND_JOB)
    )
    coordinator.kubectl("scale", "deployment", of("operator"), "--replicas=1")
    until("the store", lambda: JOB in coordinator.fedctl("model", "list"))
    first, again = coordinator.admin.folder / "runs/breast-model", federation.folder / "again"
    coordinator.fedctl("model", "pull", JOB, "--out", again)
    assert {path.name: path.read_bytes() for path in again.iterdir()} == {
        path.name: path.read_bytes() for path in first.iterdir()
    }
