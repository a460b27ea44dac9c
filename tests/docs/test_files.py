"""Every example, and every YAML block of the docs, is valid to the program that reads it."""

from dataclasses import dataclass

import pytest
import yaml

from charts.helm import CHARTS, render
from docs.pages import EXAMPLES, PAGES, ROOT, blocks
from docs.reader import merged
from fedsilo.spec.base import parse
from fedsilo.spec.documents import read_documents
from fedsilo.spec.job import FederatedJob, FederatedJobSpec
from fedsilo.spec.service import ModelServiceSpec
from fedsilo.spec.serving import AdapterSettings, ContainerSettings, SchedulerSettings
from fedsilo.spec.settings import AgentSettings
from fedsilo.spec.silo import SiloSpec

SPECS = {"FederatedJob": FederatedJobSpec, "Silo": SiloSpec, "ModelService": ModelServiceSpec}
UID = "0b5e8c1e-6f0c-4a51-9d57-3f2a6c1d7e90"


@dataclass(frozen=True)
class Settings:
    model: type
    rest: dict
    """What a block may take for granted."""

    def keys(self):
        return {field.alias for field in self.model.model_fields.values()}

    def check(self, part):
        return parse(self.model, merged(self.rest, part), "The block")


@dataclass(frozen=True)
class Values:
    chart: str
    rest: dict

    def keys(self):
        return set(yaml.safe_load((CHARTS / self.chart / "values.yaml").read_text()))

    def check(self, part):
        return render(self.chart, merged(self.rest, part))


_JOB = {"dataset": "slides", "classes": ["benign", "malignant"], "model": {"name": "resnet18"}}
_SILO = {"invitation": "fedsilo1.a", "datasets": {"breakhis": {"claimName": "pathology"}}}
JOB = Settings(FederatedJobSpec, _JOB)
AGENT = Settings(AgentSettings, {"state": "/state", "datasets": {}})
COORDINATOR = Values("fedsilo-operator", {})
HOSPITAL = Values("silo-agent", _SILO | {"metrics": {"enabled": True}})
SERVING = [Settings(model, {}) for model in (SchedulerSettings, ContainerSettings, AdapterSettings)]
# Every reader of these pages' blocks. Elsewhere it is the first that knows a block's keys.
READERS = {
    "docs/control.md": [AGENT, HOSPITAL],
    "docs/monitoring.md": [COORDINATOR, HOSPITAL],
    "docs/semi-supervised.md": [
        Settings(FederatedJobSpec, _JOB | {"strategy": {"name": "semi-supervised"}})
    ],
}


def check_resource(resource):
    assert resource["apiVersion"] == "fedsilo.dev/v1alpha1"
    if resource["kind"] == "FederatedJob":
        parse(FederatedJob, resource, "The job").spec.terms()
    assert parse(SPECS[resource["kind"]], resource["spec"], "The resource")


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_is_valid(example):
    # Kubernetes's own kinds are applied in tests/e2e.
    resources = read_documents(ROOT / example)
    assert resources
    for resource in resources:
        if resource["apiVersion"] not in ("v1", "batch/v1"):
            check_resource(resource)


@pytest.mark.parametrize("block", [b for page in PAGES for b in blocks(page, "yaml")], ids=str)
def test_each_yaml_block_is_valid(block):
    content = yaml.safe_load(block.text.replace("jobUid: UID", f"jobUid: {UID}"))
    if "kind" in content:
        return check_resource(content)
    content = content.get("spec", content)
    everyone = (JOB, AGENT, COORDINATOR, HOSPITAL, *SERVING)
    fitting = [reader for reader in everyone if content.keys() <= reader.keys()]
    assert fitting, "No program has all these keys."
    for reader in READERS.get(block.page, fitting[:1]):
        assert reader.check(content)
    return None
