import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

from charts.helm import CHARTS, Refused, program, render, the
from fedsilo.spec.documents import read_settings
from fedsilo.spec.settings import AgentSettings

LEAST = {"invitation": "fedsilo1.token", "datasets": {"breast": {"claimName": "pathology"}}}
EVERYTHING = {
    "invitation": "fedsilo1.token",
    "hub": "gateway.example:8443",
    "datasets": {
        "breast": {
            "claimName": "pathology",
            "subPath": "studies/breast",
            "path": "/lists/slides.xlsx",
            "columns": {"patient": "MRN"},
            "labels": {"no": "benign", "01": "malignant", "unclear": ""},
            "exclude": "opted-out.txt",
        },
    },
    "approval": {
        "digests": ["1e" + "0" * 62],
        "policy": {
            "datasets": ["breast"],
            "peers": ["-".join(["0a1b"] * 8)],
            "models": ["resnet18"],
            "leastThreshold": 4,
            "release": "everyRound",
            "leastPatients": 20,
            "allowSuppliedStart": True,
            "allowSuppliedImages": True,
            "allowScoringOnly": True,
            "strategies": ["fedsgd"],
        },
        "everyJob": True,
    },
    "privacy": {"maxEpsilon": 8, "delta": 1e-6, "unit": "image", "maxHeldOut": 0},
    "trainingHours": {
        "start": "19:00",
        "end": "06:30",
        "timeZone": "Europe/Vienna",
        "allDay": ["sun"],
    },
    "weights": {"existingClaim": "pathology", "path": "timm", "download": False},
    "cache": {"existingClaim": "scratch"},
    "threads": 3,
    "gpu": {"count": 2},
    "keepModel": False,
    "metrics": {"enabled": True},
}


def silo(*options, **values):
    return render("silo-agent", LEAST | values, *options)


def pod(objects):
    return the(objects, "Deployment")["spec"]["template"]


def container(objects):
    (only,) = pod(objects)["spec"]["containers"]
    return only


def environment(objects):
    return {e["name"]: e.get("value", e.get("valueFrom")) for e in container(objects)["env"]}


def settings_of(objects, tmp_path):
    path = tmp_path / "agent.yaml"
    path.write_text(the(objects, "ConfigMap", "-settings")["data"]["agent.yaml"])
    return read_settings(AgentSettings, path)


def left_at_default(value, place=""):
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if getattr(value, name) == field.default:
                yield f"{place}.{name}"
            yield from left_at_default(getattr(value, name), f"{place}.{name}")
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from left_at_default(inner, f"{place}.{name}")


def test_the_chart_passes_lint_and_has_the_version_of_the_code():
    values = "invitation=fedsilo1.token,datasets.breast.claimName=pathology"
    chart = CHARTS / "silo-agent"
    subprocess.run([program("helm"), "lint", "--strict", chart, "--set", values], check=True)
    project = tomllib.loads((CHARTS.parent / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((chart / "Chart.yaml").read_text())["appVersion"] == project["version"]


def test_by_default_there_is_no_right_no_port_and_no_approval(tmp_path):
    objects = silo()
    kinds = {"ConfigMap", "Secret", "PersistentVolumeClaim", "Deployment", "NetworkPolicy"}
    assert {o["kind"] for o in objects} == kinds
    assert pod(objects)["spec"]["automountServiceAccountToken"] is False
    assert "ports" not in container(objects)
    policy = the(objects, "NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress"]
    assert "ingress" not in policy
    assert settings_of(objects, tmp_path) == AgentSettings(
        state="/var/lib/fedsilo/agent",
        invitation="/etc/fedsilo/invitation/invitation",
        datasets={"breast": {"path": "/data/breast"}},
    )


def test_every_setting_of_the_agent_has_a_value(tmp_path):
    settings = settings_of(silo(**EVERYTHING), tmp_path)
    assert list(left_at_default(settings)) == []
    breast = settings.datasets["breast"]
    assert breast.path == Path("/data/breast/lists/slides.xlsx")
    assert breast.labels == EVERYTHING["datasets"]["breast"]["labels"]
    assert settings.approval.digests == EVERYTHING["approval"]["digests"]
    assert str(settings.training_hours) == "19:00 to 06:30 Europe/Vienna"


def test_every_path_in_the_settings_is_mounted_and_the_data_is_read_only(tmp_path):
    objects = silo(**EVERYTHING)
    settings, mounts = settings_of(objects, tmp_path), container(objects)["volumeMounts"]
    volumes = {volume["name"]: volume for volume in pod(objects)["spec"]["volumes"]}

    def source(path):
        (mount,) = [m for m in mounts if Path(path).is_relative_to(m["mountPath"])]
        return volumes[mount["name"]]

    breast = settings.datasets["breast"]
    for path in (breast.path, breast.exclude, settings.weights.folder):
        assert source(path)["persistentVolumeClaim"] == {"claimName": "pathology", "readOnly": True}
    assert source(breast.path) is source(settings.weights.folder)
    assert source(settings.state)["persistentVolumeClaim"] == {"claimName": "silo-state"}
    assert source(settings.cache)["persistentVolumeClaim"] == {"claimName": "scratch"}
    assert source(settings.invitation)["secret"]["secretName"] == "silo-invitation"
    named = environment(objects)["FEDSILO_AGENT_SETTINGS"]
    assert source(named)["configMap"] == {"name": "silo-settings"}


@pytest.mark.parametrize(
    "change",
    [
        {"approval": {"digests": ["a" * 64]}},
        {"approval": {"policy": EVERYTHING["approval"]["policy"]}},
        {"invitation": "fedsilo1.another"},
    ],
)
def test_a_changed_approval_or_invitation_restarts_the_agent(change):
    before = pod(silo())
    assert pod(silo()) == before
    assert pod(silo(**change)) != before


def test_an_enrolled_silo_needs_no_invitation(tmp_path):
    assert settings_of(silo("--is-upgrade", invitation=""), tmp_path).invitation is None


def test_a_gpu_and_a_cpu_limit_go_together():
    objects = silo(gpu={"count": 1, "runtimeClassName": "nvidia"}, resources={"limits": {"cpu": 4}})
    assert container(objects)["resources"]["limits"] == {"cpu": 4, "nvidia.com/gpu": 1}
    assert pod(objects)["spec"]["runtimeClassName"] == "nvidia"
    assert "OMP_NUM_THREADS" in environment(objects)


def test_a_proxy_and_a_private_registry():
    objects = silo(
        proxy={"existingSecret": "proxy", "noProxy": ".svc,.local"},
        image={"repository": "registry.example/fedsilo", "tag": 7},
        imagePullSecrets=[{"name": "login"}],
    )
    assert environment(objects)["https_proxy"] == {"secretKeyRef": {"name": "proxy", "key": "url"}}
    assert environment(objects)["no_proxy"] == ".svc,.local"
    assert container(objects)["image"] == "registry.example/fedsilo:7"
    assert pod(objects)["spec"]["imagePullSecrets"] == [{"name": "login"}]


def test_the_network_policy_opens_only_what_is_named():
    to_hub = {"to": [{"ipBlock": {"cidr": "203.0.113.7/32"}}], "ports": [{"port": 443}]}
    objects = silo(metrics={"enabled": True}, networkPolicy={"egress": [to_hub], "metricsFrom": []})
    policy = the(objects, "NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert "ingress" not in policy
    dns, *others = policy["egress"]
    assert {port["port"] for port in dns["ports"]} == {53}
    assert others == [to_hub]


def test_the_service_monitor_leads_to_the_agents_port():
    objects = silo(metrics={"enabled": True}, serviceMonitor={"enabled": True})
    monitor, service = the(objects, "ServiceMonitor")["spec"], the(objects, "Service")
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod(objects)["metadata"]["labels"].items()
    (port,) = service["spec"]["ports"]
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert port["targetPort"] == container(objects)["ports"][0]["name"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"invitation": ""}, "needs an invitation"),
        ({"invitation": "token"}, "whole token"),
        ({"invitationSecret": "other"}, "not both"),
        ({"datasets": {}}, "datasets.NAME.claimName"),
        ({"datasets": {"breast": {"path": "x"}}}, "claimName"),
        ({"datasets": {"breast": {"claimName": "c", "path": "a/../../state"}}}, "path"),
        ({"datasets": {"Breast": {"claimName": "c"}}}, "Breast"),
        ({"state": {"existingClaim": "pathology"}}, "must stay read-only"),
        ({"approval": {"digests": ["abc"]}}, "digests"),
        ({"approval": {"policy": {"datasets": ["breast"]}}}, "peers"),
        ({"approvals": {}}, "approvals"),
        ({"trainingHours": {"start": 1140, "end": "06:30"}}, "start"),
        ({"proxy": {"url": "http://user:word@proxy:3128"}}, "proxy.existingSecret"),
        ({"serviceMonitor": {"enabled": True}}, "metrics.enabled=true"),
    ],
)
def test_wrong_values_are_refused_by_name(values, words):
    with pytest.raises(Refused, match=words):
        silo(**values)
