"""Shamir's sharing of a key, coefficient by coefficient, mod q. Shares add as keys do."""

from collections.abc import Iterable, Mapping

import numpy as np

from fedsilo.ckks.cipher import reduce
from fedsilo.ckks.ring import MODULUS, Residues
from fedsilo.ckks.sampling import Sampler

# Horner's rule may take this many steps between reductions: 2^33 * 128^4 fits in an int64.
_MOST_POINT, _STEPS = 128, 4


def split(secret: Residues, threshold: int, holders: Iterable[int]) -> dict[int, Residues]:
    """A share for each holder's number, which is from 1 to 128."""
    points = np.array(list(holders), np.int64)
    assert points.min() >= 1 and points.max() <= _MOST_POINT
    sampler = Sampler()
    shares = np.zeros((points.size, secret.size), np.int64)
    for step in range(1, threshold):
        shares += sampler.uniform(secret.size).astype(np.int64)
        shares *= points[:, None]
        if step % _STEPS == 0:
            reduce(shares)
    shares += secret
    return dict(zip(points.tolist(), reduce(shares).astype(np.uint32), strict=True))


def add(shares: Iterable[Residues]) -> Residues:
    return np.asarray(np.sum(list(shares), axis=0, dtype=np.uint64) % MODULUS, np.uint32)


def combine(shares: Mapping[int, Residues]) -> Residues:
    """The secret, given at least a threshold of shares. Fewer give a random value."""
    terms = []
    for holder, share in shares.items():
        numerator = denominator = 1
        for other in shares.keys() - {holder}:
            numerator = numerator * other % MODULUS
            denominator = denominator * (other - holder) % MODULUS
        factor = numerator * pow(denominator, -1, MODULUS) % MODULUS
        terms.append((share.astype(np.uint64) * factor % MODULUS).astype(np.uint32))
    return add(terms)
