"""What silos tell the coordinator about a sum: pooled figures, never weights or raw counts."""

import json
from collections.abc import Mapping
from typing import Any

from fedsilo.metrics.counts import Counts
from fedsilo.metrics.scores import compute_scores, headline
from fedsilo.metrics.withholding import withhold
from fedsilo.secure_sum.plan import Census, Kind, Plan, Step
from fedsilo.spec.base import Typed

_DECIMALS = 9


class Findings(Typed):
    """Each kind of step fills in its own fields. Silos sign the JSON, so it is the same for all."""

    census: Census | None = None
    train_loss: float | None = None
    train_accuracy: float | None = None
    scores: dict[str, Any] | None = None
    model_round: int | None = None


def pooled_scores(totals: Mapping[str, Any], plan: Plan, step: Step) -> dict[str, Any] | None:
    counts: Counts = dict(totals)
    magnifications = plan.magnifications(step)
    scores = compute_scores(counts, plan.terms.classes, magnifications)
    shown = withhold(scores, counts, magnifications, plan.terms.evaluation.fewest_patients)
    if shown and step.kind is Kind.VALIDATION:
        shown = headline(shown)
    # Another CPU may add floats in another order, and all silos must sign the same bytes.
    rounded: dict[str, Any] | None = json.loads(
        json.dumps(shown), parse_float=lambda text: round(float(text), _DECIMALS)
    )
    return rounded
