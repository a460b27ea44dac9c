"""tests/e2e runs the dashboards' queries against a real Prometheus."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from charts.helm import program, render, the
from charts.monitoring import CHART_OF, dashboard, panels, rules, rules_in
from charts.test_silo_chart import LEAST
from charts.test_silo_serving import SERVING

pytestmark = pytest.mark.parametrize("audience", CHART_OF)

SWITCHED_ON = {"dashboards": {"enabled": True}, "prometheusRule": {"enabled": True}}
VALUES = {
    "coordinator": SWITCHED_ON,
    "hospital": SWITCHED_ON | LEAST | {"metrics": {"enabled": True}},
}


def test_every_alert_fires_when_it_should_and_only_then(audience):
    cases = Path(__file__).parent / "alerts" / f"{audience}.yaml"
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)
    seen_to_fire = {
        check["alertname"]
        for case in yaml.safe_load(cases.read_text())["tests"]
        for check in case["alert_rule_test"]
        if check["exp_alerts"]
    }
    assert seen_to_fire == {rule["alert"] for rule in rules(audience)}


def test_the_chart_keeps_its_alerts_to_its_namespace(audience):
    objects = render(CHART_OF[audience], VALUES[audience])
    shipped = rules_in(the(objects, "PrometheusRule")["spec"])
    assert [r["annotations"] for r in shipped] == [r["annotations"] for r in rules(audience)]
    for rule in shipped:
        assert set(re.findall(r"fedsilo_\w+(\{[^,}]*)?", rule["expr"])) == {'{namespace="ward"'}


def test_the_chart_hands_the_dashboard_to_grafanas_sidecar(audience):
    config = the(render(CHART_OF[audience], VALUES[audience]), "ConfigMap", "-dashboard")
    assert config["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(config["data"][f"fedsilo-{audience}.json"]) == dashboard(audience)


def test_both_charts_ship_one_serving_dashboard(audience):
    values = VALUES[audience] | ({"serving": SERVING} if audience == "hospital" else {})
    config = the(render(CHART_OF[audience], values), "ConfigMap", "-dashboard")
    assert json.loads(config["data"]["fedsilo-serving.json"]) == dashboard("serving")


def test_panels_follow_the_dashboards_variables(audience):
    shown = list(panels(dashboard(audience)))
    assert len({panel["id"] for panel in shown}) == len(shown)
    for panel in shown:
        if panel["type"] != "row":
            assert panel["datasource"]["uid"] == "${datasource}"
            assert panel["targets"]
            assert all('namespace="$namespace"' in target["expr"] for target in panel["targets"])
