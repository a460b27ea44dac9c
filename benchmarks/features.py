"""Feature extraction against a plain eager loop at batch 32, both with decoding.

    python benchmarks/features.py DATA [--models NAME ...] [--images 64] [--repeats 3]

The two sides take turns on the same images, on a GPU if there is one. Set OMP_NUM_THREADS to choose
the number of cores.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from fedsilo.data.check import check_data
from fedsilo.data.source import DataSource
from fedsilo.learning.features import feature_matrix
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.network import Network, best_device
from fedsilo.learning.weights import find_weights
from fedsilo.spec.settings import WeightsSource
from fedsilo.spec.terms import Terms

MODELS = ["mobilenetv2_100", "densenet121", "densenet201", "vit_small_patch14_dinov2"]


def plain_loop(model, transform, samples):
    rows = []
    with torch.inference_mode():
        for at in range(0, len(samples), 32):
            images = [transform(Image.open(s.path).convert("RGB")) for s in samples[at : at + 32]]
            rows.append(model(torch.stack(images).to(best_device())))
    return torch.cat(rows).cpu().numpy()


def fedsilo(network, samples):
    with tempfile.TemporaryDirectory() as cache:
        loader = ImageLoader(network.config, network.device)
        return np.array(feature_matrix(network, samples, Path(cache), loader.in_order))


def timed(work):
    """The result, with seconds on the clock and of CPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - clock, time.process_time() - cpu


def compare(name, samples, repeats):
    terms = Terms(dataset="any", classes=["a", "b"], model={"name": name, "imageSize": 224})
    network = Network(terms, pretrained=find_weights(name, WeightsSource()))
    model = timm.create_model(name, True, num_classes=0, **network.config["model_args"]).eval()
    settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}
    plain = partial(plain_loop, model.to(best_device()), timm.data.create_transform(**settings))
    plain(samples[:2])
    _, *start = timed(partial(fedsilo, network, samples[:1]))
    # On a CPU, the clock would also count other programs.
    which = 0 if network.device.type == "cuda" else 1
    runs = []
    for _ in range(repeats):
        expected, *theirs = timed(partial(plain, samples))
        found, *ours = timed(partial(fedsilo, network, samples))
        runs.append([theirs[which], ours[which], theirs[which] / ours[which], theirs[0] / ours[0]])
    theirs, ours, ratio, by_clock = map(statistics.median, zip(*runs, strict=True))
    gap = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    print(
        f"| `{name}` | {1000 * theirs / len(samples):.2f} | {1000 * ours / len(samples):.2f} "
        f"| {ratio:.2f} | {by_clock:.2f} | {start[which]:.1f} | {gap:.0e} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--images", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    samples = check_data(DataSource(path=arguments.data)).samples[: arguments.images]
    print(
        f"{len(samples)} images on {best_device()}. A GPU is timed by the clock, a CPU by its use."
    )
    print("| Model | Plain, ms | fedsilo, ms | Ratio | By the clock | Start, s | Gap |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.models:
        compare(name, samples, arguments.repeats)


if __name__ == "__main__":
    main()
