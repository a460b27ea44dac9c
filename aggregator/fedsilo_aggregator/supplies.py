"""What the aggregator hands to the silos before a job: a starting model, and labelled images."""

from collections.abc import Callable
from dataclasses import dataclass

from fedsilo.digests import file_digest
from fedsilo.spec.settings import AggregatorSettings
from fedsilo_aggregator.models import LENT_FILE, START_FILE, start_digest


@dataclass(frozen=True)
class Supplies:
    """Their digests. Empty for what the job does without."""

    start: bytes = b""
    lent: bytes = b""


def awaits_start(settings: AggregatorSettings) -> bool:
    """Whether the model of an earlier job is still to be handed over."""
    return bool(settings.terms.model.start_from) and not (settings.state / START_FILE).exists()


def prepare(settings: AggregatorSettings, tell: Callable[[str], object]) -> Supplies:
    """It may take long, and goes on from where a restart cut it off."""
    terms, start, lent = settings.terms, settings.state / START_FILE, settings.state / LENT_FILE
    own = terms.coordinator_set
    has_start = terms.model.start_from or terms.model.weights != "pretrained" or terms.warms_up
    lends = bool(own and own.shareable)
    if (
        terms.model.start_from
        or (has_start and not start.exists())
        or (lends and not lent.exists())
    ):
        # Only these cases need torch, and its memory.
        from fedsilo_aggregator import warm_up

        if terms.model.start_from:
            warm_up.check_start(settings, start)
        if lends:
            warm_up.pack_own_set(settings, lent, tell)
        if has_start and not start.exists():
            warm_up.make_start(settings, start, tell)
    return Supplies(start_digest(start) if has_start else b"", file_digest(lent) if lends else b"")
