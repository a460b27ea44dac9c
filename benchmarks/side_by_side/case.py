"""What a contender is asked to do, and how it tells the stopwatch. Every environment imports this.

A contender is run as `python -m side_by_side.with_NAME CASE.json`. It writes only under `folder`,
leaves its model at `result`, and ends all its processes before it exits.
"""

import json
import os
import time
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Case:
    work: str
    """`rounds`: no training, in a deployment with TLS. `recipe`: paper 1's job, in a simulator.
    `fine-tuning`, for fedsilo alone: as `rounds`, but training on HAM10000."""

    folder: str
    silos: int
    rounds: int
    model: str
    """A timm name."""

    state: str
    """The float32 tensors that travel, as they are at the start, in a safetensors file."""

    encrypted: bool = False
    port: int = 0
    """For `rounds`: all that silos send and receive passes this loopback port."""

    data: str = ""
    """For `recipe`: holds silo-0.csv, silo-1.csv... and test.csv, with path and label.
    For `fine-tuning`: the images."""

    features: str = ""
    """For `recipe`: the backbone's features are computed `every epoch` or `once`, or `cached`."""

    spec: dict | None = None
    """For `fine-tuning`: changes to the example job."""

    @property
    def result(self) -> Path:
        return Path(self.folder, "result.safetensors")

    def save(self) -> Path:
        (path := Path(self.folder, "case.json")).write_text(json.dumps(asdict(self)))
        return path

    @classmethod
    def load(cls, path) -> "Case":
        return cls(**json.loads(Path(path).read_text()))

    def mark_round(self) -> None:
        """The process that aggregates calls this as round 1 starts, and as each round ends."""
        with Path(self.folder, "marks").open("a") as marks:
            marks.write(f"{os.getpid()} {time.perf_counter()}\n")


def weight_of(silo: int) -> int:
    """The number of images that a silo, counted from 0, claims in `rounds`."""
    return 2 + silo % 3


def change_of(silo: int, name: str, shape) -> np.ndarray:
    """What stands in for a round of training. Make it once: drawing it is not part of a round."""
    random = np.random.default_rng([silo, zlib.crc32(name.encode())])
    return np.asarray((random.random(shape, np.float32) - 0.5) / 50, np.float32)
