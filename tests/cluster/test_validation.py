"""What the API server accepts and refuses, by the CRDs alone."""

import json
import re
from pathlib import Path

import pytest
import yaml

from fedsilo.cluster import kinds
from fedsilo.spec.base import parse
from fedsilo.spec.job import FederatedJobSpec, read_job
from fedsilo.spec.service import ModelServiceSpec

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
USUAL = {"dataset": "slides", "classes": "[a, b]", "model": "{name: resnet18}"}


def job_file(name="trial", **lines):
    spec = "".join(f"  {field}: {text}\n" for field, text in (USUAL | lines).items() if text)
    head = f"apiVersion: {kinds.JOB.api_version}\nkind: FederatedJob\nmetadata: {{name: {name}}}"
    return f"{head}\nspec:\n{spec}"


def service_file(name="breast", more=""):
    head = f"apiVersion: {kinds.JOB.api_version}\nkind: ModelService\nmetadata: {{name: {name}}}"
    return f"{head}\nspec:\n  model: {{job: first}}\n  {more}"


def try_out(site, text):
    return site.kubectl("apply", "--dry-run=server", "-ojson", "-f-", input=text, check=False)


@pytest.mark.parametrize(
    "text",
    [
        *(path.read_text() for path in EXAMPLES if "kind: FederatedJob" in path.read_text()),
        job_file(),
        job_file(classes="[0, 1]"),
        job_file(classes='["no", "yes"]'),
        job_file(training="{learningRate: 1e-3}", evaluation=" "),
        job_file(aggregator="{resources: {limits: {nvidia.com/gpu: 1, cpu: 0.5, memory: 2Gi}}}"),
    ],
    ids=lambda text: text.splitlines()[-1].strip(),
)
def test_kubectl_and_simulate_read_a_file_alike(site, tmp_path, text):
    if "coordinatorSet" in text:
        # `fedctl simulate` takes this from its command line, so the examples leave it out.
        text += "  coordinatorData: {claimName: own}\n"
    answer = try_out(site, text)
    assert answer.returncode == 0, answer.stderr
    (tmp_path / "job.yaml").write_text(text)
    stored = parse(FederatedJobSpec, json.loads(answer.stdout)["spec"], "the stored job")
    assert stored == read_job(tmp_path / "job.yaml").spec


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ({"classes": "[no, yes]"}, "in quotes"),
        ({"classes": "[a, b, a]"}, "name each class once"),
        ({"classes": "[a]"}, "at least 2"),
        ({"dataset": None}, "spec.dataset: Required"),
        ({"round": "3"}, 'unknown field "spec.round"'),
        ({"rounds": "-1"}, "greater than or equal to 0"),
        ({"coordinatorSet": "{shareable: true}"}, "where the images of coordinatorSet are"),
        ({"training": "{learningRate: 0}"}, "greater than 0"),
        ({"model": "{name: 'hf-hub:some/model'}"}, "give a timm architecture"),
        ({"secureSum": "{threshold: 2}"}, "set allowFewSilos"),
        ({"aggregator": "{resources: {limits: {memory: 2GB}}}"}, "limits.memory"),
        ({"aggregator": "{tolerations: [{operator: Exists, value: x}]}"}, "Exists takes no value"),
        ({"silos": "{selector: {matchExpressions: [{key: a, operator: In}]}}"}, "need values"),
        ({"name": "a.b"}, "metadata.name"),
    ],
)
def test_a_bad_job_is_refused_with_its_fix(site, lines, complaint):
    answer = try_out(site, job_file(**lines))
    assert answer.returncode == 1
    assert complaint in answer.stderr


@pytest.fixture(scope="module")
def applied(site):
    site.kubectl("apply", "-f-", input=job_file("fixed", suspend="true"))


@pytest.mark.parametrize(
    "change",
    [
        {"classes": "[b, a]"},
        {"rounds": "21"},
        {"privacy": "{epsilon: 3}"},
        {"purpose": "Something else."},
        {"model": "{name: resnet18, startFrom: other}"},
        {"secureSum": "{threshold: 3}"},
    ],
)
def test_terms_cannot_change(site, applied, change):
    assert "cannot change" in try_out(site, job_file("fixed", **change)).stderr


def test_terms_with_no_default_stay_unset_and_cannot_be_taken_away(site, applied):
    assert not {"rounds", "privacy"} & site.api.find(kinds.JOB, "fixed")["spec"].keys()
    lines = {"suspend": "true", "rounds": "5", "privacy": "{epsilon: 3}"}
    site.kubectl("apply", "-f-", input=job_file("private", **lines))
    for field in ("rounds", "privacy"):
        assert "cannot change" in try_out(site, job_file("private", **lines | {field: None})).stderr


def test_arrangements_can_change(site, applied):
    text = job_file(
        "fixed",
        ttlSecondsAfterFinished="60",
        aggregator="{nodeSelector: {pool: gpu}}",
        silos="{selector: {matchLabels: {study: other}}}",
    )
    assert try_out(site, text).returncode == 0


def test_a_managed_silo_stays_inside_its_volume(site):
    datasets = {"slides": {"claimName": "data", "path": "a/../../etc", "labels": {"x": 1}}}
    silo = kinds.SILO.new({"name": "trial"}, spec={"managed": {"datasets": datasets}})
    assert "inside the volume" in try_out(site, json.dumps(silo)).stderr
    datasets["slides"]["path"] = "a..b/manifest.csv"
    assert try_out(site, json.dumps(silo)).returncode == 0


def test_the_manuals_resources_are_accepted(site):
    manual = (Path(__file__).parents[2] / "docs" / "coordinator.md").read_text()
    samples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    resources = [sample for sample in samples if "apiVersion" in sample]
    assert [try_out(site, each).stderr for each in resources] == ["", ""]


def test_the_documented_services_are_accepted_and_their_templates_gain_no_default(site):
    page = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    (text,) = re.findall(r"```yaml\n(apiVersion: \S+\nkind: ModelService\n.*?)```", page, re.DOTALL)
    answer = try_out(site, text)
    assert answer.returncode == 0, answer.stderr
    stored, typed = json.loads(answer.stdout)["spec"], yaml.safe_load(text)["spec"]
    assert stored["retraining"]["template"] == typed["retraining"]["template"]
    assert parse(ModelServiceSpec, stored, "stored") == parse(ModelServiceSpec, typed, "typed")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (service_file("1st"), "metadata.name"),
        (service_file("a" * 31), "30"),
        (service_file(more="retraining: {wrongAnswers: 5}"), "template: Required"),
        (
            service_file(
                more="thirdParty: {breast: "
                "{url: 'https://a.example', model: m, classes: [a, b], outputKind: logits}}"
            ),
            "not as the service is",
        ),
    ],
    ids=["digit", "long", "template", "tool"],
)
def test_a_wrong_service_is_refused(site, text, complaint):
    assert complaint in try_out(site, text).stderr
