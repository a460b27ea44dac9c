"""The agent's Prometheus metrics, for the hospital's own monitoring."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Gauge

from fedsilo.v1.federation_pb2 import Standing

ERROR_KINDS = ("no_contact", "blocked", "left_attempt", "sat_out", "enrolment")

CONNECTED = Gauge("fedsilo_agent_connected", "1 while the agent is in contact with the hub.")
_JOB_STATE = Gauge(
    "fedsilo_agent_job_state", "1 for the silo's state in a job.", ["fedjob", "state"]
)
ROUND = Gauge("fedsilo_agent_round", "Rounds finished.", ["fedjob"])
IMAGES = Gauge("fedsilo_agent_images", "Labelled images in use.", ["fedjob", "split"])
IMAGES_PER_SECOND = Gauge("fedsilo_agent_images_per_second", "In the last round.", ["fedjob"])
SCORE = Gauge(
    "fedsilo_agent_score",
    "The shared model on this hospital's own held-out patients.",
    ["fedjob", "split", "score"],
)
BYTES = Counter("fedsilo_agent_bytes", "Ciphertext sent (up) and fetched.", ["fedjob", "direction"])
_SECONDS = Counter(
    "fedsilo_agent_work_seconds",
    "Time spent to train, score, encrypt, upload, download and decrypt.",
    ["fedjob", "activity"],
)


def show_state(job: str, state: Standing.State) -> None:
    for name, number in Standing.State.items()[1:]:
        label = name.removeprefix("STATE_").title().replace("_", "")
        _JOB_STATE.labels(job, label).set(number == state)


@contextmanager
def timed(job: str, activity: str) -> Iterator[None]:
    began = time.monotonic()
    try:
        yield
    finally:
        _SECONDS.labels(job, activity).inc(time.monotonic() - began)
