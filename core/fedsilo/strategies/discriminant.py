"""Linear discriminant analysis from sums of integers, with the same bytes on every machine.

Integers add up exactly in any order, so the answer does not depend on who holds which image.
"""

import hashlib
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
# With this many images for each feature, the covariance is pulled half way to a sphere.
_IMAGES_PER_FEATURE = 5
_SHRINKAGES = (0.05, 0.9)
# Added to a class's size, so that one with an image or two is not answered on noise alone.
_CAUTION = 3
_PROBES = 32
_ROWS_AT_ONCE = 4096
# The discriminant is far too sure of itself. Until calibration, logits vary this much in a class.
_MOST_SPREAD = 2.0
_NEVER_ANSWERED = -100.0


@dataclass(frozen=True)
class Discriminant:
    width: int
    class_counts: Sequence[int]
    """From the census, so silos that then missed the round are among them."""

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
        self, views: Iterable[NDArray[np.float32]], labels: NDArray[np.int64]
    ) -> dict[str, NDArray[np.int64]]:
        """Each view has a row of features for each label."""
        classes = len(self.class_counts)
        sizes, sums = np.zeros(classes, np.int64), np.zeros((classes, self.width))
        products = np.zeros((self.width, self.width), np.int64)
        for features in views:
            for at in range(0, len(labels), _ROWS_AT_ONCE):
                these = labels[at : at + _ROWS_AT_ONCE]
                rows = np.rint(features[at : at + _ROWS_AT_ONCE] * self.scales[these, None])
                block = rows.T @ rows
                if not (products.diagonal() + block.diagonal()).max() < 2**55:
                    raise Diverged("the model's features are too large, or not finite")
                if block.diagonal().max() >= 2**53:
                    # Floats are far quicker, but no longer exact.
                    block = rows.T.astype(np.int64) @ rows.astype(np.int64)
                sizes += np.bincount(these, minlength=classes)
                sums += np.eye(classes)[these].T @ rows
                products += block.astype(np.int64)
        return {
            "class sizes": sizes,
            "class sums": sums.astype(np.int64),
            "second moments": products[np.triu_indices(self.width)],
        }

    @property
    def usual_shrinkage(self) -> float:
        odds = _IMAGES_PER_FEATURE * self.width / max(1, math.fsum(self.class_counts))
        return min(max(odds / (1 + odds), _SHRINKAGES[0]), _SHRINKAGES[1])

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
        probes = _probes(self.width)
        solved = _solve(covariance, np.concatenate([means - centre, probes]).T).T
        rows, probed = solved[: len(seen)], math.fsum((solved[len(seen) :] * probes).ravel())
        # Noise makes a small class's mean seem further out than it is, which would count against
        # the class. By how much follows from the trace of the unshrunk over the shrunk covariance.
        trace = (self.width - shrinkage * sphere * probed / _PROBES) / (1 - shrinkage)
        excess = trace / (np.array(self.class_counts)[seen] + _CAUTION)
        distances = [
            math.fsum(row * (mean + centre)) for row, mean in zip(rows, means, strict=True)
        ]
        offsets = (excess - distances) / 2
        if not self.class_balance:
            # Decimal's logarithm is correctly rounded, and the C library's is not.
            offsets += np.array([float(Decimal(int(sizes[label])).ln()) for label in seen])
        spread = math.sqrt(max(0, math.fsum((rows * (means - centre)).ravel())) / len(seen))
        damping = max(1, spread / _MOST_SPREAD)
        weights[seen], biases[seen] = rows / damping, offsets / damping
        return weights, biases


def _probes(width: int) -> Floats:
    """Fixed rows of 1 and -1, for Hutchinson's estimate of a trace."""
    bits = np.frombuffer(hashlib.shake_128(b"probes").digest(_PROBES * width), np.uint8) % 2
    return (2.0 * bits - 1).reshape(_PROBES, width)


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
