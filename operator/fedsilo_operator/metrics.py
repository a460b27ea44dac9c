"""The operator's Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fedsilo.monitoring import days_until
from fedsilo.spec.progress import Phase
from fedsilo.spec.service import Outcome, ServicePhase, ServiceStatus
from fedsilo.spec.status import SiloPhase, SiloStatus

ERROR_KINDS = ("reconcile", "store")

RECONCILE_SECONDS = Histogram(
    "fedsilo_operator_reconcile_seconds", "One pass over one resource.", ["kind"]
)
CA_DAYS_LEFT = Gauge("fedsilo_ca_days_left", "Until the federation's CA expires.")


class Inventory(Collector):
    """The last status of each resource. Reconcilers write it from their threads."""

    def __init__(self) -> None:
        self.jobs: dict[str, Phase] = {}
        self.silos: dict[str, SiloStatus] = {}
        self.services: dict[str, ServiceStatus] = {}

    def collect(self) -> Iterator[Metric]:
        silos, services = self.silos.copy(), self.services.copy()
        for kind, phases, counts in (
            ("jobs", Phase, Counter[str](self.jobs.copy().values())),
            ("silos", SiloPhase, Counter[str](status.phase for status in silos.values())),
            ("services", ServicePhase, Counter[str](one.phase for one in services.values())),
        ):
            family = GaugeMetricFamily(
                f"fedsilo_operator_{kind}", f"The {kind} in each phase.", labels=["phase"]
            )
            for phase in phases:
                family.add_metric([phase], counts[phase])
            yield family
        days_left = GaugeMetricFamily(
            "fedsilo_silo_certificate_days_left", "Until a silo's expires.", labels=["silo"]
        )
        for name, status in silos.items():
            if status.certificate:
                days_left.add_metric([name], days_until(status.certificate.expires))
        yield days_left
        yield from _feedback_loop(services)


def _feedback_loop(services: dict[str, ServiceStatus]) -> Iterator[Metric]:
    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        # Prometheus keeps the label `service` for Kubernetes' own.
        return GaugeMetricFamily(f"fedsilo_service_{name}", meaning, labels=["tool", *labels])

    wrong = family("wrong_answers", "Marks that count towards the next retraining.")
    running = family("retraining", "1 while a retraining job is under way.")
    ended = family("retrainings", "How the last ten retrainings ended.", "outcome")
    for name, status in services.items():
        wrong.add_metric([name], status.feedback.wrong_answers)
        running.add_metric([name], status.retraining is not None)
        for outcome in Outcome:
            ended.add_metric([name, outcome], sum(old.outcome is outcome for old in status.history))
    yield from (wrong, running, ended)
