"""Running `fedctl` in the tests' own process."""

import json

import pytest
import timm
import torch
import yaml
from PIL import Image
from typer.testing import CliRunner

from fedsilo.data.check import check_data
from fedsilo.data.source import DataSource
from fedsilo_cli.main import app
from jobs import TINY


def job_file(folder, **spec):
    job = {
        "apiVersion": "fedsilo.dev/v1alpha1",
        "kind": "FederatedJob",
        "metadata": {"name": "study"},
        "spec": {
            "dataset": "slides",
            "classes": ["benign", "malignant"],
            "model": TINY,
            "rounds": 2,
        }
        | spec,
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    return folder / "job.yaml"


def fedctl(*words):
    ran = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return ran


def simulate(job, out, *options):
    ran = fedctl("simulate", job, "--out", out, "--cache", out.parent / "cache", *options)
    return json.loads((out / "result.json").read_text()), ran.output


def samples_of(path):
    return check_data(DataSource(path=path)).samples


def assert_plain_timm_agrees(out, result):
    images = [sample.path for sample in samples_of(out / "work/test.csv")[:6]]
    answers = json.loads(fedctl("predict", out / "model", *images, "-o", "json").stdout)
    model = timm.create_model(f"local-dir:{out}/model", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        plain = model(
            torch.stack([transform(Image.open(i).convert("RGB")) for i in images])
        ).softmax(1)
    for answer, row in zip(answers, plain, strict=True):
        assert list(answer["probabilities"].values()) == pytest.approx(row.tolist(), abs=1e-3)
        assert answer["class"] == model.pretrained_cfg["label_names"][row.argmax()]
    scores = json.loads(
        fedctl("evaluate", out / "model", "--data", out / "work/test.csv", "-o", "json").stdout
    )
    for key in ("images", "accuracy", "patientAccuracy", "balancedAccuracy", "auc", "f1", "kappa"):
        assert scores[key] == pytest.approx(result["scores"]["federated"][key], abs=0.02)
