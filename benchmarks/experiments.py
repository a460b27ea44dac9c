"""Variations of an example job, each run through `fedctl simulate` and kept, and their tables."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import psutil
import yaml

from fedsilo.digests import digest

EXAMPLES = Path(__file__).parents[1] / "examples"
FEDCTL = Path(sys.executable).with_name("fedctl")

Result = dict[str, Any]


def parser(description: str | None, out: str, seeds: int = 3) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("data", type=Path)
    made.add_argument("--out", type=Path, default=Path("runs") / out)
    made.add_argument("--seeds", type=int, default=seeds)
    return made


def merged(spec: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A change to None takes the field out."""
    result = dict(spec)
    for key, value in changes.items():
        result[key] = merged(spec.get(key) or {}, value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


@dataclass(frozen=True)
class Experiment:
    example: str
    changes: dict[str, Any] = field(default_factory=dict)
    options: Sequence[object] = ()

    def but(self, *options: object, **changes: Any) -> Experiment:
        """Of an option that is given twice, the last counts."""
        return Experiment(self.example, _stacked(self.changes, changes), [*self.options, *options])

    def results(self, arguments: argparse.Namespace) -> list[Result]:
        return [self.result(arguments.data, arguments.out, s) for s in range(arguments.seeds)]

    def result(self, data: Path, out: Path, seed: int) -> Result:
        """A finished run is read again, and one that was stopped goes on."""
        job = yaml.safe_load((EXAMPLES / self.example).read_text())
        text = yaml.safe_dump(job | {"spec": merged(job["spec"], self.changes)})
        options = ["--data", str(data.absolute()), "--seed", str(seed), *map(str, self.options)]
        folder = out / digest(text, *options).hex()[:12]
        kept, cpu = folder / "result.json", folder / "cpu-seconds"
        if kept.exists():
            print(f"Reading the finished run in {folder}. Delete it to run again.", file=sys.stderr)
        else:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "job.yaml").write_text(text)
            _run([FEDCTL, "simulate", folder / "job.yaml", "--out", folder, *options], cpu)
        return json.loads(kept.read_bytes()) | {"cpuSeconds": float(cpu.read_text())}


def _stacked(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    both = {
        k: _stacked(first[k], v) for k, v in second.items() if isinstance(v, dict) and first.get(k)
    }
    return first | second | both


def _run(command: list[Any], cpu: Path) -> None:
    """Adds the CPU time of all its processes to the file. They are not ours to wait for."""
    before = float(cpu.read_text()) if cpu.exists() else 0
    used: dict[int, float] = {}
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as ours:
        while ours.poll() is None:
            with suppress(psutil.Error):
                for process in (ours, *ours.children(recursive=True)):
                    used[process.pid] = sum(process.cpu_times()[:2])
            cpu.write_text(str(before + sum(used.values())))
            time.sleep(0.5)
        if ours.returncode:
            raise SystemExit(f"The run in {cpu.parent} failed.")


def percent(values: Iterable[float | None]) -> str:
    """The mean, and the standard deviation if there are several."""
    known = [100 * value for value in values if value is not None]
    if not known:
        return "undefined"
    return f"{fmean(known):.1f}" + (f" ± {stdev(known):.1f}" if len(known) > 1 else "")


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def spread(values: Sequence[float], show: Callable[[float], str] = figure) -> str:
    """The median, and the range."""
    low, middle, high = (show(pick(values)) for pick in (min, median, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def print_row(*cells: object, is_header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if is_header:
        print("|" + "---|" * len(cells))
