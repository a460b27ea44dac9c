"""Rank 1, for a test that is itself rank 0."""

import os
from pathlib import Path

import torch

from fedsilo.learning.backprop import Backprop
from fedsilo_agent import launch, ranks
from live.hooks import wrap


def run(environment, orders, tell):
    os.environ.update(environment)

    @wrap(Backprop, "__call__")
    def _(original, backprop, inputs, *others):
        with Path(orders, "shares").open("a") as shares:
            shares.write(f"{len(inputs)} ")
        if Path(orders, "fail").exists():
            raise torch.OutOfMemoryError
        if Path(orders, "die").exists():
            os._exit(1)
        return original(backprop, inputs, *others)

    launch.join_ranks()
    ranks.follow()
