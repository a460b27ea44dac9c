"""How much noise a job needs, and what several jobs cost together."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Literal

from pydantic import Field

from fedsilo.spec.base import Typed
from fedsilo.spec.privacy import Privacy, centres_features
from fedsilo.spec.terms import Terms

Purpose = Literal["counts", "centre", "gradients"]

# Of the whole budget, where Gaussian sums add up as one over their noise squared.
_SHARES: dict[Purpose, float] = {"counts": 0.03, "centre": 0.1}
# How far above the true epsilon the accountant's bound may be, and how far below the job's.
_SLACK = 0.003


class NoisySums(Typed):
    """`count` sums, each over units that are drawn with the chance `rate`."""

    noise: float = Field(gt=0)
    """Its standard deviation, over the most that one unit can add."""

    rate: float = Field(default=1, gt=0, le=1)
    count: int = Field(default=1, ge=0)

    def times(self, count: int) -> NoisySums:
        return self.model_copy(update={"count": count})


Budget = dict[Purpose, NoisySums]


def epsilon_of(sums: Iterable[NoisySums], delta: float) -> float:
    """An upper bound, for one unit that is added or removed."""
    counts: Counter[tuple[float, float]] = Counter()
    for each in sums:
        counts[each.noise, each.rate] += each.count
    history = [(noise, rate, n) for (noise, rate), n in counts.items() if n and rate < 1]
    # Sums over all units are exactly one sum with less noise.
    if precision := math.fsum(n / noise**2 for (noise, rate), n in counts.items() if rate == 1):
        history.append((precision**-0.5, 1, 1))
    return _composed(tuple(sorted(history)), delta) if history else 0


def budget_for(terms: Terms) -> Budget:
    """It depends on the job alone, and never on a silo's data."""
    assert terms.privacy is not None
    return dict(
        _budget(terms.privacy, terms.rounds, terms.training.local_epochs, centres_features(terms))
    )


@lru_cache(64)
def _budget(privacy: Privacy, rounds: int, epochs: float, centres: bool) -> Budget:
    def cost(*sums: NoisySums) -> float:
        return epsilon_of(sums, privacy.delta) / privacy.epsilon

    whole = _least_noise(lambda noise: cost(NoisySums(noise=noise)), 4 / privacy.epsilon**0.8)
    budget: Budget = {
        purpose: NoisySums(noise=whole / math.sqrt(share))
        for purpose, share in _SHARES.items()
        if centres or purpose != "centre"
    }
    rate, count = epochs / privacy.steps, (rounds - centres) * privacy.steps
    # By the central limit theorem (Bu and others, 2020).
    guess = math.log1p(0.9 / (whole * rate) ** 2 / count) ** -0.5
    noise = _least_noise(
        lambda noise: cost(*budget.values(), NoisySums(noise=noise, rate=rate, count=count)), guess
    )
    return budget | {"gradients": NoisySums(noise=noise, rate=rate, count=count)}


def _least_noise(cost: Callable[[float], float], guess: float) -> float:
    """The noise whose cost is just under 1. Cost is nearly a power of noise, so logs are used."""
    from scipy.optimize import brentq

    @lru_cache
    def excess(log_noise: float) -> float:
        gap = math.log(cost(math.exp(log_noise))) + _SLACK / 2
        return 0 if abs(gap) < _SLACK / 2 else gap

    low = high = math.log(guess)
    while excess(high) > 0:
        low, high = high, high + 0.25
    while excess(low) < 0:
        low, high = low - 0.25, low
    found = brentq(excess, low, high) if low < high else high
    return math.exp(found if excess(found) <= 0 else high)


@lru_cache(256)
def _composed(history: tuple[tuple[float, float, int], ...], delta: float) -> float:
    # Importing Opacus takes seconds, and sets up logging if the program has not done so yet.
    from opacus.accountants import PRVAccountant, RDPAccountant

    rough, tight = RDPAccountant(), PRVAccountant()
    rough.history = tight.history = list(history)
    with warnings.catch_warnings(action="ignore"):
        bound = float(rough.get_epsilon(delta, alphas=[1.25, 1.5, 2, 3, 4, 6, 8, 16, 32, 64, 128]))
        # Far beyond any useful epsilon, the tight accountant's exponentials overflow.
        if bound > 150:
            return bound
        return min(bound, float(tight.get_epsilon(delta, eps_error=_SLACK * max(0.5, bound))))
