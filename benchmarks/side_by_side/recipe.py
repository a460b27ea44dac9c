"""Paper 1's whole job in each contender's simulator, from the command to the model."""

import ctypes
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import torch
from experiments import EXAMPLES, FEDCTL, figure, print_row, spread
from safetensors.torch import load_file, save_file

from fedsilo.data.check import check_data
from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource
from fedsilo.data.split import deal_patients, split_patients
from side_by_side.case import Case
from side_by_side.contenders import new_case, race
from side_by_side.plain_training import CLASSES, Site
from side_by_side.stopwatch import Run

MODEL, SILOS, ROUNDS = "densenet201", 11, 20
CONTENDERS = {"fedsilo": "fedsilo", "NVFlare": "nvflare", "Flower": "flower"}


def compare(options) -> None:
    print_row(
        *("Features", "Contender", "Seconds", "CPU seconds", "All processes' peak, GB"),
        *("Accuracy", "Times ours"),
        is_header=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch)
        _deal(options.breakhis, data)
        # The contenders need the memory that this has left in the heap.
        ctypes.CDLL(None).malloc_trim(0)
        # Not timed: it fills our cache, as `_deal` has filled the peers'.
        _run("fedsilo", data, "cached", options.patience)
        for features in ("cached", "once"):
            runs = {label: [] for label in CONTENDERS}
            for _ in range(options.repeats):
                for label, name in CONTENDERS.items():
                    runs[label].append(_run(name, data, features, options.patience))
            ours = median(run.whole.wall for run, _ in runs["fedsilo"])
            for label, each in runs.items():
                print_row(features, label, *_cells(each, ours))
        # We never compute features twice, so our last runs are the ones to compare with.
        for label, name in list(CONTENDERS.items())[1:]:
            run, _ = _run(name, data, "every epoch", options.patience, options.plain_rounds)
            print_row("every epoch", label, *_projected(run, ours))


def _deal(images: Path, data: Path) -> None:
    """Write each site's manifest, its features by plain timm, and a head of zeros."""
    samples = check_data(DataSource(path=images), CLASSES).samples
    sides = split_patients(samples, validation_share=0, test_share=0.3, seed=0)
    dealt = deal_patients([s for s in sides if s.split is Split.TRAIN], SILOS, seed=0)
    sites = {f"silo-{number}": held for number, held in enumerate(dealt)}
    plain = Case("recipe", "", SILOS, ROUNDS, MODEL, "", data=str(data))
    for name, held in (sites | {"test": [s for s in sides if s.split is Split.TEST]}).items():
        write_manifest(data / f"{name}.csv", held)
        features, labels = Site(plain, name).features()
        save_file({"features": features, "labels": labels}, data / f"{name}.safetensors")
    head = {"weight": torch.zeros(2, features.shape[1]), "bias": torch.zeros(2)}
    save_file(head, data / "head.safetensors")


def _run(name: str, data: Path, features: str, patience: float, rounds: int = ROUNDS):
    """The run, and its model's accuracy on the test patients."""
    fields = {"state": str(data / "head.safetensors"), "data": str(data), "features": features}
    with new_case("recipe", silos=SILOS, rounds=rounds, model=MODEL, **fields) as case:
        if name != "fedsilo":
            run = race(name, case, patience)
            return run, None if run.stopped else _accuracy(case)
        out = Path(case.folder, "out")
        cache = Path(data if features == "cached" else case.folder, "cache")
        command = [FEDCTL, "simulate", EXAMPLES / "breakhis.yaml", "--out", out, "--cache", cache]
        command += [f"--silo=silo-{n}={data}/silo-{n}.csv" for n in range(SILOS)]
        run = race(name, case, patience, [*command, "--test", data / "test.csv"])
        if run.stopped:
            sys.exit(f"fedctl simulate: {run.stopped}")
        return run, json.loads((out / "result.json").read_text())["scores"]["federated"]["accuracy"]


def _accuracy(case: Case) -> float:
    head, test = load_file(case.result), load_file(Path(case.data, "test.safetensors"))
    answers = (test["features"] @ head["weight"].float().T + head["bias"]).argmax(1)
    return (answers == test["labels"]).float().mean().item()


def _cells(runs: list[tuple[Run, float | None]], ours: float) -> list[str]:
    if stopped := next((run.stopped for run, _ in runs if run.stopped), None):
        return [stopped]
    seconds = [run.whole.wall for run, _ in runs]
    return [
        spread(seconds),
        spread([run.whole.cpu for run, _ in runs]),
        f"{max(run.all_memory for run, _ in runs) / 1e9:.1f}",
        f"{median(accuracy for _, accuracy in runs):.1%}",
        figure(median(seconds) / ours),
    ]


def _projected(run: Run, ours: float) -> list[str]:
    """The rounds that were not run count at the pace of the quickest that was."""
    if run.stopped:
        return [run.stopped]
    done = len(run.rounds)
    seconds = run.whole.wall + (ROUNDS - done) * min(each.wall for each in run.rounds)
    return [
        f"{figure(seconds)}, from {figure(run.whole.wall)} for {done} rounds",
        *("", f"{run.all_memory / 1e9:.1f}", "", figure(seconds / ours)),
    ]
