import json
import os
import shlex

import pytest
from typer.testing import CliRunner

from data.pictures import manifest, picture, pictures
from fedsilo.data.errors import DataError
from fedsilo.data.source import DataSource
from fedsilo_cli.main import app
from fedsilo_cli.samples import usable_samples


def run(*arguments):
    return CliRunner().invoke(app, ["data", *map(str, arguments)])


def test_generated_data_passes_the_check(tmp_path):
    assert (
        "12 synthetic" in run("generate", tmp_path, "--patients=4", "--images-per-patient=3").stdout
    )
    result = run("check", tmp_path, "--classes", "malignant, benign", "-o", "json")
    summary = json.loads(result.stdout)
    assert result.exit_code == 0
    assert (summary["images"], summary["patients"], summary["problems"]) == (12, 4, [])
    assert list(summary["classes"].items()) == [("malignant", 6), ("benign", 6)]


def test_mappings_make_a_hospitals_manifest_usable(tmp_path):
    pictures(tmp_path, "1.png")
    manifest(tmp_path, "path;Befund\n1.png;gutartig\n")
    options = ["--classes=benign,malignant", "--column", "label=Befund"]
    refused = run("check", tmp_path, *options)
    assert refused.exit_code == 1
    assert f"row 2: {tmp_path}/1.png: 'gutartig'" in refused.stdout
    assert run("check", tmp_path, *options, "--label", "gutartig=benign").exit_code == 0


def test_a_test_set_that_overlaps_is_refused(tmp_path):
    pictures(tmp_path, "1.png", "2.png")
    picture(tmp_path / "3.png", "same")
    picture(tmp_path / "4.png", "same")
    train = manifest(tmp_path, "path,label,patient\n1.png,a,007\n3.png,a,8\n", "train.csv")
    test = manifest(tmp_path, "path,label,patient\n2.png,a,7\n4.png,a,9\n", "test.csv")
    result = run("check", train, "--test", test, "-o", "json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["usable"], summary["test"]["images"]) == (1, False, 2)
    assert {problem["kind"]: problem["cases"] for problem in summary["problems"]} == {
        "patient-on-two-sides": ["7"],
        "image-on-two-sides": [f"{tmp_path}/4.png is {tmp_path}/3.png"],
    }


@pytest.mark.parametrize("option", ["--column=label", "--column=MRN=patient", "--classes=a,,b"])
def test_a_mistyped_option_is_a_usage_error(tmp_path, option):
    assert run("check", tmp_path, option).exit_code == 2


def test_a_file_name_that_is_not_text_is_printed(tmp_path):
    try:
        picture(tmp_path / "a" / os.fsdecode(b"b\xf6se.png"))
    except OSError:
        pytest.skip("this file system holds only UTF-8 names")
    assert "b\\udcf6se.png" in run("check", tmp_path).stdout


def test_the_command_that_a_refusal_suggests_finds_the_same_faults(tmp_path):
    pictures(folder := tmp_path / "St Mary's $ scans", "1.png", "2.png")
    manifest(folder, "path,Our verdict\n1.png,not bad\n2.png,odd\n")
    source = DataSource(path=folder, columns={"label": "Our verdict"}, labels={"not bad": "a b"})
    with pytest.raises(DataError, match="1 of 2 images") as refusal:
        usable_samples(source, ["a b", "c"])
    words = shlex.split(str(refusal.value).partition("fedctl data ")[2])
    assert "1 of 2 images" in str(run(*words).exception)
