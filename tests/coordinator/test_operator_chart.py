import pytest
import yaml

from charts.helm import Refused, render, the
from fedsilo.spec.base import parse
from fedsilo_hub.main import HubSettings
from fedsilo_operator.settings import OperatorSettings

CHART = "fedsilo-operator"


def settings_of(objects, program="operator", model=OperatorSettings):
    typed = the(objects, "ConfigMap", f"fedsilo-{program}")["data"]["settings.yaml"]
    return parse(model, yaml.safe_load(typed), "the chart's settings")


def pod_of(objects, program):
    return the(objects, "Deployment", program)["spec"]["template"]["spec"]


def test_the_defaults_need_no_cluster_wide_right_and_keep_what_matters():
    objects = render(CHART, {})
    assert settings_of(objects).hub.public_address == "fedsilo-hub.ward.svc:8443"
    assert settings_of(objects, "hub", HubSettings).namespace == "ward"
    assert not [o for o in objects if o["kind"].startswith("Cluster")]
    kept = [
        o["kind"] for o in objects if "keep" in (o["metadata"].get("annotations") or {}).values()
    ]
    assert sorted(kept) == [*3 * ["CustomResourceDefinition"], "PersistentVolumeClaim"]


def test_values_reach_the_pods_that_the_operator_makes():
    objects = render(
        CHART,
        {
            "image": {"repository": "registry.example.org:5000/fedsilo", "tag": 7},
            "imagePullSecrets": [{"name": "login"}],
            "weights": {"existingClaim": "weights", "download": False},
            "proxy": {"url": "http://proxy.example.org:3128", "noProxy": ".example.org"},
            "runAsUser": 0,
        },
    )
    pods = settings_of(objects).pods
    assert pods.image == "registry.example.org:5000/fedsilo:7"
    assert (pods.image_pull_secrets, pods.weights_claim) == (["login"], "weights")
    assert {"name": "no_proxy", "value": ".svc,.cluster.local,.example.org"} in pods.env
    assert not pods.weights_download
    for program in ("operator", "hub"):
        assert pod_of(objects, program)["imagePullSecrets"] == [{"name": "login"}]
        assert "runAsUser" not in pod_of(objects, program)["securityContext"]


def test_s3_takes_the_place_of_the_volume():
    objects = render(CHART, {"store": {"s3": {"bucket": "models", "existingSecret": "keys"}}})
    assert settings_of(objects).store.s3.bucket == "models"
    assert "PersistentVolumeClaim" not in {o["kind"] for o in objects}
    (container,) = pod_of(objects, "operator")["containers"]
    assert container["envFrom"] == [{"secretRef": {"name": "keys"}}]


def test_only_the_hub_is_open_to_everyone():
    policies = [o for o in render(CHART, {}) if o["kind"] == "NetworkPolicy"]
    unlimited = [
        (policy["metadata"]["name"], rule["ports"])
        for policy in policies
        for rule in policy["spec"]["ingress"]
        if "from" not in rule
    ]
    assert (len(policies), unlimited) == (8, [("fedsilo-hub", [{"port": "grpc"}])])


def test_each_serving_part_hears_only_from_the_one_before_it():
    objects = render(CHART, {"networkPolicy": {"metricsFrom": [], "portalFrom": []}})

    def callers(component):
        rules = the(objects, "NetworkPolicy", component)["spec"]["ingress"] or []
        peers = [peer["podSelector"]["matchLabels"] for rule in rules for peer in rule["from"]]
        return [labels["app.kubernetes.io/component"] for labels in peers]

    assert callers("portal") == []
    assert callers("scheduler") == ["portal"]
    assert callers("container") == callers("adapter") == ["scheduler"]
    assert callers("operator") == ["portal", "container"]


def test_the_service_monitor_selects_the_metrics_service():
    objects = render(CHART, {"serviceMonitor": {"enabled": True, "labels": {"release": "p"}}})
    monitor, service = the(objects, "ServiceMonitor"), the(objects, "Service", "metrics")
    assert monitor["metadata"]["labels"]["release"] == "p"
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    )


@pytest.mark.parametrize(
    ("values", "fix"),
    [
        ({"hub": {"publicAddress": "https://hub.example.org"}}, "a host and a port"),
        ({"hub": {"publicAdress": "hub.example.org:443"}}, "publicAdress"),
        ({"store": {"existingClaim": "mine", "s3": {"bucket": "models"}}}, "not both"),
        ({"store": {"s3": {"endpoint": "https://s3.example.org"}}}, "Set store.s3.bucket"),
    ],
)
def test_wrong_values_stop_the_rendering(values, fix):
    with pytest.raises(Refused, match=fix):
        render(CHART, values)
