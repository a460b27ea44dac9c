"""One batch's gradient, as fast as the device allows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn import functional

from fedsilo.learning.memory import Pieces
from fedsilo.learning.network import Network
from fedsilo.learning.precision import bfloat16, suits_bfloat16
from fedsilo.learning.replay import Replayed, Results


class Flat:
    """Zeros: one vector, and views of it that are laid out like some parameters."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        sizes = [parameter.numel() for parameter in parameters]
        self.whole = parameters[0].new_zeros(sum(sizes))
        self.parts = [
            part.as_strided(parameter.shape, parameter.stride())
            for part, parameter in zip(self.whole.split(sizes), parameters, strict=True)
        ]


class Backprop:
    """It leaves the parameters' own gradients alone, so a batch that fails can be done again."""

    def __init__(self, network: Network, batch_size: int) -> None:
        self.network = network
        self.parameters: list[Tensor] = list(network.parameters().values())
        self._batch_size = batch_size
        # BatchNorm cannot train on one image.
        self._pieces = Pieces(least=2 if network.live_norms else 1)
        self.replayed: Replayed | None = None
        if network.device.type == "cuda":
            self.replayed = Replayed(self._compute, network.module)

    def __call__(self, inputs: Tensor, labels: Tensor, adjustment: Tensor) -> Results:
        """The adjusted logits, and the summed loss's `Flat` gradient. Good until the next call."""
        return self._pieces.run(len(labels), partial(self._attempt, inputs, labels, adjustment))

    def precision(self) -> AbstractContextManager[None]:
        """For the forward pass of training. Within it, a model's outputs may be bfloat16."""
        return bfloat16(self.network.device) if self.is_bfloat16 else nullcontext()

    @cached_property
    def is_bfloat16(self) -> bool:
        return suits_bfloat16(self.network)

    @cached_property
    def flat(self) -> Flat:
        return Flat(self.parameters)

    def _attempt(self, inputs: Tensor, labels: Tensor, adjustment: Tensor, pieces: int) -> Results:
        if pieces > 1:
            # A graph keeps its memory to itself.
            self.replayed = None
        if self.replayed and len(labels) == self._batch_size:
            return self.replayed(inputs, labels, adjustment)
        return self._compute(inputs, labels, adjustment, pieces)

    def _compute(
        self, inputs: Tensor, labels: Tensor, adjustment: Tensor, pieces: int = 1
    ) -> Results:
        self.flat.whole.zero_()
        logits = []
        for part, truth in zip(
            inputs.tensor_split(pieces), labels.tensor_split(pieces), strict=True
        ):
            with self.precision():
                outputs = self.network.module(part)
            outputs = outputs.float() + adjustment
            loss = functional.cross_entropy(outputs, truth, reduction="sum")
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            torch._foreach_add_(self.flat.parts, gradients)
            logits.append(outputs.detach())
        return torch.cat(logits), self.flat.whole
