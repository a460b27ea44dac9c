"""Whole-model training against a plain float32 DataLoader loop, on a GPU if there is one.

    python benchmarks/training.py DATA [--models NAME ...] [--size 224] [--images 2048]

Both sides decode, flip, shift and recolour the images, and take Adam steps on batches of 32 from
random weights. They take turns, an epoch each. The first epoch, which fills the cache of decoded
images and starts the workers, is shown apart. OMP_NUM_THREADS sets the number of cores.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from fedsilo.data.check import check_data
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network, best_device
from fedsilo.learning.turn import Shared, Turn
from fedsilo.spec.terms import Terms


class Images(Dataset):
    def __init__(self, paths, labels, size):
        self.paths, self.labels = paths, labels
        self.transform = transforms.Compose(
            [
                transforms.Resize(size * 8 // 7),
                transforms.RandomCrop(size),
                transforms.RandomHorizontalFlip(),
                transforms.RandomVerticalFlip(),
                transforms.ColorJitter(0.1, 0.1),
                transforms.ToTensor(),
                transforms.Normalize(0.5, 0.25),
            ]
        )

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), self.labels[index]


def plain_epochs(learner):
    terms, device = learner.terms, best_device()
    options = learner.network.config["model_args"] | {"num_classes": len(terms.classes)}
    model = timm.create_model(terms.model.name, **options).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), terms.training.learning_rate)
    paths = [sample.path for sample in learner.samples[Split.TRAIN]]
    workers = min(8, torch.get_num_threads()) if device.type == "cuda" else 0
    batches = DataLoader(
        Images(paths, learner.labels, terms.model.image_size),
        terms.training.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=workers > 0,
    )
    while True:
        # PyTorch's defaults, which a Network changes for the whole process.
        with torch.backends.cudnn.flags(enabled=True, deterministic=False, allow_tf32=True):
            for images, labels in batches:
                optimiser.zero_grad()
                outputs = model(images.to(device, non_blocking=True))
                truth = labels.to(device, non_blocking=True)
                loss = torch.nn.functional.cross_entropy(outputs, truth)
                loss.backward()
                optimiser.step()
        yield loss.item()


def our_epochs(learner):
    for number in count(1):
        turn = Turn(number, Shared({}), learner.class_counts(Split.TRAIN).tolist())
        optimiser = learner.optimiser(turn)
        for _ in learner.steps(turn, "own"):
            optimiser.step()
        yield learner.fit.means()[0]


def timed(epochs):
    """Seconds on the clock and of CPU. Reading the loss waits for the GPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    next(epochs)
    return time.perf_counter() - clock, time.process_time() - cpu


def compare(terms, samples, cache, repeats):
    learner = Learner("", Network(terms), terms, samples, cache)
    sides = plain_epochs(learner), our_epochs(learner)
    first, *later = ([timed(side) for side in sides] for _ in range(1 + repeats))
    # On a CPU, the clock would also count other programs.
    which = 0 if best_device().type == "cuda" else 1
    theirs, ours = (statistics.median(run[side][which] for run in later) for side in (0, 1))
    by_clock = statistics.median(plain[0] / fast[0] for plain, fast in later)
    backprop = learner.backprop
    path = "bfloat16" if backprop.is_bfloat16 else "float32"
    path += ", CUDA graph" if backprop.replayed and backprop.replayed.is_trusted else ""
    print(
        f"| `{terms.model.name}` | {path} | {len(samples) / theirs:.0f} "
        f"| {len(samples) / ours:.0f} | {theirs / ours:.2f} | {by_clock:.2f} "
        f"| {first[0][which] / first[1][which]:.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=["convnext_atto", "densenet121"])
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--images", type=int, default=2048)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    labelled = [s for s in check_data(DataSource(path=arguments.data)).samples if s.label]
    spread = labelled[:: max(1, len(labelled) // arguments.images)][: arguments.images]
    samples = [replace(sample, split=Split.TRAIN) for sample in spread]
    print(f"{len(samples)} images on {best_device()}, in images a second.")
    print("| Model | Runs in | Plain | fedsilo | Ratio | By the clock | First epoch |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.models:
        terms = Terms(
            dataset="any",
            classes=sorted({sample.label for sample in labelled}),
            model={"name": name, "train": "all", "imageSize": arguments.size, "weights": "random"},
            training={"localEpochs": 1, "oversampling": 0},
        )
        with tempfile.TemporaryDirectory() as cache:
            compare(terms, samples, Path(cache), arguments.repeats)


if __name__ == "__main__":
    main()
