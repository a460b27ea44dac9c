import pytest

from fedsilo.data.source import DataSource
from fedsilo.learning import predictor
from fedsilo.learning.network import Network
from fedsilo.learning.release import write_model
from fedsilo.metrics.scores import main_scores
from fedsilo_cli import evaluation
from fedsilo_serving.model.export import export_model
from jobs import make_terms


def test_a_model_that_has_its_onnx_file_gets_the_same_scores_without_pytorch(
    tmp_path, slides, monkeypatch
):
    network, source = Network(make_terms()), DataSource(path=slides)
    write_model(tmp_path, network.whole(), network.config)
    expected = evaluation.evaluate_model(tmp_path, source)
    export_model(tmp_path, tmp_path / "model.onnx")
    monkeypatch.setattr(evaluation.shutil, "which", lambda _: None)
    monkeypatch.delattr(predictor, "Predictor")
    found = evaluation.evaluate_model(tmp_path, source)
    assert found["confusion"] == expected["confusion"]
    assert main_scores(found) == pytest.approx(main_scores(expected), abs=1e-3)
    assert expected["auc"] != 0.5
