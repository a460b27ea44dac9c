"""Requests a second through the scheduler, encryption included, beside plain servers.

Usage: python benchmarks/serving.py IMAGE_FOLDER... [--seconds S] [--rounds N]

MobileNetV2 at 224 px, one image to a request, 16 callers. The sides take turns, and the callers
share the machine with them. CPU time is that of the callers and of the side's processes.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from statistics import median

import aiohttp
import numpy as np
import psutil

sys.path.append(str(Path(__file__).parent.parent / "tests" / "serving"))

from stack import TOOL, Stack, free_address, make_model, picture, until

from fedsilo.data.tree import is_picture, walk
from fedsilo.spec.serving import ContainerSettings, SchedulerSettings

CALLERS = 16
PLAIN = {
    "async": "FastAPI, async def",
    "threads": "FastAPI, thread pool",
    "tuned": "FastAPI, tuned by hand",
}
OURS = "fedsilo"


def start(stack, *command):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment["OTEL_SDK_DISABLED"] = "true"
    process = stack.enter_context(subprocess.Popen([sys.executable, *command], env=environment))
    stack.callback(process.terminate)
    return psutil.Process(process.pid)


async def start_ours(stack, model):
    container = ContainerSettings(**stack.replica(), model=model, cache=stack.folder / "cache")
    tools = {TOOL: {"replicas": [{"address": container.listen}]}}
    scheduler = SchedulerSettings(**stack.listener(), tools=tools)
    processes = []
    for part, settings in {"container": container, "scheduler": scheduler}.items():
        (stack.folder / part).write_text(settings.model_dump_json())
        processes.append(start(stack, "-m", "fedsilo_serving.main", part, stack.folder / part))
    client = stack.client = await stack.connect(f"http://{scheduler.listen}")
    await stack.until_healthy(1)

    async def ask(image):
        answer = await client.ask(TOOL, [image], heat_maps=True)
        return list(answer.case.probabilities.values())

    return ask, processes


async def start_plain(stack, model, style):
    address = free_address()
    script = Path(__file__).with_name("plain_server.py")
    process = start(stack, script, model, address.partition(":")[2], style)
    session = await stack.enter_async_context(aiohttp.ClientSession(raise_for_status=True))

    async def ask(image):
        async with session.post(f"http://{address}/predict", data=image) as response:
            return await response.json()

    async def is_up():
        with suppress(aiohttp.ClientConnectionError):
            return await ask(picture())

    await until(is_up)
    return ask, [process]


async def load(ask, processes, images, seconds):
    """Requests a second, and CPU milliseconds for each."""

    def cpu():
        return sum(sum(each.cpu_times()[:2]) for each in (psutil.Process(), *processes))

    async def call():
        count = 0
        while time.perf_counter() < began + seconds:
            await ask(next(supply))
            count += 1
        return count

    supply, used, began = cycle(images), cpu(), time.perf_counter()
    count = sum(await asyncio.gather(*(call() for _ in range(CALLERS))))
    return count / (time.perf_counter() - began), 1000 * (cpu() - used) / count


async def compare(sides, folder, seconds, rounds):
    paths = sorted(filter(is_picture, walk(folder)))
    images = [Path(path).read_bytes() for path in paths[:: max(1, len(paths) // 32)]]
    answers = {name: [await ask(image) for image in images] for name, (ask, _) in sides.items()}
    runs = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            runs[name].append(await load(*side, images, seconds))
    print(f"\n{folder}: {len(images)} images of {np.mean(list(map(len, images))) / 1000:.0f} kB")
    print(f"{'':24}{'a second':>9}{'CPU ms':>8}{'ours over it (range)':>23}{'largest gap':>13}")
    for name, found in runs.items():
        rate, cpu = map(median, zip(*found, strict=True))
        ratios = [ours[0] / theirs[0] for ours, theirs in zip(runs[OURS], found, strict=True)]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        gap = np.abs(np.subtract(answers[name], answers[OURS])).max()
        print(f"{name:24}{rate:9.1f}{cpu:8.1f}{ratio:>23}{gap:13.1e}")
        assert gap < 1e-4, "the predictions differ"
    print(f"The first class's probability ran over {np.ptp(answers[OURS], axis=0)[0]:.2f}.")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{os.process_cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        model = make_model(Path(scratch, "model"), "mobilenetv2_100", size=224, pretrained=True)
        async with Stack(Path(scratch)) as stack:
            sides = {OURS: await start_ours(stack, model)}
            for style, name in PLAIN.items():
                sides[name] = await start_plain(stack, model, style)
            for folder in options.folders:
                await compare(sides, folder, options.seconds, options.rounds)


asyncio.run(main())
