"""Encrypting, adding and decrypting, a piece at a time so that memory stays flat.

Block i of a message m under key s is b = m + e - a_i * s (mod q). The a_i are public and shared,
so the sum of several silos' b's is a ciphertext of the sum of their m's under the sum of their
keys.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fedsilo.ckks.ring import BLOCKS_PER_PRODUCT, DEGREE, MODULUS, Residues, products
from fedsilo.ckks.sampling import Sampler

Integers = NDArray[np.int64]

PIECE = BLOCKS_PER_PRODUCT * DEGREE
# SEAL's smallest Ciphertext has two polynomials, so messages come in whole pairs of blocks.
GRAIN = 2 * DEGREE
WORD = np.dtype("<u4")
PIECE_BYTES = PIECE * WORD.itemsize


def new_key() -> Residues:
    """A key is good for one message: a ciphertext and its decryption give the key away."""
    return Sampler().uniform(DEGREE)


def public_polynomials(seed: bytes, size: int) -> Iterator[Residues]:
    public = Sampler(seed)
    return (public.uniform(min(PIECE, size - start)) for start in range(0, size, PIECE))


def encrypt(message: NDArray[np.int32], key: Residues, seed: bytes) -> Iterator[bytes]:
    secret = Sampler()
    masks = products(public_polynomials(seed, message.size), key)
    for start, mask in zip(range(0, message.size, PIECE), masks, strict=True):
        masked = np.subtract(message[start : start + PIECE], mask, dtype=np.int64)
        masked += secret.noise(masked.size)
        yield reduce(masked).astype(WORD).tobytes()


def add(pieces: Iterable[bytes]) -> bytes:
    """Add the same piece of several ciphertexts."""
    first, *rest = (np.frombuffer(piece, WORD) for piece in pieces)
    total = first.astype(np.int64)
    for words in rest:
        total += words
    return reduce(total).astype(WORD).tobytes()


def decrypt(pieces: Iterable[bytes], size: int, key: Residues, seed: bytes) -> NDArray[np.int32]:
    """The message plus its noise."""
    message = np.empty(size, np.int32)
    masks = products(public_polynomials(seed, size), key)
    for start, piece, mask in zip(range(0, size, PIECE), pieces, masks, strict=True):
        message[start : start + PIECE] = centre(
            np.add(mask, np.frombuffer(piece, WORD), dtype=np.int64)
        )
    return message


def reduce(values: Integers) -> Integers:
    """`values` mod q, in place."""
    # NumPy vectorises floor division by a constant, and not the remainder.
    multiples = values // MODULUS
    multiples *= MODULUS
    values -= multiples
    return values


def centre(values: Integers) -> Integers:
    """`values` mod q, between -q/2 and q/2, in place."""
    values += MODULUS // 2
    reduce(values)
    values -= MODULUS // 2
    return values
