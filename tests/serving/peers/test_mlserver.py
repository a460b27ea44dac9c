"""The adapter before a real MLServer, whose program FEDSILO_TEST_MLSERVER names."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from fedsilo_serving.answers import Reason, Refused
from serving.stack import CLASSES, TOOL, free_address, picture


@pytest.fixture
def mlserver(models, tmp_path):
    folder = tmp_path / "third-party"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("onnx_runtime.py"), folder)
    http, grpc = (int(free_address().partition(":")[2]) for _ in range(2))
    server = {"host": "127.0.0.1", "http_port": http, "grpc_port": grpc, "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(server | {"parallel_workers": 0}))
    model = {
        "name": "lesions",
        "implementation": "onnx_runtime.OnnxModel",
        "parameters": {"uri": str(models[0] / "model.onnx"), "version": "v7"},
    }
    (folder / "model-settings.json").write_text(json.dumps(model))
    command = [Path(os.environ["FEDSILO_TEST_MLSERVER"]).absolute(), "start", folder]
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}
    with subprocess.Popen(command, cwd=folder, env=quiet) as process:
        yield f"http://127.0.0.1:{http}", process
        process.kill()


async def test_a_third_party_gives_a_containers_answers_until_it_stops(stack, models, mlserver):
    url, process = mlserver
    images = [picture(seed) for seed in range(3)]
    expected = await (await stack.scheduler([stack.container(models[0])])).ask(TOOL, images)
    fields = {"url": url, "model": "lesions", "classes": CLASSES, "output_kind": "logits"}
    steps = {"size": 64, "crop_pct": 0.875}

    for choice in ({}, {"version": "v7", "output": "logits"}):
        client = await stack.scheduler([stack.adapter(**fields, **choice, preprocessing=steps)])
        answer = await client.ask(TOOL, images)
        for found, image in zip(answer.images, expected.images, strict=True):
            assert found.label == image.label
            assert found.probabilities == pytest.approx(image.probabilities, abs=1e-6)
    assert answer.model.version == "lesions/v7"

    with pytest.raises(Refused, match="Image 1 cannot be used"):
        await client.ask(TOOL, [b"no image"])
    with pytest.raises(Refused) as refusal:
        misfit = await stack.scheduler([stack.adapter(**fields, preprocessing={"size": 32})])
        await misfit.ask(TOOL, images)
    assert refusal.value.reason is Reason.FAILED

    process.kill()
    await stack.until_healthy(0)
    with pytest.raises(Refused, match="not available"):
        await client.ask(TOOL, images)
