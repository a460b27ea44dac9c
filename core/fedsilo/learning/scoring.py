"""A model's outputs, which every score is counted from."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsilo.errors import ReportableError
from fedsilo.metrics.calibration import softmax


class Diverged(ReportableError):
    """The model's outputs are not numbers."""


@contextmanager
def exact_inference() -> Iterator[None]:
    """In true float32, as on a CPU. cuDNN would multiply with 10 bits."""
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def logits(module: nn.Module, batches: Iterable[Tensor], classes: int) -> NDArray[np.float64]:
    module.eval()
    rows = [np.empty((0, classes))]
    for inputs in batches:
        with exact_inference():
            rows.append(module(inputs).double().cpu().numpy())
    predicted = np.concatenate(rows)
    if not np.isfinite(predicted).all():
        raise Diverged("the model's outputs are not finite; try a lower learning rate")
    return predicted


def probabilities(
    module: nn.Module, batches: Iterable[Tensor], classes: int
) -> NDArray[np.float64]:
    return softmax(logits(module, batches, classes))
