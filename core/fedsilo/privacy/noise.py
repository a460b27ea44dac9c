"""The Gaussian mechanism. Its randomness is the operating system's, and never a job's seed."""

import os
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def secret_uniform(count: int) -> NDArray[np.float64]:
    """Between 0 and 1, and never either."""
    return ((np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(12)) + 0.5) / 2**52


class ClippedSum:
    """A sum that no one unit can move by more than `bound`."""

    def __init__(self, size: int, bound: float, device: torch.device | None = None) -> None:
        self._total = torch.zeros(size, dtype=torch.float64, device=device)
        self._bound = bound

    def add(self, rows: Tensor, says: Tensor | float = 1) -> None:
        """A row for each unit. Once clipped, it is scaled by the unit's say, which is at most 1."""
        lengths = _lengths(rows)
        factors = (self._bound / lengths).clamp(max=1) * torch.as_tensor(says).clamp(0, 1)
        # A unit that is not finite adds nothing, as an error would tell on it.
        if not (is_finite := lengths.isfinite()).all():
            rows, factors = rows[is_finite], factors[is_finite]
        self._total += factors.to(rows) @ rows

    def with_noise(self, noise: float, pay: Callable[[], None]) -> Tensor:
        """The only way out for the sum."""
        pay()
        normal: Tensor = torch.special.ndtri(torch.from_numpy(secret_uniform(len(self._total))))
        # Rounding drops the last bits, whose pattern can show what the noise was added to.
        return (self._total + normal.to(self._total) * (noise * self._bound)).float()


def _lengths(rows: Tensor) -> Tensor:
    """In single precision, the length of millions of numbers comes out too short."""
    is_long = rows.shape[1] > 2**16
    lengths: Tensor = torch.linalg.vector_norm(
        rows, dim=1, dtype=torch.float64 if is_long else None
    )
    return lengths
