"""Real schedulers and replicas on loopback, and small models for them to serve."""

import asyncio
import io
import socket
import sys
from contextlib import AsyncExitStack, suppress

import numpy as np
import timm
import torch
from PIL import Image

from fedsilo.identity.tool_key import new_secret, public_key
from fedsilo.learning.release import write_model
from fedsilo.learning.weights import find_weights
from fedsilo.spec.serving import AdapterSettings, ContainerSettings, SchedulerSettings
from fedsilo.spec.settings import WeightsSource
from fedsilo_serving import adapter
from fedsilo_serving.answers import Refused
from fedsilo_serving.client import SchedulerClient
from fedsilo_serving.container import server as container
from fedsilo_serving.model.export import export_model
from fedsilo_serving.scheduler import server as scheduler

TOOL = "breast"
CLASSES = ["benign", "malignant", "other"]


def make_model(
    folder,
    name="test_resnet",
    *,
    seed=0,
    size=64,
    classes=CLASSES,
    notes=None,
    export=True,
    pretrained=False,
    **args,
):
    """Its last layer is random, even where the rest is pretrained."""
    torch.manual_seed(seed)
    weights = {"file": str(find_weights(name, WeightsSource()))} if pretrained else None
    model = timm.create_model(
        name, pretrained, pretrained_cfg_overlay=weights, num_classes=len(classes), **args
    )
    with torch.no_grad():
        # timm starts some layers at zero, and then every image would get one answer.
        for parameter in () if pretrained else model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
        if pretrained:
            model.get_classifier().weight.normal_(std=0.05)
    steps = {"interpolation": "bicubic", "crop_pct": 0.875, "crop_mode": "center"}
    colours = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    config = {
        "architecture": name,
        "num_classes": len(classes),
        "label_names": classes,
        "model_args": args,
        "pretrained_cfg": {"input_size": [3, size, size], **steps, **colours},
        "fedsilo": {"formatVersion": 1, **(notes or {})},
    }
    write_model(folder, {k: v.numpy() for k, v in model.state_dict().items()}, config)
    if export:
        export_model(folder, folder / "model.onnx")
    return folder


def picture(seed=0, size=(90, 70)):
    coarse = np.random.default_rng(seed).integers(256, size=(3, 4, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize(size).save(file, "PNG")
    return file.getvalue()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


async def until(condition, seconds=120):
    async with asyncio.timeout(seconds):
        while not await condition():
            await asyncio.sleep(0.02)


async def _stop(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


async def _kill(process):
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


class Stack(AsyncExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.token, self.secret = new_secret(), new_secret()
        self.public = public_key(self.secret)
        self.running = {}
        (folder / "token").write_text(self.token + "\n")
        (folder / "key").write_text(self.secret + "\n")

    def listener(self, listen=None):
        return {"listen": listen or free_address(), "token_file": self.folder / "token"}

    def replica(self, listen=None):
        return self.listener(listen) | {"tool": TOOL, "key_file": self.folder / "key"}

    def container_settings(self, model, listen=None, **changes):
        fields = {"model": model, "cache": self.folder / "cache", "poll_seconds": 0.02}
        return ContainerSettings(**self.replica(listen) | fields | changes)

    def container(self, model, listen=None, **changes):
        return self._start(container.serve, self.container_settings(model, listen, **changes))

    def adapter(self, **fields):
        return self._start(adapter.serve, AdapterSettings(**self.replica(), **fields))

    async def container_process(self, model):
        settings = self.container_settings(model)
        path = self.folder / f"{settings.listen}.yaml"
        path.write_text(settings.model_dump_json())
        command = (sys.executable, "-m", "fedsilo_serving.main", "container", path)
        process = await asyncio.create_subprocess_exec(*command)
        self.push_async_callback(_kill, process)
        return settings.listen, process

    async def scheduler(self, weights, healthy=None, **changes):
        """A client of a new scheduler, once `healthy` replicas are (by default, all)."""
        if not isinstance(weights, dict):
            weights = dict.fromkeys(weights, 1)
        tools = {TOOL: {"replicas": [{"address": a, "weight": w} for a, w in weights.items()]}}
        fields = self.listener() | {"tools": tools, "health_seconds": 0.05} | changes
        self.url = f"http://{self._start(scheduler.serve, SchedulerSettings(**fields))}"
        self.client = await self.connect()
        await self.until_healthy(len(weights) if healthy is None else healthy)
        return self.client

    async def connect(self, url=None, token=None, public=None):
        client = SchedulerClient(
            url or self.url, token or self.token, {TOOL: public or self.public}
        )
        return await self.enter_async_context(client)

    async def until_healthy(self, count):
        async def has_count():
            for task in self.running.values():
                if task.done():
                    task.result()
            with suppress(Refused):
                return sum(r.healthy for r in (await self.client.tools())[TOOL].replicas) == count

        await until(has_count)

    async def stop(self, address):
        await _stop(self.running.pop(address))

    def _start(self, serve, settings):
        task = self.running[settings.listen] = asyncio.create_task(serve(settings))
        self.push_async_callback(_stop, task)
        return settings.listen
