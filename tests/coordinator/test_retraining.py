import json
from io import BytesIO

import pytest

from fedsilo.spec.base import SpecError
from fedsilo_operator.retraining import compare, job_spec
from fedsilo_operator.store import Folder, ModelStore
from jobs import TINY, make_terms

TARGET = {"targetSensitivity": {"className": "malignant", "atLeast": 0.9}}
TEMPLATE = {"dataset": "new", "classes": ["benign", "malignant"], "model": {"name": TINY["name"]}}


@pytest.mark.parametrize(
    ("start", "new", "outcome"),
    [
        ({"auc": 0.8, "f1": 0.5}, {"auc": 0.8, "f1": 0.5}, "Promoted"),
        ({"auc": 0.8, "f1": 0.0}, {"auc": 0.9, "f1": 0.0}, "Promoted"),
        ({"auc": 0.8, "f1": 0.5}, {"auc": 0.7999, "f1": 0.9}, "Worse"),
        ({"auc": None, "f1": 0.5}, {"auc": 0.9, "f1": 0.9}, "Unproven"),
        ({"auc": 0.1, "f1": 0.1}, {"auc": 0.9}, "Unproven"),
        (None, {"auc": 0.9, "f1": 0.9}, "Unproven"),
    ],
)
def test_a_model_must_reach_every_named_score(start, new, outcome):
    assert compare({"start": start, "federated": new | {"images": 9}}, ["auc", "f1"])[0] == outcome


def at(sensitivity, specificity, name="malignant"):
    rates = {"sensitivity": sensitivity, "specificity": specificity}
    return {"operatingPoint": rates | {"className": name, "targetSensitivity": 0.9}}


@pytest.mark.parametrize(
    ("new", "outcome"),
    [
        (at(0.95, 0.6), "Promoted"),
        (at(0.91, 0.8), "Promoted"),
        (at(0.85, 1.0), "Worse"),
        (at(1.0, 0.1), "Worse"),
        (at(None, 0.9), "Unproven"),
        (at(1.0, 1.0, "benign"), "Unproven"),
        ({}, "Unproven"),
    ],
)
def test_a_model_with_a_threshold_is_compared_there_too(new, outcome):
    scores = {"start": {"auc": 0.8} | at(0.95, 0.6), "federated": {"auc": 0.9, "images": 9} | new}
    assert compare(scores, ["auc"])[0] == outcome


@pytest.fixture
def store(tmp_path, request):
    store = ModelStore(Folder(tmp_path))
    terms = make_terms(
        training={"seed": 7},
        evaluation={"testShare": 0.3} | TARGET,
        **getattr(request, "param", {}),
    )
    for name, content in {
        "result.json": {"spec": terms.model_dump(mode="json")},
        "config.json": {
            "architecture": TINY["name"],
            "label_names": terms.classes,
            "pretrained_cfg": {"input_size": [3, 32, 32]},
        },
    }.items():
        store.add_file("first/v1", name, BytesIO(json.dumps(content).encode()))
    return store


def test_the_job_holds_out_what_the_served_models_job_did_and_gains_nothing_else(store):
    assert job_spec(store, TEMPLATE, "first/v1") == TEMPLATE | {
        "model": {"name": TINY["name"], "startFrom": "first", "imageSize": 32},
        "training": {"seed": 7},
        "evaluation": {"validationShare": 0.1, "testShare": 0.3} | TARGET,
    }


@pytest.mark.parametrize("store", [{"privacy": {"epsilon": 2}}], indirect=True)
def test_a_private_model_is_trained_on_with_privacy(store):
    assert job_spec(store, TEMPLATE, "first/v1")["privacy"]["epsilon"] == 2
    own = {"privacy": {"epsilon": 1}}
    assert job_spec(store, TEMPLATE | own, "first/v1")["privacy"] == own["privacy"]


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        ({"classes": ["malignant", "benign"]}, "the same order"),
        ({"model": {"name": TINY["name"] + ".r160_in1k"}}, "Write test_resnet"),
        ({"evaluation": {"testShare": 0}}, "Raise it"),
    ],
)
def test_a_template_that_allows_no_fair_comparison_is_refused(store, change, fix):
    with pytest.raises(SpecError, match=fix):
        job_spec(store, TEMPLATE | change, "first/v1")
