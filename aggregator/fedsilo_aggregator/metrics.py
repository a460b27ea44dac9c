"""The aggregator's Prometheus metrics. They hold only what the coordinator may see anyway."""

import time
from collections.abc import Iterator, Sequence

from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedsilo.spec.progress import Phase, SiloState
from fedsilo_aggregator import progress
from fedsilo_aggregator.conductor import Conductor

ERROR_KINDS = ("attempt_failed", "bad_message")

STAGE_SECONDS = Counter(
    "fedsilo_job_stage_seconds",
    "Time in each stage of the secure sum. Upload includes the silos' training.",
    ["fedjob", "stage"],
)
BYTES = Counter(
    "fedsilo_job_bytes", "Up is from silos, and down is to them.", ["fedjob", "direction"]
)


class JobState(Collector):
    """Read from the conductor at each scrape, so it is right after a restart too."""

    def __init__(self, conductor: Conductor) -> None:
        self._conductor = conductor

    def collect(self) -> Iterator[Metric]:
        now, job = progress.describe(self._conductor, time.monotonic()), self._conductor.job.name
        last = self._conductor.record.rounds[-1:]

        def gauge(
            name: str, text: str, rows: Sequence[tuple[float, *tuple[str, ...]]], *labels: str
        ) -> Metric:
            family = GaugeMetricFamily(f"fedsilo_job_{name}", text, labels=["fedjob", *labels])
            for value, *names in rows:
                family.add_metric([job, *names], value)
            return family

        yield gauge(
            "phase", "1 for the job's phase.", [(p is now.phase, p) for p in Phase], "phase"
        )
        yield gauge("round", "Rounds finished.", [(now.round,)])
        yield gauge("rounds", "Rounds in all.", [(now.rounds,)])
        yield gauge(
            "threshold", "Silos that a sum needs.", [(now.quorum.threshold,)] if now.quorum else []
        )
        yield gauge("round_seconds", "The last round's length.", [(r.seconds,) for r in last])
        yield gauge(
            "contributors", "Silos in the last round.", [(len(r.contributors),) for r in last]
        )
        losses = [(r.train_loss,) for r in last if r.train_loss is not None]
        yield gauge("train_loss", "The last round's pooled loss.", losses)
        yield gauge(
            "loss_term",
            "Each term of the last round's pooled loss.",
            [(value, term) for r in last for term, value in (r.losses or {}).items()],
            "term",
        )
        yield gauge(
            "pseudo_labels",
            "Unlabelled images that the last round took for each class.",
            [(kept, name) for r in last for name, kept in (r.pseudo_labels or {}).items()],
            "class",
        )
        validated = [r.validation for r in self._conductor.record.rounds if r.validation][-1:]
        yield gauge(
            "class_sensitivity",
            "At the last validation.",
            [
                (of["sensitivity"], name)
                for scores in validated
                for name, of in scores["perClass"].items()
                if of["sensitivity"] is not None
            ],
            "class",
        )
        splits = {"validation": now.validation, "test": now.test}
        yield gauge(
            "score",
            "Pooled scores, as fractions.",
            [(value, split, name) for split in splits for name, value in splits[split].items()],
            "split",
            "score",
        )
        yield gauge(
            "silo_state",
            "1 for each silo's state.",
            [(state is silo.state, silo.name, state) for silo in now.silos for state in SiloState],
            "silo",
            "state",
        )
