"""What the simulation's child processes run. The command itself never imports this, or torch."""

import gc
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from torch import Tensor

import fedsilo_agent.agent
import fedsilo_aggregator.main
import fedsilo_hub.server
from fedsilo.data.sample import Sample
from fedsilo.identity.authority import Authority
from fedsilo.learning.features import feature_matrix
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.network import Network
from fedsilo.learning.weights import find_weights, pretrained_config
from fedsilo.program import run_until_stopped
from fedsilo.spec.recipe import Model
from fedsilo.spec.settings import AgentSettings, AggregatorSettings, WeightsSource
from fedsilo.spec.terms import Terms
from fedsilo_cli.simulation.baselines import baselines
from fedsilo_cli.simulation.processes import Tell
from fedsilo_hub.directory import FixedDirectory, Route

__all__ = ["agent", "aggregator", "baselines", "cache_features", "fetch_weights", "hub"]


def fetch_weights(model: Model, source: WeightsSource, tell: Tell) -> None:
    """Once for all silos, and before any starts, so that a wrong name costs nothing."""
    pretrained_config(model.name)
    tell(
        None if model.weights == "random" or model.start_from else find_weights(model.name, source)
    )


def cache_features(
    terms: Terms, samples: Sequence[Sample], weights: Path, cache: Path, tell: Tell
) -> None:
    """Tells how many images are done as it goes, and then None."""
    network = Network(terms, pretrained=weights)
    loader = ImageLoader(network.config, network.device)

    def load(missing: Sequence[Sample]) -> Iterator[Tensor]:
        done = len(samples) - len(missing)
        for images in loader.in_order(missing):
            yield images
            tell(done := done + len(images))

    feature_matrix(network, samples, cache, load)
    tell(None)


def aggregator(settings: AggregatorSettings, tell: Tell) -> None:
    run_until_stopped(fedsilo_aggregator.main.serve(settings, tell))


def hub(
    listen: str,
    credentials: Path,
    route: Route,
    ca: tuple[bytes, bytes],
    lifetime: timedelta,
    tell: Tell,
) -> None:
    directory = FixedDirectory(route, Authority.from_pem(*ca), lifetime)
    run_until_stopped(fedsilo_hub.server.serve(listen, credentials, directory, tell))


def agent(settings: AgentSettings, tell: Tell) -> None:
    run_until_stopped(fedsilo_agent.agent.serve(settings))


# Otherwise each child's first collection would visit, and so copy, all of torch's objects.
gc.freeze()
