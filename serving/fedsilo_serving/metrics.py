"""Prometheus metrics of the scheduler and the replicas. No label comes from a request."""

from prometheus_client import Counter, Gauge, Histogram

from fedsilo import monitoring

ANSWERED = "answered"

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

SCHEDULED = Counter("fedsilo_scheduler_requests", "By how they ended.", ["tool", "outcome"])
SECONDS = Histogram(
    "fedsilo_scheduler_request_seconds", "From arrival to answer.", ["tool"], buckets=_SECONDS
)
WAITING = Gauge("fedsilo_scheduler_waiting", "Requests in the queue.", ["tool"])
HEALTHY = Gauge("fedsilo_scheduler_healthy_replicas", "Replicas that get requests.", ["tool"])
RETRIES = Counter("fedsilo_scheduler_retries", "Requests sent again after a failure.", ["tool"])

REQUESTS = Counter("fedsilo_replica_requests", "Cases, by how they ended.", ["tool", "outcome"])
IMAGES = Counter("fedsilo_replica_images", "Images in answered cases.", ["tool"])
MODEL = Gauge("fedsilo_replica_model_info", "The version being served.", ["tool", "version"])
BATCH = Histogram(
    "fedsilo_replica_batch_images", "Images in one pass.", ["tool"], buckets=(1, 2, 4, 8, 16, 32)
)
LOADS = Counter("fedsilo_replica_model_loads", "Versions loaded, or not.", ["tool", "outcome"])


def serve_metrics(port: int | None, component: str) -> None:
    monitoring.serve_metrics(port, component, lambda: None, ())
