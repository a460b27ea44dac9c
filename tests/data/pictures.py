"""Small data sets on disk for the tests."""

import hashlib
import io
import os
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

from fedsilo.data.check import check_data
from fedsilo.data.source import DataSource

CLASSES = ["benign", "malignant"]
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def picture(path, look=None):
    """Write a tiny PNG. Files are identical exactly when their `look` is."""
    pixels = hashlib.sha256(os.fsencode(look or path)).digest()[:12]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(Image.frombytes("RGB", (2, 2), pixels)))
    return path


def pictures(folder, *names):
    for name in names:
        picture(folder / name)


def manifest(folder, text, name="manifest.csv"):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder / name


def check(path, classes=None, *, site_column=None, **source):
    return check_data(DataSource(path=path, **source), classes, site_column=site_column)


def cases(found):
    return {problem.kind.value: problem.cases for problem in found.problems}


def labels(found):
    return {Path(sample.path).name: sample.label for sample in found.samples}


def real_data(name):
    folder = os.environ.get("FEDSILO_TEST_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"FEDSILO_TEST_DATA does not name a folder that holds {name}")
    return Path(folder) / name
