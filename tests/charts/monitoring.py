"""The dashboards and alert rules that the charts ship."""

import json

import yaml

from charts.helm import CHARTS

CHART_OF = {"coordinator": "fedsilo-operator", "hospital": "silo-agent"}


def rules_file(audience):
    return CHARTS / CHART_OF[audience] / "alerts" / f"{audience}.yaml"


def rules_in(document):
    return [rule for group in document["groups"] for rule in group["rules"]]


def rules(audience):
    return rules_in(yaml.safe_load(rules_file(audience).read_text()))


def dashboard(audience):
    return json.loads(min(CHARTS.glob(f"*/dashboards/{audience}.json")).read_text())


def panels(parent):
    """Also those inside folded rows."""
    for panel in parent.get("panels", []):
        yield panel
        yield from panels(panel)
