"""Linear discriminant analysis from sums of integers, with the same bytes on every machine.

Integers add up exactly in any order, so the answer does not depend on who holds which image.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsilo.digests import Tensors
from fedsilo.learning.scoring import Diverged
from fedsilo.secure_sum.layout import Encoding, Field, Layout

Floats = NDArray[np.float64]

_SCALE = 2.0**17
# Added to a class's size, so that the few images of a tiny one do not rule the covariance.
_DAMPING = 20
_ROWS_AT_ONCE = 4096
# The discriminant is far too sure of itself. Until calibration, logits vary this much in a class.
_MOST_SPREAD = 2.0
_NEVER_ANSWERED = -100.0


@dataclass(frozen=True)
class Discriminant:
    width: int
    class_counts: Sequence[float]
    """Roughly. They only set each class's say in the covariance."""

    class_balance: bool

    @staticmethod
    def layout(classes: int, width: int) -> Layout:
        return (
            Field("class sizes", (classes,), Encoding.COUNT),
            Field("class sums", (classes, width), Encoding.COUNT),
            Field("second moments", (width * (width + 1) // 2,), Encoding.COUNT),
        )

    @property
    def scales(self) -> Floats:
        """Each class's features are multiplied by its own, and rounded."""
        counts = np.array(self.class_counts, np.float64)
        sizes = counts if self.class_balance else np.full_like(counts, counts.mean())
        scales: Floats = _SCALE / np.sqrt(sizes + _DAMPING)
        return scales

    def moments(
        self, parts: Iterable[tuple[NDArray[np.float32], NDArray[np.int64]]]
    ) -> dict[str, NDArray[np.int64]]:
        """Each part is some features with their labels."""
        classes = len(self.class_counts)
        sizes, sums = np.zeros(classes, np.int64), np.zeros((classes, self.width))
        products = np.zeros((self.width, self.width))
        for features, labels in parts:
            for at in range(0, len(labels), _ROWS_AT_ONCE):
                these = labels[at : at + _ROWS_AT_ONCE]
                rows = np.rint(features[at : at + _ROWS_AT_ONCE] * self.scales[these, None])
                sizes += np.bincount(these, minlength=classes)
                sums += np.eye(classes)[these].T @ rows
                products += rows.T @ rows
        if not products.diagonal().max() < 2**55:
            raise Diverged("the model's features are too large, or not finite")
        return {
            "class sizes": sizes,
            "class sums": sums.astype(np.int64),
            "second moments": products[np.triu_indices(self.width)].astype(np.int64),
        }

    def solve(self, totals: Tensors, shrinkage: float) -> tuple[Floats, Floats]:
        """A weight row and a bias for each class."""
        sizes, sums, scales = totals["class sizes"], totals["class sums"], self.scales
        seen = np.flatnonzero(sizes)
        weights = np.zeros((len(sizes), self.width))
        biases = np.full(len(sizes), _NEVER_ANSWERED)
        if not len(seen):
            return weights, biases
        # Only the upper triangle counts from here on.
        scatter = np.zeros((self.width, self.width))
        scatter[np.triu_indices(self.width)] = totals["second moments"]
        for label in seen:
            scatter -= np.outer(sums[label], sums[label] / sizes[label])
        covariance = scatter / math.fsum(sizes * scales * scales)
        sphere = max(math.fsum(covariance.diagonal()) / self.width, 1e-12)
        covariance *= 1 - shrinkage
        covariance[np.diag_indices(self.width)] += shrinkage * sphere
        means = sums[seen] / (sizes * scales)[seen, None]
        centre = _column_sums(means) / len(seen)
        rows = _solve(covariance, (means - centre).T).T
        offsets = [
            -math.fsum(row * (mean + centre)) / 2 for row, mean in zip(rows, means, strict=True)
        ]
        if not self.class_balance:
            # Decimal's logarithm is correctly rounded, and the C library's is not.
            offsets += np.array([float(Decimal(int(sizes[label])).ln()) for label in seen])
        spread = math.sqrt(max(0, math.fsum((rows * (means - centre)).ravel())) / len(seen))
        damping = max(1, spread / _MOST_SPREAD)
        weights[seen], biases[seen] = rows / damping, np.array(offsets) / damping
        return weights, biases


def _column_sums(matrix: NDArray[Any]) -> Floats:
    """NumPy adds the rows of a C-ordered matrix one after another, on every machine."""
    sums: Floats = np.ascontiguousarray(matrix).sum(axis=0)
    return sums


def _solve(upper: Floats, right: Floats) -> Floats:
    """By Cholesky's method, in place. LAPACK's last bits depend on the CPU and its threads."""
    right = right.copy()
    for row in range(len(upper)):
        above = upper[:row, row, None]
        upper[row, row:] -= _column_sums(upper[:row, row:] * above)
        upper[row, row:] /= math.sqrt(upper[row, row])
        right[row] = (right[row] - _column_sums(right[:row] * above)) / upper[row, row]
    for row in reversed(range(len(upper))):
        known = _column_sums(right[row + 1 :] * upper[row, row + 1 :, None])
        right[row] = (right[row] - known) / upper[row, row]
    return right
