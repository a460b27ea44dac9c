"""What the simulation's child processes run. The command itself never imports this, or torch."""

from datetime import timedelta
from pathlib import Path

import fedsilo_agent.agent
import fedsilo_aggregator.main
import fedsilo_hub.server
from fedsilo.identity.authority import Authority
from fedsilo.learning.weights import find_weights, pretrained_config
from fedsilo.program import run_until_stopped
from fedsilo.spec.recipe import Model
from fedsilo.spec.settings import AgentSettings, AggregatorSettings, WeightsSource
from fedsilo_cli.simulation.baselines import baselines
from fedsilo_cli.simulation.hospitals import hospitals
from fedsilo_cli.simulation.processes import Tell
from fedsilo_hub.directory import FixedDirectory, Route

__all__ = ["agent", "aggregator", "baselines", "fetch_weights", "hospitals", "hub"]


def fetch_weights(model: Model, source: WeightsSource, tell: Tell) -> None:
    """Once for all silos, and before any starts, so that a wrong name costs nothing."""
    pretrained_config(model.name)
    tell(
        None if model.weights == "random" or model.start_from else find_weights(model.name, source)
    )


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
