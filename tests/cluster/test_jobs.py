"""Jobs and managed silos whose pods never run."""

import json
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from cluster.hospital import enrol
from cluster.installation import eventually
from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api, ApiError
from fedsilo.spec.base import parse
from fedsilo.spec.settings import AgentSettings

CHILDREN = (kinds.DEPLOYMENT, kinds.SERVICE, kinds.SECRET, kinds.CONFIG_MAP, kinds.CLAIM)
STARTED = {"members": ["trio-0", "trio-1", "trio-2"]}


@pytest.fixture(scope="module")
def trio(site):
    return enrol(site, "trio", 3)


def start(site, name, **spec):
    site.add_job(name, "trio", **spec)
    site.until(site.job, name, **STARTED)
    eventually(lambda: site.job(name).aggregator)


def pod_of(site, kind, name):
    return site.child(kinds.DEPLOYMENT, kind, name)["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("study", "spec", "phase", "reason", "words"),
    [
        ("nobody", {}, "Pending", "TooFewSilos", "matches no silo"),
        ("trio", {"secureSum": {"threshold": 4}}, "Pending", "ImpossibleThreshold", "Use 3"),
        ("trio", {"model": {"name": "densnet201"}}, "Failed", "InvalidSpec", "mean densenet201?"),
        (
            "trio",
            {"model": {"name": "resnet18", "startFrom": "x"}},
            "Pending",
            "NoSuchModel",
            " x.",
        ),
        (
            "trio",
            {"aggregator": {"resources": {"requests": {"nvidia.com/gpu": 1}}}},
            "Pending",
            "KubernetesRefused",
            "Limit must be set",
        ),
    ],
)
def test_the_status_and_an_event_say_why_nothing_moves(
    site, trio, study, spec, phase, reason, words
):
    name = reason.lower()
    site.add_job(name, study, **spec)
    status = site.until(site.job, name, phase=phase, reason=reason, observed_generation=1)
    assert words in status.message
    query = f"involvedObject.name={name},reason={reason},type=Warning"
    assert eventually(lambda: site.api.all(kinds.EVENT, fieldSelector=query))
    site.kubectl("delete", "fedjob", name)


def test_members_are_fixed_once_all_that_match_have_enrolled(site):
    enrol(site, "slow", 3)
    site.add_silo("laggard", "slow")
    site.add_job("patient", "slow")
    assert "laggard" in site.until(site.job, "patient", reason="SilosNotEnrolled").message
    site.kubectl("label", "silo", "laggard", "study-")
    site.until(site.job, "patient", members=["slow-0", "slow-1", "slow-2"])
    site.kubectl("label", "silo", "slow-0", "study-")
    patch = json.dumps({"spec": {"silos": {"selector": {"matchLabels": {"study": "trio"}}}}})
    answer = site.kubectl("patch", "fedjob", "patient", "--type=merge", "-p", patch, check=False)
    assert "members are fixed" in answer.stderr
    assert site.job("patient").members == ["slow-0", "slow-1", "slow-2"]


def test_the_aggregator_is_placed_as_asked_and_moves_when_asked(site, trio):
    placement = {
        "resources": {"limits": {"nvidia.com/gpu": 1, "cpu": 0.5}},
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "storage": {"size": "1Gi"},
    }
    start(site, "placed", aggregator=placement)
    # The namespace enforces the restricted Pod Security Standard.
    pod = site.pod("placed")["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1", "cpu": "500m"}
    assert pod["nodeSelector"] == {"pool": "gpu"}
    assert placement["tolerations"][0] in pod["tolerations"]
    claim = site.child(kinds.CLAIM, kinds.JOB, "placed")
    assert claim["spec"]["resources"]["requests"] == {"storage": "1Gi"}
    site.api.merge(kinds.JOB, "placed", {"spec": {"aggregator": {"nodeSelector": None}}})
    eventually(lambda: "nodeSelector" not in pod_of(site, kinds.JOB, "placed"))


def test_a_pods_trouble_reaches_the_jobs_status(site, trio):
    start(site, "troubled")
    waiting = {"name": "aggregator", "image": "nowhere:1", "imageID": "", "restartCount": 0}
    waiting |= {"ready": False, "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    status = {"containerStatuses": [waiting]}
    site.api.merge(kinds.POD, kinds.name_of(site.pod("troubled")), {"status": status}, "status")
    site.until(site.job, "troubled", reason="ImageNotFound")
    shown = " ".join(site.fedctl("status", "troubled").stdout.split())
    assert "nowhere:1 cannot be pulled" in shown
    assert "Must act the coordinator" in shown


def test_what_is_deleted_or_edited_is_mended(site, trio):
    start(site, "mended")
    site.kubectl("scale", "deployment", "--replicas=0", "-l", f"{kinds.JOB_LABEL}=mended")
    eventually(lambda: site.child(kinds.DEPLOYMENT, kinds.JOB, "mended")["spec"]["replicas"] == 1)
    for kind in CHILDREN:
        old = site.child(kind, kinds.JOB, "mended")
        site.api.delete(kind, old)

        def replacement(kind=kind, old=old):
            new = site.child(kind, kinds.JOB, "mended")
            return new and new["metadata"]["uid"] != old["metadata"]["uid"]

        assert eventually(replacement)


def test_a_job_that_loses_its_progress_says_so(site, trio):
    start(site, "bereft")
    site.api.merge(kinds.JOB, "bereft", {"status": {"round": 1}}, "status")
    site.kubectl("wait", "fedjob/bereft", "--for=condition=Approved")
    site.api.delete(kinds.CLAIM, site.child(kinds.CLAIM, kinds.JOB, "bereft"))
    assert site.until(site.job, "bereft", phase="Failed").reason == "VolumeLost"


async def test_suspending_stops_the_aggregator_and_withdraws_the_offer(site, trio):
    hospital, credentials = trio[0]
    start(site, "paused", purpose="Prüfung 1e-3 \u2028 null")
    stream = hospital.offers(credentials)

    async def until_offered(wanted):
        while True:
            found = [job for job in (await anext(stream)).jobs if job.name == "paused"]
            if bool(found) == wanted:
                return found

    (offer,) = await until_offered(True)
    settings = site.child(kinds.CONFIG_MAP, kinds.JOB, "paused")["data"]["settings.yaml"]
    assert offer.terms.decode() == yaml.safe_load(settings)["offeredTerms"]
    site.fedctl("suspend", "paused")
    await until_offered(False)
    assert site.job("paused").phase == "Suspended"
    assert site.child(kinds.DEPLOYMENT, kinds.JOB, "paused")["spec"]["replicas"] == 0
    assert site.child(kinds.CLAIM, kinds.JOB, "paused")
    site.fedctl("resume", "paused")
    assert await until_offered(True) == [offer]
    await stream.aclose()


def test_a_finished_job_is_deleted_after_its_ttl(site):
    site.add_job("brief", "trio", model={"name": "nonesuch"})
    site.until(site.job, "brief", phase="Failed")
    site.api.merge(kinds.JOB, "brief", {"spec": {"ttlSecondsAfterFinished": 2}})
    assert eventually(lambda: not site.api.find(kinds.JOB, "brief"))


def test_a_managed_silo_mounts_its_data_read_only_and_is_invited_anew_on_a_new_volume(site):
    datasets = {
        "slides": {"claimName": "archive", "path": "a/list.csv", "labels": {"yes": 1}},
        "skin": {"claimName": "archive"},
    }
    site.add_silo(
        "own", "none", managed={"datasets": datasets, "resources": {"limits": {"cpu": 2.5}}}
    )
    first = site.until(site.silo, "own", phase="Invited").invitation
    pod = pod_of(site, kinds.SILO, "own")
    claims = [volume.get("persistentVolumeClaim") for volume in pod["volumes"]]
    assert claims.count({"claimName": "archive", "readOnly": True}) == 1
    mounts = pod["containers"][0]["volumeMounts"]
    assert {m["mountPath"] for m in mounts if m.get("readOnly")} == {"/data/slides", "/data/skin"}
    typed = site.child(kinds.CONFIG_MAP, kinds.SILO, "own")["data"]["settings.yaml"]
    settings = parse(AgentSettings, yaml.safe_load(typed), "settings")
    assert (settings.threads, settings.approval.every_job) == (2, True)
    slides = settings.datasets["slides"]
    assert (str(slides.path), slides.labels) == ("/data/slides/a/list.csv", {"yes": "1"})
    assert "managed silo" in site.fedctl("silo", "invite", "own", check=False).stderr

    site.api.delete(kinds.CLAIM, site.child(kinds.CLAIM, kinds.SILO, "own"))
    eventually(lambda: site.silo("own").invitation.serial != first.serial)
    site.fedctl("silo", "revoke", "own")
    eventually(lambda: not site.child(kinds.DEPLOYMENT, kinds.SILO, "own"))


def test_fedctl_has_kubectls_habits(site, trio):
    start(site, "listed")
    assert any(line.startswith("listed ") for line in site.fedctl("list").stdout.splitlines())
    resource = yaml.safe_load(site.fedctl("status", "listed", "-o", "yaml").stdout)
    assert resource["status"]["members"] == STARTED["members"]
    assert not {"finalizers", "annotations"} & resource["metadata"].keys()
    for arguments, code, words in (
        (("status", "lsted"), 1, "Did you mean listed?"),
        (("wait", "listed", "--timeout", "1s"), 1, "Timed out"),
        (("wait", "listed", "--timeout", "soon"), 2, "such as 90s"),
        (("list", "--context", "absent"), 1, "absent"),
        (("model", "pull", "listed"), 1, "none runs"),
    ):
        answer = site.fedctl(*arguments, check=False)
        assert (answer.returncode, words in answer.stderr) == (code, True), answer.stderr


def test_the_operators_metrics(site, trio):
    start(site, "counted")
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{site.ports['metrics']}") as page:
        lines = [line.split() for line in page.read().decode().splitlines() if line[0] != "#"]
    value = {name: float(number) for name, number in lines}
    assert value['fedsilo_operator_jobs{phase="Pending"}'] >= 1
    assert value['fedsilo_operator_silos{phase="Offline"}'] >= 2
    assert value['fedsilo_operator_reconcile_seconds_count{kind="FederatedJob"}'] >= 1
    assert 89 < value['fedsilo_silo_certificate_days_left{silo="trio-1"}'] <= 90
    assert value["fedsilo_ca_days_left"] > 3650


@pytest.mark.parametrize(
    ("account", "right"),
    [
        ("hub", ("get", "secrets")),
        ("hub", ("update", "silos.fedsilo.dev")),
        ("operator", ("list", "secrets", "--all-namespaces")),
        ("workload", ("list", "pods")),
    ],
)
def test_no_account_has_more_rights_than_it_needs(site, account, right):
    user = f"system:serviceaccount:{site.namespace}:fedsilo-{account}"
    assert site.kubectl("auth", "can-i", *right, "--as", user, check=False).stdout.strip() == "no"


@pytest.mark.parametrize(("role", "may_act"), [("viewer", False), ("researcher", True)])
def test_the_roles_for_people(site, trio, role, may_act):
    start(site, role)
    site.kubectl("create", "serviceaccount", role)
    binding = (f"--role=fedsilo-{role}", f"--serviceaccount={site.namespace}:{role}")
    site.kubectl("create", "rolebinding", role, *binding)
    login = ("--kubeconfig", site.kubeconfig_of(role))
    assert "Starting" in site.fedctl("logs", role, *login).stdout
    assert (site.fedctl("suspend", role, *login, check=False).returncode == 0) == may_act
    assert "forbidden" in site.fedctl("silo", "revoke", "trio-0", *login, check=False).stderr
    with pytest.raises(ApiError, match="404" if may_act else "403"):
        Api.connect(site.namespace, file=login[1]).forward("absent", 9091)
