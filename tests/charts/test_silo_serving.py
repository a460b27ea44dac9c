import pytest
import yaml

from charts.helm import Refused, the
from charts.test_silo_chart import left_at_default, pod, settings_of, silo
from fedsilo.spec.base import parse
from fedsilo.spec.portal import DATASETS_FOLDER, ServeSettings

UID = "0a1b2c3d-0000-4000-8000-0123456789ab"
SERVING = {"enabled": True, "model": {"jobUid": UID}}
EVERYTHING = SERVING | {
    "name": "breast",
    "title": "Breast: histology",
    "description": "H&E\n#2",
    "keepDays": 7,
    "limits": {"mostImages": 2, "mostMegabytes": 9, "requestsPerMinute": 9, "keptMegabytes": 0},
    "offerAs": "feedback",
    "databaseSecret": "postgres",
    "tlsSecret": "certificate",
    "proxy": {"secretName": "proof", "userHeader": "X-User", "curators": ["cleo"]},
    "threads": 2,
}


def serving_settings(objects):
    typed = the(objects, "ConfigMap", "-serving")["data"]["serving.yaml"]
    return parse(ServeSettings, yaml.safe_load(typed), "the chart's settings")


def mounts(objects, container):
    """Each mount, with its volume's source."""
    spec = pod(objects)["spec"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    (found,) = (one for one in spec["containers"] if one["name"] == container)
    return {mount["mountPath"]: mount | volumes[mount["name"]] for mount in found["volumeMounts"]}


def test_the_portal_sees_the_model_and_nothing_else_of_the_silo():
    objects = silo(serving=SERVING)
    seen = mounts(objects, "serving")
    claims = {
        path: m["persistentVolumeClaim"] for path, m in seen.items() if "persistent" in str(m)
    }
    assert claims == {
        "/model": {"claimName": "silo-state"},
        "/var/lib/fedsilo": {"claimName": "silo-portal"},
    }
    assert (seen["/model"]["subPath"], seen["/model"]["readOnly"]) == (
        f"agent/jobs/{UID}/model",
        True,
    )
    assert serving_settings(objects) == ServeSettings(
        listen="0.0.0.0:8080", state="/var/lib/fedsilo/portal"
    )
    assert (
        "keep"
        in the(objects, "PersistentVolumeClaim", "portal")["metadata"]["annotations"].values()
    )
    (rule,) = the(objects, "NetworkPolicy")["spec"]["ingress"]
    assert rule["ports"] == [{"port": "http"}]


def test_every_setting_can_be_set_and_the_agent_can_offer_the_portals_images(tmp_path):
    objects = silo(serving=EVERYTHING, metrics={"enabled": True}, serviceMonitor={"enabled": True})
    settings, seen = serving_settings(objects), mounts(objects, "serving")
    assert list(left_at_default(settings)) == []
    assert (settings.title, settings.description) == ("Breast: histology", "H&E\n#2")
    folders = (settings.database_url_file.parent, settings.tls, settings.proxy.secret_file.parent)
    secrets = [seen[str(folder)]["secret"]["secretName"] for folder in folders]
    assert secrets == ["postgres", "certificate", "proof"]
    offered = mounts(objects, "agent")[
        str(settings_of(objects, tmp_path).datasets["feedback"].path)
    ]
    assert offered["subPath"] == f"{settings.state.name}/{DATASETS_FOLDER}/breast"
    assert len(the(objects, "ServiceMonitor")["spec"]["endpoints"]) == 2


def test_a_model_may_come_from_a_claim_that_holds_data_too():
    objects = silo(serving={"enabled": True, "model": {"claimName": "pathology", "path": "/m/"}})
    assert mounts(objects, "serving")["/model"]["subPath"] == "m"
    assert str(pod(objects)["spec"]["volumes"]).count("pathology") == 1


@pytest.mark.parametrize(
    ("serving", "fix"),
    [
        ({"model": {}}, "Name the model"),
        ({"model": {"jobUid": "../identity"}}, "jobUid"),
        ({"model": {"claimName": "silo-state"}}, "set serving.model.jobUid"),
        ({"offerAs": "breast"}, "a name of their own"),
        ({"storage": {"existingClaim": "pathology"}}, "a claim of its own"),
    ],
)
def test_wrong_values_stop_the_rendering(serving, fix):
    with pytest.raises(Refused, match=fix):
        silo(serving=SERVING | serving)
