"""`fedctl predict`, with and without `--batch`."""

import csv
import json
import os

import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from fedsilo_cli.main import app
from fedsilo_serving.batch.scoring import BatchScorer
from serving.stack import CLASSES, make_model, picture


def predict(*arguments):
    return CliRunner().invoke(app, ["predict", *map(str, arguments)])


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans/deeper").mkdir(parents=True)
    for seed, name in enumerate(["a.png", "b.png", "deeper/c.png"]):
        (tmp_path / "scans" / name).write_bytes(picture(seed))
    return tmp_path / "scans"


def test_several_models_give_what_each_gives_alone(models, folder, tmp_path):
    cautious = {"operatingPoint": {"className": "=B1", "targetSensitivity": 1, "margin": -50}}
    other = make_model(tmp_path / "skin/model", size=48, classes=["nævus", "=B1"], notes=cautious)
    for out in (tmp_path / "out.parquet", tmp_path / "out.csv"):
        assert predict(models[0], other, "--batch", folder, "--out", out).exit_code == 0
    rows = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()

    assert [row["image"] for row in rows] == ["a.png", "b.png", "deeper/c.png"]
    for name, model in {"v0": models[0], "skin": other}.items():
        alone = predict(model, *(folder / row["image"] for row in rows), "-o", "json")
        for row, answer in zip(rows, json.loads(alone.stdout), strict=True):
            assert row[f"{name}:class"] == answer["class"]
            for label, share in answer["probabilities"].items():
                assert row[f"{name}:p:{label}"] == pytest.approx(share, abs=1e-5)
    assert {row["skin:class"] for row in rows} == {"=B1"}
    first = rows_of(tmp_path / "out.csv")[0]
    assert (first["skin:class"], float(first["skin:p:nævus"])) == ("'=B1", rows[0]["skin:p:nævus"])


def test_a_bad_file_costs_one_row_and_names_stay_text(models, folder, tmp_path):
    (folder / "b.png").write_bytes(picture()[:300])
    (folder / "scan.dcm").write_bytes(b"")
    (folder / "gone.png").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.png")
    for name in ("=cmd|' calc'!A1.png", os.fsdecode(b"caf\xe9.png")):
        (folder / name).write_bytes(picture())
    result = predict(models[0], "--batch", folder, "--out", tmp_path / "out.csv", "-o", "json")

    assert (result.exit_code, json.loads(result.stdout)["failed"]) == (0, 4)
    rows = {row["image"]: row for row in rows_of(tmp_path / "out.csv")}
    causes = {"b.png": "cut short", "scan.dcm": "DICOM", "gone.png": "link", "pipe.png": "plain"}
    for name, cause in causes.items():
        row = rows.pop(name)
        assert cause in row["error"] and row["v0:class"] == row["v0:p:benign"] == ""
    assert list(rows) == ["'=cmd|' calc'!A1.png", "a.png", "caf\\xe9.png", "deeper/c.png"]
    assert all(row["v0:class"] in CLASSES and not row["error"] for row in rows.values())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Monday\npath\ndeeper/c.png\nlost.png\n\na\n", []),
        ("Export\nMRN;File name;Patient\n1;deeper/c.png;x\n2;lost.png;y\n3;a;z\n", []),
        ("note,Scan\nx,deeper/c.png\ny,lost.png\nz,a\n", ["--column", "path=scan"]),
    ],
)
def test_a_manifest_needs_no_labels_and_keeps_its_order(models, folder, text, options):
    (folder / "list.csv").write_text(text)
    predict(models[0], "--batch", folder / "list.csv", "--out", folder / "out.csv", *options)
    rows = rows_of(folder / "out.csv")
    assert [row["image"] for row in rows] == ["deeper/c.png", "lost.png", "a"]
    assert [row["error"][:12] for row in rows] == ["", "no such file", ""]


def test_no_file_is_lost_to_the_output(models, folder, monkeypatch):
    manifest, out = folder / "list.csv", folder / "out.csv"
    manifest.write_text("path\na.png\n")
    out.write_text("earlier results")
    batch = (models[0], "--batch", manifest, "--out")
    assert "there already" in str(predict(*batch, out).exception)
    assert "is the manifest" in str(predict(*batch, manifest, "--force").exception)
    assert ".parquet" in str(predict(*batch, folder / "a.png", "--force").exception)

    monkeypatch.setattr(BatchScorer, "score", lambda *_: 1 / 0)
    assert predict(*batch, out, "--force").exit_code == 1
    assert out.read_text() == "earlier results"
    assert not list(folder.glob(".*"))


def test_a_batch_that_scores_nothing_fails(models, tmp_path):
    batch = (models[0], "--batch", tmp_path, "--out", tmp_path / "out.csv")
    assert "has no image" in str(predict(*batch).exception)
    (tmp_path / "empty.png").touch()
    assert predict(*batch).exit_code == 1
    assert rows_of(tmp_path / "out.csv")[0]["error"] == "the file is empty"
