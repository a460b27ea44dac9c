"""Runs a frozen backbone, so that an image's features do not depend on the images beside it.

Always in float32: the released model is used in float32, and every silo's CPU has it.
"""

import logging
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsilo.learning.ahead import map_ahead
from fedsilo.learning.head import Head
from fedsilo.learning.memory import InPieces
from fedsilo.learning.onnx_graph import INPUT, NotExportable, export_graph, open_session
from fedsilo.learning.scoring import exact_inference

log = logging.getLogger(__name__)

Rows = NDArray[np.float32]

# An ONNX graph holds its weights, and cannot be larger.
_GRAPH_BYTES = 2**31
_GPU_BATCH = 32
# The exporter keeps its state in globals.
_EXPORTING = threading.Lock()


class _Features(nn.Module):
    def __init__(self, model: nn.Module, head: Head) -> None:
        super().__init__()
        self._model = model
        self._head = head

    def forward(self, images: Tensor) -> Tensor:
        return self._head.features(self._model, images)[0]


class Backbone:
    """Make another once the model's weights have changed."""

    def __init__(self, model: nn.Module, head: Head, input_size: Iterable[int]) -> None:
        self._features = InPieces(_Features(model, head))
        self._exported = _Features(model, head)
        self._input_size = tuple(input_size)

    def rows(self, batches: Iterable[Tensor]) -> Iterator[Rows]:
        """The features of each batch."""
        if self._session is None:
            self._features.eval()
            return map(self._in_torch, batches)
        # One image stays in a core's cache, and gets the same bytes with any number of threads.
        return map(np.concatenate, map_ahead(self._in_onnx, batches, torch.get_num_threads()))

    @cached_property
    def _session(self) -> Any:
        weights = list(self._features.parameters())
        if not weights[0].is_cpu or sum(each.nbytes for each in weights) >= _GRAPH_BYTES:
            return None
        try:
            with _EXPORTING:
                graph = export_graph(self._exported, self._input_size, ["features"])
            return open_session(graph, threads=1)
        except NotExportable as error:
            log.info("%s PyTorch computes its features, which is slower.", error)
            return None

    def _in_onnx(self, image: Tensor) -> Rows:
        row: Rows = self._session.run(None, {INPUT: np.ascontiguousarray(image[None])})[0]
        return row

    def _in_torch(self, images: Tensor) -> Rows:
        """Always as many at once, since kernels are chosen by size and round differently."""
        size = 1 if images.is_cpu else _GPU_BATCH
        padded = torch.cat([images, images.new_zeros(-len(images) % size, *images.shape[1:])])
        padded = padded.contiguous(memory_format=torch.channels_last)
        with exact_inference():
            rows = torch.cat([self._features(part) for part in padded.split(size)])
        return rows[: len(images)].cpu().numpy()
