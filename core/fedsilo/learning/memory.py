"""Batches that are too large for a GPU's memory."""

import logging
import math
import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn

from fedsilo.errors import ReportableError

log = logging.getLogger(__name__)


class Pieces:
    """Remembers how many images fit."""

    def __init__(self, least: int = 1) -> None:
        self._least = least
        self._most = sys.maxsize

    def run[T](self, images: int, work: Callable[[int], T]) -> T:
        """`work` does the whole batch in so many pieces. It is started anew until they fit."""
        finest = max(1, images // self._least)
        while True:
            pieces = min(math.ceil(images / self._most), finest)
            try:
                return work(pieces)
            except torch.OutOfMemoryError:
                if pieces == finest:
                    raise ReportableError(
                        "The GPU's memory is too small for this model, even with the batch split "
                        "up. Lower spec.model.imageSize, or choose a smaller model."
                    ) from None
            self._most = math.ceil(images / pieces / 2)
            log.warning("The GPU's memory ran out. It now takes %d images at once.", self._most)


class InPieces(nn.Module):
    """For scoring."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._module = module
        self._pieces = Pieces()

    def forward(self, inputs: Tensor) -> Tensor:
        def outputs(pieces: int) -> Tensor:
            return torch.cat([self._module(part) for part in inputs.tensor_split(pieces)])

        return self._pieces.run(len(inputs), outputs)
