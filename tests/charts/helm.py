"""Rendering the charts with the real helm."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

CHARTS = Path(__file__).parents[2] / "charts"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


class Refused(Exception):
    pass


def render(chart, values, *options):
    """The chart's objects, as installed in the namespace `ward`."""
    command = [program("helm"), "template", "silo", CHARTS / chart, "-n", "ward", "-f", "-"]
    done = subprocess.run(
        [*command, *options], input=json.dumps(values), capture_output=True, text=True
    )
    if done.returncode:
        raise Refused(done.stderr)
    return [found for found in yaml.safe_load_all(done.stdout) if found]


def the(objects, kind, suffix=""):
    (found,) = [o for o in objects if o["kind"] == kind and o["metadata"]["name"].endswith(suffix)]
    return found
