"""The BreakHis paper's recipe against one plain forward pass, and its accuracy over seeds.

Usage: python benchmarks/recipe.py BREAKHIS_FOLDER [--seeds N] [--cold N]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

import timm
import torch
from PIL import Image

JOB = Path(__file__).parent.parent / "examples" / "breakhis.yaml"
RUNS = ("centralized", "federated", "independent")


def plain_forward_pass(folder: Path) -> float:
    """Decoding and the forward pass only: imports and loading the model are not timed."""
    model = timm.create_model("densenet201", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".png", ".jpg"))
    began = time.perf_counter()
    with torch.inference_mode():
        for start in range(0, len(paths), 32):
            images = [transform(Image.open(p).convert("RGB")) for p in paths[start : start + 32]]
            model(torch.stack(images))
    return time.perf_counter() - began


def simulate(folder: Path, seed: int, out: Path, cache: Path) -> tuple[float, dict[str, float]]:
    """The whole command, from its start to its exit."""
    fedctl = Path(sys.executable).with_name("fedctl")
    options = ["--silos", "11", "--compare", "--seed", str(seed), "--out", out, "--cache", cache]
    began = time.perf_counter()
    subprocess.run(
        [fedctl, "simulate", JOB, "--data", folder, *options], check=True, capture_output=True
    )
    seconds = time.perf_counter() - began
    scores = json.loads((out / "result.json").read_text())["scores"]
    return seconds, {run: scores[run]["accuracy"] for run in RUNS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cold", type=int, default=3, help="seeds timed with an empty cache")
    arguments = parser.parse_args()
    ratios, accuracies = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(arguments.seeds):
            cache = Path(scratch, f"cache-{min(seed, arguments.cold - 1)}")
            seconds, accuracy = simulate(arguments.folder, seed, Path(scratch, str(seed)), cache)
            accuracies.append(accuracy)
            timing = f"{seconds:.1f} s with cached features"
            if seed < arguments.cold:
                plain = plain_forward_pass(arguments.folder)
                ratios.append(seconds / plain)
                timing = f"{seconds:.1f} s, one plain pass {plain:.1f} s"
            shown = ", ".join(f"{run} {accuracy[run]:.1%}" for run in RUNS)
            print(f"seed {seed}: {shown}; {timing}", flush=True)
    for seeds in sorted({min(5, arguments.seeds), arguments.seeds}):
        means = (f"{run} {fmean(a[run] for a in accuracies[:seeds]):.1%}" for run in RUNS)
        print(f"mean accuracy over {seeds} seeds:", ", ".join(means))
    print(
        f"time over one plain pass: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    main()
