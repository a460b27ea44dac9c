"""docs/install.md, followed outside the checkout."""

import json
import shutil

import pytest

from docs.pages import PROJECT, ROOT, block
from docs.reader import Reader
from install.lending import lend_libraries

PAGE = "docs/install.md"

# The programs import much of their code only when they need it.
IMPORT_EVERYTHING = """
import importlib, importlib.metadata, sys
for file in importlib.metadata.files("fedsilo"):
    if file.suffix == ".py" and not {"spark.py", "migrations"} & set(file.parts):
        name = ".".join(file.with_suffix("").parts).removesuffix(".__init__")
        module = importlib.import_module(name)
        assert module.__file__.startswith(sys.prefix), module.__file__
"""


def installed(folder, route):
    reader = Reader(folder, {"PYTHONPATH": ""})
    reader.follow(PAGE, "-m venv")
    reader.programs = folder / "fedsilo-env/bin"
    (site_packages,) = folder.glob("fedsilo-env/lib/*/site-packages")
    lend_libraries(site_packages)
    said = reader.follow(PAGE, route, {"/path/to/checkout": ROOT})
    assert f"Successfully installed fedsilo-{PROJECT['version']}\n" in said
    return reader


def simulate(reader):
    reader.save(PAGE, "job.yaml")
    reader.follow(PAGE, "fedctl simulate", {"--out": "--cache features --out"})
    out = reader.folder / "runs/breast"
    assert json.loads((out / "result.json").read_text())["scores"]["federated"]["auc"] > 0.7
    assert "<svg" in (out / "report.html").read_text()


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    reader = installed(tmp_path_factory.mktemp("wheel"), "pip wheel")
    simulate(reader)
    return reader


def test_from_a_git_url_a_job_runs_and_writes_its_report(tmp_path):
    simulate(installed(tmp_path, "pip install git+"))


def test_the_declared_libraries_are_enough_for_every_module(from_wheel):
    (from_wheel.folder / "everything.py").write_text(IMPORT_EVERYTHING)
    from_wheel.paste("python everything.py")
    for program in PROJECT["scripts"]:
        assert "usage" in from_wheel.paste(f"{program} --help").lower()


def test_the_model_is_used_as_the_docs_say(from_wheel):
    folder = from_wheel.folder
    for number, image in enumerate(sorted(folder.glob("images/*/*.jpg"))[:2], 1):
        shutil.copy(image, folder / f"slide-{number}.png")
    assert "slide-2.png" in from_wheel.follow("docs/simulate.md", "fedctl evaluate")
    (folder / "plain.py").write_text(block("docs/simulate.md", "import timm") + "print(classes)")
    assert from_wheel.paste("python plain.py") == "['benign', 'malignant']\n"
    from_wheel.follow("docs/inference.md", "fedctl model export", {"[--out breast.onnx]": ""})
    assert (folder / "runs/breast/model/model.onnx").exists()
