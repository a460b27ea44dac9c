"""Random ring elements and noise, from AES-256 in counter mode."""

import os
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from fedsilo.ckks.ring import MODULUS, Residues

# Noise is the number of ones in 128 random bits, less 64.
NOISE_BOUND = 64
NOISE_DEVIATION = 32**0.5


class Sampler:
    """Secret unless given a 32-byte `seed`, from which everyone draws the same values."""

    def __init__(self, seed: bytes | None = None) -> None:
        key = os.urandom(32) if seed is None else seed
        self._stream = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()

    def uniform(self, count: int) -> Residues:
        """Values below the modulus. Those at or above it are drawn again, so there is no bias."""
        values = self._draw(4 * count).view("<u4")
        if count and values.max() >= MODULUS:
            kept = values[values < MODULUS]
            return np.concatenate([kept, self.uniform(count - kept.size)])
        return values

    def noise(self, count: int) -> NDArray[np.int8]:
        ones = np.bitwise_count(self._draw(16 * count).view(np.uint64))
        # At most 128, and the subtraction wraps as a signed byte does.
        return np.asarray(ones[:count] + ones[count:] - np.uint8(NOISE_BOUND)).view(np.int8)

    def _draw(self, size: int) -> NDArray[np.uint8]:
        drawn = np.empty(size, np.uint8)
        self._stream.update_into(_zeros(size), drawn.data)
        return drawn


@lru_cache(maxsize=4)
def _zeros(size: int) -> bytes:
    return bytes(size)
