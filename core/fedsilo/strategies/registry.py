"""Strategies by name. A job names one, and only what the hospital has installed can run."""

from importlib.metadata import entry_points

from fedsilo.learning.network import Network
from fedsilo.spec.base import SpecError
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Strategy
from fedsilo.strategies.closed_form import ClosedFormStart

GROUP = "fedsilo.strategies"


def find_strategy(name: str) -> type[Strategy]:
    for entry in entry_points(group=GROUP, name=name):
        found: type[Strategy] = entry.load()
        return found
    raise SpecError(
        f"spec.strategy.name: {name} is not installed here. Install the package that has it."
    )


def make_strategy(terms: Terms, network: Network, *, is_alone: bool = False) -> Strategy:
    strategy = find_strategy(terms.strategy.name)(terms, network)
    strategy.is_alone = is_alone
    if terms.strategy.closed_form_start:
        return ClosedFormStart(terms, network, strategy)
    return strategy
