import json
import os
import shutil

import pytest

from commands.running import fedctl
from fedsilo.data.source import DataSource
from fedsilo.learning import predictor
from fedsilo.learning.network import Network
from fedsilo.learning.release import write_model
from fedsilo.metrics.scores import main_scores
from fedsilo_cli.evaluation import evaluate_model
from fedsilo_serving.model.export import export_model
from fedsilo_serving.model.release import Release, default_cache
from jobs import make_terms


@pytest.fixture
def model(tmp_path, monkeypatch):
    """On a machine with no GPU and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(shutil, "which", lambda _: None)
    network = Network(make_terms())
    write_model(tmp_path, network.whole(), network.config)
    return tmp_path


def predict(model, image):
    (answer,) = json.loads(fedctl("predict", model, image, "-o", "json").stdout)
    return answer["probabilities"]


def test_a_model_that_has_its_onnx_file_gets_the_same_scores_without_pytorch(
    model, slides, monkeypatch
):
    source = DataSource(path=slides)
    expected = evaluate_model(model, source)
    export_model(model, model / "model.onnx")
    monkeypatch.delattr(predictor, "Predictor")
    found = evaluate_model(model, source)
    assert found["confusion"] == expected["confusion"]
    assert main_scores(found) == pytest.approx(main_scores(expected), abs=1e-3)
    assert expected["auc"] != 0.5


def test_predict_uses_a_cached_graph_and_waits_for_no_export(model, slides, monkeypatch):
    image = min(slides.parent.rglob("*.jpg"))
    expected = predict(model, image)
    assert not default_cache().exists()
    export_model(model, default_cache() / f"{Release.read(model).served.digest}.onnx")
    monkeypatch.delattr(predictor, "Predictor")
    assert predict(model, image) == pytest.approx(expected, abs=1e-5)

    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(image.read_bytes())
        assert predict(model, f"/dev/fd/{reading}") == predict(model, image)


def test_predict_needs_no_usable_cache(model, slides):
    (model / "cache").touch()
    assert sum(predict(model, min(slides.parent.rglob("*.jpg"))).values()) == pytest.approx(1)
