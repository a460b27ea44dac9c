"""The hub's Prometheus metrics."""

from prometheus_client import Counter, Gauge

ERROR_KINDS = ("denied", "over_limit", "aggregator_unreachable")

RELAYED_CALLS = Counter("fedsilo_hub_relayed_calls", "Calls passed to aggregators.", ["method"])
RELAYED_BYTES = Counter(
    "fedsilo_hub_relayed_bytes", "Up is from silos, and down is to them.", ["direction"]
)
CONNECTED = Gauge("fedsilo_hub_silo_connections", "Open offer streams of a silo.", ["silo"])
CERTIFICATES = Counter(
    "fedsilo_hub_certificates", "Certificates handed to silos, by the caller's role.", ["role"]
)
