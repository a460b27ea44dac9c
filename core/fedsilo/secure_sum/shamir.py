"""Shamir's sharing of a key, coefficient by coefficient, mod q. Shares add as keys do."""

from collections.abc import Iterable, Mapping

import numpy as np

from fedsilo.ckks.ring import MODULUS, Residues
from fedsilo.ckks.sampling import Sampler


def split(secret: Residues, threshold: int, holders: Iterable[int]) -> dict[int, Residues]:
    """A share for each holder's number, which is at least 1."""
    points = np.array(list(holders), np.uint64)
    assert points.min() >= 1
    sampler = Sampler()
    shares = np.zeros((points.size, secret.size), np.uint64)
    for _ in range(threshold - 1):
        shares = (shares + sampler.uniform(secret.size)) * points[:, None] % MODULUS
    shares = (shares + secret) % MODULUS
    return dict(zip(points.tolist(), shares.astype(np.uint32), strict=True))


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
