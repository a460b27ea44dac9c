"""SCAFFOLD (Karimireddy and others, 2020): local steps are corrected for the silo's drift.

A silo's control is its mean gradient in its last round. Silos sum their controls, and not the
changes to them, so the shared control stays right when one drops out or loses its own.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray

from fedsilo.digests import Tensors
from fedsilo.learning.learner import Learner, Prior
from fedsilo.learning.turn import Shared, Turn
from fedsilo.strategies.base import Sums, part, prefixed
from fedsilo.strategies.fedavg import FedAvg

_CONTROL = "control "


class Scaffold(FedAvg):
    prior: ClassVar[Prior] = "pooled"

    def sums(self) -> Sums:
        controls = (replace(field, name=_CONTROL + field.name) for field in self.weights)
        return {1: (*super().sums()[1], *controls)}

    def gradients(self, learner: Learner, turn: Turn) -> Iterator[None]:
        parameters, device = learner.network.parameters(), learner.network.device
        own, pooled = part(turn.memory, _CONTROL), part(turn.shared.state, _CONTROL)
        corrections = {
            n: torch.tensor(pooled[n] - own[n], device=device) for n in own if n in pooled
        }
        sums, steps = {name: torch.zeros_like(p) for name, p in parameters.items()}, 0
        for _ in super().gradients(learner, turn):
            for name, parameter in parameters.items():
                if parameter.grad is not None:
                    sums[name] += parameter.grad
                    parameter.grad += corrections.get(name, 0)
            steps += 1
            yield
        means = {name: (total / max(1, steps)).cpu().numpy() for name, total in sums.items()}
        turn.memory.update(prefixed(_CONTROL, means))

    def contribute(self, learner: Learner, turn: Turn) -> dict[str, NDArray[Any]]:
        return super().contribute(learner, turn) | prefixed(_CONTROL, part(turn.memory, _CONTROL))

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        controls = {name: mean.astype("f4") for name, mean in part(totals, _CONTROL).items()}
        return replace(super().combine(turn, totals), state=prefixed(_CONTROL, controls))
