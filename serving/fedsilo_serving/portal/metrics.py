"""The portal's Prometheus metrics. No label names a user, a case or a class."""

from prometheus_client import Counter, Gauge, Histogram

ERROR_KINDS = ("request", "upkeep", "operator")

REQUESTS = Counter("fedsilo_portal_requests", "Requests to the API.", ["status"])
ANSWER_SECONDS = Histogram(
    "fedsilo_portal_answer_seconds", "From a case's arrival to its answer.", ["tool"]
)
FEEDBACK = Counter("fedsilo_portal_feedback", "Answers marked by users.", ["tool", "verdict"])
NEW_ANSWERS = Counter(
    "fedsilo_portal_new_answers", "Earlier cases answered by a later model.", ["tool"]
)
DATASET_IMAGES = Gauge("fedsilo_portal_dataset_images", "Labelled images on offer.", ["tool"])
