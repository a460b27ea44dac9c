"""Preprocessing, the ONNX file and its heat maps, each against PyTorch and timm."""

import io
import json
import shutil

import numpy as np
import onnx
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from timm.data import create_transform
from typer.testing import CliRunner

from fedsilo.errors import FedsiloError
from fedsilo.learning.onnx_graph import NotExportable, export_graph
from fedsilo_cli.main import app
from fedsilo_serving.model.preprocessing import Preprocessor
from fedsilo_serving.model.release import Release
from fedsilo_serving.model.scoring import Scorer, compose_answer
from serving.stack import make_model, picture


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    size=st.tuples(st.integers(5, 120), st.integers(5, 120)),
    input_size=st.sampled_from([(3, 32, 32), (3, 33, 33), (3, 40, 24)]),
    crop_mode=st.sampled_from(["center", "squash", "border"]),
    crop_pct=st.sampled_from([0.875, 0.95, 1.0, 1.15]),
    interpolation=st.sampled_from(["nearest", "bilinear", "bicubic"]),
)
def test_preprocessing_gives_timms_very_numbers(size, **steps):
    steps |= {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size, 3), dtype="u1"))
    expected = create_transform(**steps)(image).numpy()
    np.testing.assert_array_equal(Preprocessor(steps).prepare(image).pixels, expected)


def scorer_of(folder):
    release = Release.read(folder)
    return Scorer(release.config, release.graph(folder / "unused"))


def test_a_cnns_heat_map_is_its_class_activation_map(models):
    scorer = scorer_of(models[0])
    image = scorer.prepare(Image.open(io.BytesIO(picture(size=(146, 73)))))
    model = timm.create_model(f"local-dir:{models[0]}", pretrained=True).eval()
    with torch.no_grad():
        features = model.forward_features(torch.from_numpy(image.pixels)[None])[0]
        expected = torch.einsum("kc,chw->khw", model.fc.weight, features)
        expected += model.fc.bias[:, None, None]
    np.testing.assert_allclose(scorer.score([image])[0].maps, expected, atol=1e-4)
    assert image.box == (41 / 146, 4 / 73, 105 / 146, 68 / 73)


@pytest.mark.parametrize("pool", ["token", "avg"])
def test_a_vits_heat_map_changes_most_where_the_image_did(tmp_path, pool):
    shape = {"img_size": 64, "depth": 1, "reg_tokens": 2, "global_pool": pool}
    scorer = scorer_of(make_model(tmp_path, "test_vit", **shape))
    plain = Image.new("RGB", (73, 73), "grey")
    marked = plain.copy()
    marked.paste("red", (52, 20, 68, 36))
    before, after = scorer.score([scorer.prepare(plain), scorer.prepare(marked)])
    change = np.abs(after.maps - before.maps).sum(axis=0)
    assert np.unravel_index(change.argmax(), change.shape) == (1, 3)
    answer = compose_answer(Release.read(tmp_path).served, [after], heat_maps=True)
    assert np.shape(answer.images[0].heat_map.rows) == (4, 4)


def test_a_graph_that_differs_from_its_module_is_refused():
    class Branching(torch.nn.Module):
        def forward(self, images):
            return images.mean((2, 3)) + (1 if len(images) == 2 else 0)

    with pytest.raises(NotExportable, match="differ in ONNX"):
        export_graph(Branching(), (3, 4, 4), ["out"])


def test_an_onnx_file_of_other_weights_is_not_used_and_an_export_is_kept(models, tmp_path):
    folder = shutil.copytree(models[0], tmp_path / "model")
    shutil.copy(models[1] / "model.onnx", folder)
    release = Release.read(folder)
    assert release.graph(tmp_path / "cache") == (models[0] / "model.onnx").read_bytes()

    (folder / "model.safetensors").unlink()
    assert release.graph(tmp_path / "cache") == (models[0] / "model.onnx").read_bytes()


@pytest.mark.parametrize("share", [0, 0.5, 1], ids=["graph", "weights", "cut short"])
def test_a_damaged_onnx_file_is_not_used(models, tmp_path, share):
    folder = shutil.copytree(models[0], tmp_path / "model")
    release, whole = Release.read(folder), (folder / "model.onnx").read_bytes()
    (tmp_path / f"{release.served.digest}.onnx").write_bytes(whole)
    at = int(share * (len(whole) - 1))
    (folder / "model.onnx").write_bytes(whole[:at] + b"\xff" * (share < 1) + whole[at + 1 :])
    assert release.graph(tmp_path) == whole


def test_export_writes_a_file_that_says_how_to_use_it(tmp_path):
    folder = make_model(tmp_path / "model", export=False)
    assert CliRunner().invoke(app, ["model", "export", str(folder)]).exit_code == 0
    graph = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(graph)
    notes = {note.key: note.value for note in graph.metadata_props}
    assert json.loads(notes["config"]) == json.loads((folder / "config.json").read_text())
    assert [output.name for output in graph.graph.output] == ["logits", "heat_maps"]

    def refusal(*options):
        error = CliRunner().invoke(app, ["model", "export", str(folder), *options]).exception
        assert isinstance(error, FedsiloError)
        return str(error)

    assert "ends in .onnx" in refusal("--out", str(folder / "model.safetensors"))
    (folder / "model.safetensors").write_bytes(b"cut short")
    assert "is damaged" in refusal()
