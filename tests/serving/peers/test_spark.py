"""`fedctl predict --batch --spark`. Needs Java."""

import subprocess
import sys

from serving.stack import picture


def predict(*arguments):
    command = [sys.executable, "-c", "from fedsilo_cli.main import main; main()", "predict"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def test_spark_writes_the_same_bytes(models, tmp_path):
    for seed in range(9):
        (tmp_path / f"{seed}.png").write_bytes(picture(seed) if seed != 4 else b"no image")
    batch = (*models[:2], "--batch", tmp_path, "--out")
    predict(*batch, tmp_path / "here.csv")
    result = predict(*batch, tmp_path / "spark.csv", "--spark", "local[2]")
    assert "8 images scored" in result.stdout, result.stderr
    assert (tmp_path / "spark.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


def test_a_wrong_master_is_named(models, tmp_path):
    (tmp_path / "a.png").write_bytes(picture())
    batch = (models[0], "--batch", tmp_path, "--out", tmp_path / "out.csv")
    result = predict(*batch, "--spark", "local[two]")
    assert result.returncode == 1
    assert "Could not parse Master URL" in result.stderr.rpartition("error: Spark failed")[2]
    assert not (tmp_path / "out.csv").exists()
