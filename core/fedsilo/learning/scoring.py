"""From a model's outputs to the counts behind every score."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsilo.data.sample import Sample
from fedsilo.errors import ReportableError
from fedsilo.metrics.calibration import softmax
from fedsilo.metrics.counts import Counts, count_predictions


class Diverged(ReportableError):
    """The model's outputs are not numbers."""


def logits(module: nn.Module, batches: Iterable[Tensor], classes: int) -> NDArray[np.float64]:
    module.eval()
    rows = [np.empty((0, classes))]
    for inputs in batches:
        with torch.inference_mode():
            rows.append(module(inputs).double().cpu().numpy())
    predicted = np.concatenate(rows)
    if not np.isfinite(predicted).all():
        raise Diverged("the model's outputs are not finite; try a lower learning rate")
    return predicted


def probabilities(
    module: nn.Module, batches: Iterable[Tensor], classes: int
) -> NDArray[np.float64]:
    return softmax(logits(module, batches, classes))


def count_samples(
    predicted: NDArray[np.float64],
    samples: Sequence[Sample],
    classes: Sequence[str],
    magnifications: Sequence[int],
) -> Counts:
    return count_predictions(
        predicted,
        np.array([classes.index(sample.label or "") for sample in samples], np.int64),
        [sample.patient for sample in samples],
        [sample.magnification for sample in samples],
        magnifications,
    )
