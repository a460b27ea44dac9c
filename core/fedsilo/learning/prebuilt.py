"""A network that is built before its process forks, so that no child need build its own."""

from pathlib import Path

from fedsilo.learning.network import Network
from fedsilo.spec.stored_terms import dump_terms
from fedsilo.spec.terms import Terms

_WAITING: dict[tuple[str, Path], Network] = {}


def prebuild(terms: Terms, weights: Path) -> None:
    network = _WAITING[dump_terms(terms), weights.resolve()] = Network(terms, pretrained=weights)
    # It is kept, so no child hashes the frozen tensors again.
    _ = network.frozen_digest


def pretrained_network(terms: Terms, weights: Path) -> Network:
    """A prebuilt one is handed out once in each process, as training changes it."""
    waiting = _WAITING.pop((dump_terms(terms), weights.resolve()), None)
    return waiting or Network(terms, pretrained=weights)
