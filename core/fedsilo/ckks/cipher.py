"""Encrypting, adding and decrypting: in place, and in pieces that stay in a core's cache.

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


def encrypt(message: NDArray[np.int32], key: Residues, seed: bytes) -> Residues:
    """The ciphertext takes the place of `message`."""
    secret, words = Sampler(), message.view(WORD)
    for piece, mask in _masks(message.size, key, seed):
        masked = np.subtract(message[piece], mask, dtype=np.int64)
        masked += secret.noise(masked.size)
        words[piece] = reduce(masked)
    return words


def add(pieces: Iterable[Residues]) -> Residues:
    """Add the same piece of several ciphertexts."""
    first, *rest = pieces
    total = first.astype(np.int64)
    for words in rest:
        total += words
    return reduce(total).astype(WORD)


def decrypt(words: Residues, key: Residues, seed: bytes) -> NDArray[np.int32]:
    """The message plus its noise, which takes the place of `words`."""
    message = words.view(np.int32)
    for piece, mask in _masks(words.size, key, seed):
        message[piece] = centre(np.add(mask, words[piece], dtype=np.int64))
    return message


def _masks(size: int, key: Residues, seed: bytes) -> Iterator[tuple[slice, Residues]]:
    pieces = (slice(start, start + PIECE) for start in range(0, size, PIECE))
    return zip(pieces, products(public_polynomials(seed, size), key), strict=True)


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
