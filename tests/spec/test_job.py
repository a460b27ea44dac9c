import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
import timm
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsilo.spec.architectures import architectures
from fedsilo.spec.base import SpecError, parse
from fedsilo.spec.hours import TrainingHours
from fedsilo.spec.job import read_job
from fedsilo.spec.quorum import Quorum
from fedsilo.spec.stored_terms import dump_terms, load_terms
from fedsilo.spec.terms import SecureSum, Terms

JOB = """\
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: breast}
spec:
  dataset: breakhis
  classes: [benign, malignant]
  model: {name: densenet201, train: head}
  strategy: {name: fedavg}
  rounds: 20
  training: {localEpochs: 5, batchSize: 32, learningRate: 0.001}
  silos: {selector: {matchLabels: {study: breast}}}
  aggregator: {resources: {limits: {nvidia.com/gpu: 1}}}
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("job") / "job.yaml"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_job(path)

    return read


def test_three_fields_are_enough(read):
    short = JOB.partition("  model")[0] + "  model: {name: densenet201}\n  training:\n"
    terms = read(short).spec.terms()
    assert (terms.rounds, terms.model.train, terms.training.batch_size) == (1, "head", 32)


@pytest.mark.parametrize("example", sorted((Path(__file__).parents[2] / "examples").glob("*.yaml")))
def test_every_example_job_is_valid(example):
    if "kind: FederatedJob" in example.read_text():
        assert read_job(example).spec.classes


@pytest.mark.parametrize(
    "saved",
    [
        JOB.replace("\n", "\r\n"),
        "\ufeff" + JOB,
        JOB.encode("utf-16"),
        JOB.replace("0.001", "1e-3"),
        JOB.replace("rounds: 20", "rounds: '20'"),
        f"---\napiVersion: v1\nkind: Namespace\n---\n# the job\n{JOB}---\n",
        JOB.replace("{name: breast}", "{name: breast, namespace: x, uid: y}") + "status: {a: b}\n",
    ],
)
def test_a_job_as_people_save_it(read, saved):
    assert read(saved).spec == read(JOB).spec


def test_class_names_stay_as_typed(read):
    typed = JOB.replace("benign, malignant", "no, Yes, 0, 01, 1.10, 2020-01-01")
    assert read(typed).spec.classes == ["no", "Yes", "0", "01", "1.10", "2020-01-01"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("localEpochs", "localEpoch", r"spec.training.localEpoch: .* Did you mean localEpochs\?"),
        ("localEpochs", "local_epochs", r"Did you mean localEpochs\?"),
        ("rounds", "Rounds", r"spec.Rounds: .* Did you mean rounds\?"),
        ("densenet201", "densenet210", r"spec.model.name: .* Did you mean densenet201\?"),
        ("densenet201", "'hf-hub:someone/model'", "spec.model.name: timm has no model"),
        ("densenet201", "densenet201./../../x", "is not a weights tag"),
        ("train: head", "train: top", "spec.model.train: .*'lastBlocks' or 'all'"),
        ("malignant", "Benign", "spec.classes: .* twice"),
        ("0.001", "nan", "spec.training.learningRate"),
        ("  dataset: breakhis\n", "", "spec.dataset: this field is required"),
        ("  rounds: 20\n", "  rounds: 20\n  rounds: 2\n", "line 10 repeats rounds"),
        ("  rounds", "\trounds", "Indent with spaces"),
        ("rounds: ", "rounds:\N{NO-BREAK SPACE}", "no-break spaces"),
        ("{name: fedavg}", "fedavg", r"spec.strategy: expected fields, as in \{name"),
        ("{name: fedavg}", "!!python/object/apply:os.getcwd []", "not valid YAML"),
        ("kind", "kind: FederatedJob\n---\nkind", "holds 2"),
    ],
)
def test_a_mistake_is_named_with_its_fix(read, old, new, message):
    with pytest.raises(SpecError, match=message):
        read(JOB.replace(old, new))


def test_files_past_the_limits_are_refused(read):
    laughs = "a0: &a0 [x, x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)
    )
    for content, message in (("#" * 2**21, "MiB"), ("[" * 5000, "nested"), (laughs, "more than")):
        with pytest.raises(SpecError, match=message):
            read(content)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, len(JOB)), st.integers(0, 9), st.text("{}[]:,&*!?-'\"<\n 0e.é\0", max_size=4))
def test_any_slip_gives_a_job_or_a_message(read, at, removed, added):
    try:
        assert read(JOB[:at] + added + JOB[at + removed :]).kind == "FederatedJob"
    except SpecError as error:
        assert "job.yaml" in str(error)


def test_the_architectures_are_timms_own():
    assert architectures() == set(timm.list_models())


@pytest.mark.parametrize(
    ("members", "figures"), [(3, (3, 0, 1)), (4, (3, 1, 1)), (11, (8, 3, 4)), (100, (67, 33, 33))]
)
def test_the_default_threshold(members, figures):
    quorum = Quorum.of(members, SecureSum())
    assert (quorum.threshold, quorum.drop_outs, quorum.colluders) == figures


@pytest.mark.parametrize(
    ("members", "threshold", "message"),
    [
        (11, 5, "Use 6 to 11"),
        (11, 12, "Use 6 to 11"),
        (3, 2, "Use 3,"),
        (2, None, "allowFewSilos"),
        (129, None, "128"),
    ],
)
def test_an_impossible_threshold(members, threshold, message):
    with pytest.raises(SpecError, match=message):
        Quorum.of(members, SecureSum(threshold=threshold))


def test_two_silos_must_be_asked_for_and_are_told_the_truth():
    quorum = Quorum.of(2, SecureSum(allow_few_silos=True))
    assert quorum.threshold == 2
    assert "hides little or nothing" in str(quorum)


def test_training_hours_cross_midnight_in_their_own_zone():
    typed = {"start": "19:00", "end": "6:30", "timeZone": "Europe/Vienna", "allDay": ["sun"]}
    hours = parse(TrainingHours, typed, "hours")
    monday = [datetime(2024, 7, 1, hour, tzinfo=UTC) for hour in (4, 5, 16, 17)]
    assert [hours.include(moment) for moment in monday] == [True, False, False, True]
    assert hours.include(datetime(2024, 6, 30, 12, tzinfo=UTC))
    for wrong in ({"start": 1140}, {"timeZone": "Vienna"}, {"end": "06:30+01:00"}):
        with pytest.raises(SpecError):
            parse(TrainingHours, typed | wrong, "hours")


@pytest.mark.parametrize(
    ("fields", "strategy", "rounds"),
    [
        ({}, "closed-form", 1),
        ({"model": {"train": "all"}}, "fedsgd", 200),
        ({"rounds": 7}, "fedavg", 7),
        ({"training": {"localEpochs": 2}}, "fedavg", 20),
        ({"strategy": {"name": "semi-supervised"}}, "self-training", 200),
    ],
)
def test_defaults_follow_the_rest_of_the_job_and_are_stored_as_values(fields, strategy, rounds):
    terms = terms_with(fields)
    assert (terms.strategy.name, terms.rounds) == (strategy, rounds)
    assert dump_terms(load_terms(json.loads(dump_terms(terms)), "")) == dump_terms(terms)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"strategy": {"name": "fedavgg"}}, r"Did you mean fedavg\?"),
        ({"strategy": {"name": "closed-form"}, "rounds": 3}, "takes one round"),
        ({"strategy": {"proximity": 1}}, "strategy.proximity is only for fedprox"),
        ({"model": {"lastBlocks": 4}}, "model.lastBlocks is only for model.train: lastBlocks"),
        ({"training": {"augment": ["flips"]}}, "Use training.views"),
        ({"strategy": {"name": "fedirm"}, "model": {"train": "head"}}, "frozen backbone nothing"),
        ({"rounds": 0}, "Name it in model.startFrom"),
        ({"coordinatorSet": {"shareable": True}}, "uses unlabelled images"),
        ({"evaluation": {"targetSensitivity": {"className": "c", "atLeast": 1}}}, "is no class"),
    ],
)
def test_fields_that_would_be_contradicted_or_ignored(fields, message):
    with pytest.raises(SpecError, match=message):
        terms_with(fields)


def terms_with(fields):
    model = {"name": "resnet18"} | fields.get("model", {})
    return parse(Terms, {"dataset": "d", "classes": ["a", "b"], **fields, "model": model}, "")
