"""Which strategies may run with privacy."""

from fedsilo.learning.network import Network
from fedsilo.privacy.centred import CentredSgd
from fedsilo.spec.base import SpecError
from fedsilo.spec.privacy import PRIVATE_STRATEGIES, centres_features
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Strategy
from fedsilo.strategies.registry import find_strategy, make_strategy


def require_private(name: str) -> None:
    """A subclass may read what its parent does not, so the promise is not inherited."""
    if name not in PRIVATE_STRATEGIES and not vars(find_strategy(name)).get("uses_only_gradients"):
        raise SpecError(
            f"spec.strategy.name: {name} does not declare uses_only_gradients, so it cannot "
            "have privacy."
        )


def private_strategy(terms: Terms, network: Network) -> Strategy:
    require_private(terms.strategy.name)
    return CentredSgd(terms, network) if centres_features(terms) else make_strategy(terms, network)
