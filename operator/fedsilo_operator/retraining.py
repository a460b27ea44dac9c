"""When feedback starts a job, what that job is, and whether its model may be served."""

import copy
import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from fedsilo.cluster.kinds import Object
from fedsilo.learning.release import CONFIG_FILE, RESULT_FILE, require_fit
from fedsilo.spec.base import SpecError, parse
from fedsilo.spec.job import FederatedJobSpec
from fedsilo.spec.service import Outcome, Retraining, ServiceStatus
from fedsilo_operator.store import ModelStore

# With these, the served model is scored as it is served and on patients that it did not train on,
# and the new one keeps its promise of sensitivity.
_INHERITED = (
    ("model", "imageSize"),
    ("training", "seed"),
    ("evaluation", "validationShare"),
    ("evaluation", "testShare"),
    ("evaluation", "targetSensitivity"),
)


def earliest_start(policy: Retraining, status: ServiceStatus) -> datetime | None:
    """The end of the pause, if there has been a retraining."""
    last = status.history[-1].time if status.history else None
    return last and last + timedelta(seconds=policy.pause_seconds)


def is_called_for(policy: Retraining, status: ServiceStatus) -> bool:
    counts = status.feedback
    return counts.wrong_answers >= policy.wrong_answers and counts.users >= policy.fewest_users


def job_spec(store: ModelStore, template: Object, served: str) -> Object:
    """From the template as it was typed, so that what is unset stays so. Raises SpecError."""
    spec, earlier = copy.deepcopy(template), _read(store, served, RESULT_FILE)["spec"]
    spec["model"]["startFrom"] = served.partition("/")[0]
    for group, field in _INHERITED:
        if (value := earlier.get(group, {}).get(field)) is not None:
            spec.setdefault(group, {}).setdefault(field, value)
    # Training on without noise would undo the privacy that the served model has.
    if privacy := earlier.get("privacy"):
        spec.setdefault("privacy", {name: privacy[name] for name in ("epsilon", "delta", "unit")})
    terms = parse(FederatedJobSpec, spec, "The template")
    require_fit(_read(store, served, CONFIG_FILE), terms)
    for field in ("name", "imageSize"):
        if spec["model"].get(field) != (value := earlier["model"].get(field)):
            fix = f"Write {value}." if value else "Leave it out."
            raise SpecError(f"The template's model.{field} is not the served model's. {fix}")
    if not terms.evaluation.test_share:
        raise SpecError("With a testShare of 0, no new model could prove itself. Raise it.")
    return spec


def judge(store: ModelStore, model: str, names: Sequence[str]) -> tuple[Outcome, str]:
    return compare(_read(store, model, RESULT_FILE)["scores"], names)


def compare(scores: Mapping[str, Any], names: Sequence[str]) -> tuple[Outcome, str]:
    old, new = scores.get("start") or {}, scores.get("federated") or {}
    if unknown := [name for name in names if None in (old.get(name), new.get(name))]:
        return Outcome.UNPROVEN, f"The job gave no {unknown[0]} for both models on test patients."
    figures = "; ".join(f"{name} {new[name]:.4f} against {old[name]:.4f}" for name in names)
    is_no_worse = all(new[name] >= old[name] for name in names)
    if was := old.get("operatingPoint"):
        # Users get the answers at the threshold, which no other score looks at.
        point = new.get("operatingPoint") or {}
        rates: list[Any] = [
            of.get(rate) for of in (point, was) for rate in ("sensitivity", "specificity")
        ]
        if None in rates or point["className"] != was["className"]:
            lack = f"The job gave no rates at a threshold for {was['className']} for both models."
            return Outcome.UNPROVEN, lack
        found, cleared, was_found, was_cleared = rates
        is_no_worse &= found >= min(was_found, was["targetSensitivity"])
        is_no_worse &= round(found + cleared - was_found - was_cleared, 12) >= 0
        figures += (
            f"; at the threshold, sensitivity {found:.4f} against {was_found:.4f}"
            f" and specificity {cleared:.4f} against {was_cleared:.4f}"
        )
    message = f"The new model against the served one, on {new['images']} test images: {figures}."
    return Outcome.PROMOTED if is_no_worse else Outcome.WORSE, message


def _read(store: ModelStore, model: str, name: str) -> Object:
    with store.open(model, name) as file:
        content: Object = json.loads(file.read())
    return content
