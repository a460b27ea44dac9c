"""The operator's Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fedsilo.monitoring import days_until
from fedsilo.spec.progress import Phase
from fedsilo.spec.status import SiloPhase, SiloStatus

ERROR_KINDS = ("reconcile", "store")

RECONCILE_SECONDS = Histogram(
    "fedsilo_operator_reconcile_seconds", "One pass over one resource.", ["kind"]
)
CA_DAYS_LEFT = Gauge("fedsilo_ca_days_left", "Until the federation's CA expires.")


class Inventory(Collector):
    """The last status of each job and silo. Reconcilers write it from their threads."""

    def __init__(self) -> None:
        self.jobs: dict[str, Phase] = {}
        self.silos: dict[str, SiloStatus] = {}

    def collect(self) -> Iterator[Metric]:
        silos = self.silos.copy()
        for kind, phases, counts in (
            ("jobs", Phase, Counter[str](self.jobs.copy().values())),
            ("silos", SiloPhase, Counter[str](status.phase for status in silos.values())),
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
