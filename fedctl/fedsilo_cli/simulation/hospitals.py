"""The process that all simulated agents are forked from. It does once what each would repeat."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import wait
from pathlib import Path

import torch
from torch import Tensor

from fedsilo.data.sample import Sample
from fedsilo.learning.features import fill_cache
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.prebuilt import prebuild, pretrained_network
from fedsilo.spec.settings import AgentSettings
from fedsilo.spec.terms import Terms
from fedsilo_cli.simulation.processes import PARTS, Children, Tell


def hospitals(
    terms: Terms,
    agents: Mapping[str, AgentSettings],
    samples: Sequence[Sample],
    weights: Path | None,
    cache: Path,
    logs: Path,
    tell: Tell,
) -> None:
    """Tells how many images have their features, and then None. It ends if an agent does.

    `weights` are given if every silo loads them for itself.
    """
    threads = torch.get_num_threads()
    # Neither torch's pool of threads nor a GPU can be used both before a fork and after it.
    torch.set_num_threads(1)
    if weights and not torch.cuda.device_count():
        prebuild(terms, weights)
        gc.freeze()
    if weights and terms.model.train == "head":
        with Children(logs, are_copies=True) as children:
            target = f"{__name__}:cache_features"
            child = children.start("features", target, terms, samples, weights, cache, threads)
            while (done := child.hear()) is not None:
                tell(done)
    tell(None)
    with Children(logs, are_copies=True) as children:
        started = [children.start(f"agent-{n}", f"{PARTS}:agent", s) for n, s in agents.items()]
        ended = wait([child.pipe for child in started])
        next(child for child in started if child.pipe in ended).hear()


def cache_features(
    terms: Terms, samples: Sequence[Sample], weights: Path, cache: Path, threads: int, tell: Tell
) -> None:
    """Otherwise each silo would convert the model for its own few images."""
    torch.set_num_threads(threads)
    network = pretrained_network(terms, weights)
    loader = ImageLoader(network.config, network.device)

    def load(missing: Sequence[Sample]) -> Iterator[Tensor]:
        done = len(samples) - len(missing)
        for images in loader.in_order(missing):
            yield images
            tell(done := done + len(images))

    fill_cache(network, samples, cache, load)
    tell(None)
