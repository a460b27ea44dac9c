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
from fedsilo.learning.onnx_graph import INPUT, NotExportable, export_graph, open_session

log = logging.getLogger(__name__)

Rows = NDArray[np.float32]

# An ONNX graph holds its weights, and cannot be larger.
_GRAPH_BYTES = 2**31
# The exporter keeps its state in globals.
_EXPORTING = threading.Lock()


class Backbone(nn.Module):
    """Of the model as it is at the first use."""

    def __init__(self, model: nn.Module, head: Head, input_size: Iterable[int]) -> None:
        super().__init__()
        self._model = model
        self._head = head
        self._input_size = tuple(input_size)

    def forward(self, images: Tensor) -> Tensor:
        return self._head.features(self._model, images)[0]

    def rows(self, batches: Iterable[Tensor]) -> Iterator[Rows]:
        """The features of each batch."""
        if self._session is None:
            return map(self._in_torch, batches)
        # One image stays in a core's cache, and gets the same bytes with any number of threads.
        return map(np.concatenate, map_ahead(self._in_onnx, batches, torch.get_num_threads()))

    @cached_property
    def _session(self) -> Any:
        weights = list(self.parameters())
        if not weights[0].is_cpu or sum(each.nbytes for each in weights) >= _GRAPH_BYTES:
            return None
        try:
            with _EXPORTING:
                return open_session(export_graph(self, self._input_size, ["features"]), threads=1)
        except NotExportable as error:
            log.info("%s PyTorch computes its features, which is slower.", error)
            return None

    def _in_onnx(self, image: Tensor) -> Rows:
        row: Rows = self._session.run(None, {INPUT: np.ascontiguousarray(image[None])})[0]
        return row

    def _in_torch(self, images: Tensor) -> Rows:
        """One at a time, since kernels are chosen by the batch's size and round differently."""
        self.eval()
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return torch.cat([self(image) for image in images.split(1)]).cpu().numpy()
