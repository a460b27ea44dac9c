"""Each `fedctl` command that needs no cluster, but for `simulate`, on a small and a large input.

    python benchmarks/commands.py DATA [--repeats 3] [--only WORD ...]

DATA is a labelled data set, such as HAM10000. A command is timed from its start to its exit, and
`serve` until it prints its link. Repeats take turns over all commands. `model export` comes early,
so the commands after it find the model's ONNX file.
"""

import argparse
import os
import resource
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from command_inputs import make_hospital, make_model, make_portal
from experiments import FEDCTL, print_row, spread

from fedsilo.data.check import check_data
from fedsilo.data.manifest import write_manifest
from fedsilo.data.source import DataSource
from fedsilo_cli.report.tables import counted

MODEL = "mobilenetv2_100"


@dataclass(frozen=True)
class Size:
    checked: int | None
    """Images. None is all."""

    scored: int
    named: int
    """Images on the command line."""

    patients: int
    model: str
    jobs: int
    entries: int
    users: int


SIZES = (
    Size(16, scored=16, named=1, patients=2, model=MODEL, jobs=1, entries=100, users=1),
    Size(None, 1000, 16, patients=250, model="resnet50", jobs=100, entries=100_000, users=1000),
)


def commands(size, folder, data, samples, classes):
    """Each command's title, its input in words, and its arguments."""

    def manifest(count):
        chosen = samples[:: max(1, len(samples) // count)][:count]
        write_manifest(path := folder / f"{count}.csv", chosen)
        return path, chosen

    checked, held = manifest(size.checked) if size.checked else (data, samples)
    scored, chosen = manifest(size.scored)
    named = [sample.path for sample in chosen[: size.named]]
    model, exported = folder.parent / MODEL, folder.parent / size.model
    if not exported.exists():
        make_model(exported, size.model, classes)
    settings, job = make_hospital(folder / "silo", checked, held, classes, size.jobs, size.entries)
    at_silo = ["--settings", settings]
    at_portal = ["--state", make_portal(folder / "portal", size.users)]
    jobs, users = counted(size.jobs, "job"), counted(size.users, "user")
    entries = f"{size.entries:,} log entries"
    images, batch, case = (counted(len(each), "image") for each in (held, chosen, named))
    return [
        ("data check", images, [checked]),
        (
            "data generate",
            f"{8 * size.patients:,} images",
            [folder / "made", "--patients", str(size.patients)],
        ),
        ("model export", f"`{size.model}`", [exported]),
        ("evaluate", batch, [model, "--data", scored]),
        ("predict", case, [model, *named]),
        ("predict --batch", batch, [scored, model, "--out", folder / "out.csv", "--force"]),
        ("predict --service", case, named),
        ("serve", f"`{size.model}`", [exported, "--state", folder / "served"]),
        ("token add", users, ["new", *at_portal]),
        ("token list", users, at_portal),
        ("token revoke", users, ["new", *at_portal]),
        ("agent jobs", jobs, at_silo),
        ("agent jobs --all", jobs, at_silo),
        ("agent approve", jobs, [job, *at_silo]),
        ("agent reject", jobs, [job, *at_silo]),
        ("agent report", jobs, [job, *at_silo]),
        ("agent ledger", f"{jobs}, {entries}", at_silo),
        ("agent audit", entries, at_silo),
        ("agent audit -o json", entries, at_silo),
        ("agent doctor", f"{images}, no hub", at_silo),
    ]


@contextmanager
def serving(arguments):
    """Yields the portal's address and a token."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [FEDCTL, "serve", *arguments, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url, token = server.stdout.readline().decode().strip().split("#token=")
            yield url, token
        finally:
            server.terminate()


def run(title, arguments):
    ran = subprocess.run([FEDCTL, *title.split(), *arguments], capture_output=True, text=True)
    # With no hub, `doctor` does all its checks and then fails.
    if ran.returncode and not (title == "agent doctor" and not ran.stderr):
        raise SystemExit(f"fedctl {title} failed: {ran.stderr}")


def cpu_seconds():
    """Of the child processes that have ended."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(title, arguments, scratch):
    """Seconds on the clock and of CPU."""
    clock, cpu = time.perf_counter(), cpu_seconds()
    if title == "serve":
        with serving(arguments):
            clock = time.perf_counter() - clock
        return clock, cpu_seconds() - cpu
    if title == "predict --service":
        with serving([scratch / MODEL, "--state", scratch / "asked"]) as (url, token):
            os.environ["FEDSILO_TOKEN"] = token
            return measure("predict", ["--service", url, *arguments], scratch)
    run(title, arguments)
    return time.perf_counter() - clock, cpu_seconds() - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="commands that hold such a word")
    options = parser.parse_args()
    check = check_data(DataSource(path=options.data))
    samples, classes = [sample for sample in check.samples if sample.label], list(check.classes)
    with tempfile.TemporaryDirectory() as name:
        scratch, data = Path(name), options.data.absolute()
        small, large = (
            commands(size, scratch / str(number), data, samples, classes)
            for number, size in enumerate(SIZES)
        )
        os.environ["XDG_CACHE_HOME"] = name
        rows = [("--help", "", []), *(row for two in zip(small, large, strict=True) for row in two)]
        rows = [row for row in rows if any(word in row[0] for word in options.only)]
        runs = defaultdict(list)
        for _ in range(options.repeats):
            for title, what, arguments in rows:
                runs[title, what].append(measure(title, arguments, scratch))
    print_row("`fedctl`", "Input", "Seconds", "CPU seconds", is_header=True)
    for (title, what), measured in runs.items():
        cells = (spread(seconds, "{:.2f}".format) for seconds in zip(*measured, strict=True))
        print_row(f"`{title}`", what, *cells)


if __name__ == "__main__":
    main()
