"""`fedctl serve`, `fedctl token` and `fedctl predict --service`."""

import json
import socket
import subprocess
import sys
from functools import partial

import aiohttp
import pytest
from typer.testing import CliRunner

from fedsilo.errors import FedsiloError
from fedsilo_cli.main import app
from serving.stack import free_address, picture


def fedctl(*words, token=""):
    done = CliRunner().invoke(
        app, list(map(str, words)), env={"FEDSILO_TOKEN": token}, catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    return done.stdout


def test_a_service_that_never_answers_is_said_to_time_out(tmp_path, monkeypatch):
    impatient = partial(aiohttp.ClientSession, timeout=aiohttp.ClientTimeout(total=0.05))
    monkeypatch.setattr(aiohttp, "ClientSession", impatient)
    (image := tmp_path / "a.png").write_bytes(picture())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(FedsiloError, match="it timed out"):
            fedctl("predict", "--service", url, image, token="fedsilo_0")


def test_a_served_folder_answers_those_with_a_token(models, tmp_path):
    state, port = tmp_path / "state", free_address().partition(":")[2]
    images = [tmp_path / f"{seed}.png" for seed in range(2)]
    for seed, image in enumerate(images):
        image.write_bytes(picture(seed))
    (notes := tmp_path / "notes.png").write_text("not an image")
    command = [sys.executable, "-c", "from fedsilo_cli.main import main; main()", "serve"]
    words = [models[0], "--port", port, "--state", state]
    with subprocess.Popen([*command, *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            url, _, own = server.stdout.readline().strip().partition("#token=")
            assert url == f"http://127.0.0.1:{port}/"
            ask = ("predict", "--service", url)
            case = json.loads(fedctl(*ask, *images, "-o", "json", token=own))
            local = json.loads(fedctl("predict", models[0], *images, "-o", "json"))
            for served, expected in zip(case["answers"][0]["images"], local, strict=True):
                assert served["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)

            ann = fedctl("token", "add", "Ann", "--state", state)
            assert fedctl(*ask, *images, token=ann).splitlines()[2].startswith("The case: ")
            assert "ann " in fedctl("token", "list", "--state", state)
            with pytest.raises(FedsiloError, match=r"notes\.png: .*not a PNG"):
                fedctl(*ask, images[0], notes, token=ann)
            with pytest.raises(FedsiloError, match="one of: model"):
                fedctl(*ask, "--tool", "skin", *images, token=ann)
            fedctl("token", "revoke", "ANN", "--state", state)
            with pytest.raises(FedsiloError, match="revoked"):
                fedctl(*ask, *images, token=ann)
            with pytest.raises(FedsiloError, match="FEDSILO_TOKEN"):
                fedctl(*ask, *images)
        finally:
            server.terminate()
    assert server.returncode == 0
