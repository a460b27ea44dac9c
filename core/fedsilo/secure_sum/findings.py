"""What silos tell the coordinator about a sum: pooled figures, never weights or raw counts."""

import json
from collections.abc import Mapping
from typing import Any

from fedsilo.metrics.counts import Counts
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import score_test
from fedsilo.metrics.scores import Scores, compute_scores, headline
from fedsilo.metrics.withholding import withhold
from fedsilo.secure_sum.plan import Census
from fedsilo.spec.base import Typed
from fedsilo.spec.terms import Terms

_DECIMALS = 9


class Findings(Typed):
    """Each kind of step fills in its own fields. Silos sign the JSON, so it is the same for all."""

    census: Census | None = None
    train_loss: float | None = None
    train_accuracy: float | None = None
    losses: dict[str, float] | None = None
    pseudo_labels: dict[str, int] | None = None
    scores: dict[str, Any] | None = None
    start_scores: dict[str, Any] | None = None
    has_stalled: bool | None = None
    """The job's patience is used up, so the test may follow."""

    model_round: int | None = None
    config: dict[str, Any] | None = None
    """The final model's config.json."""


def validation_scores(totals: Mapping[str, Any], terms: Terms) -> Scores | None:
    counts: Counts = dict(totals)
    scores = compute_scores(counts, terms.classes, [])
    shown = withhold(scores, counts, [], terms.evaluation.fewest_patients)
    return _rounded(shown and headline(shown))


def final_scores(
    totals: Mapping[str, Any], terms: Terms, decision: Decision, prefix: str = ""
) -> Scores | None:
    counts = {name.removeprefix(prefix): totals[name] for name in totals if name.startswith(prefix)}
    magnifications = terms.evaluation.magnifications
    scores = score_test(counts, terms.classes, magnifications, decision)
    return _rounded(withhold(scores, counts, magnifications, terms.evaluation.fewest_patients))


def _rounded(scores: Scores | None) -> Scores | None:
    """Another CPU may add floats in another order, and all silos must sign the same bytes."""
    rounded: Scores | None = json.loads(
        json.dumps(scores), parse_float=lambda text: round(float(text), _DECIMALS)
    )
    return rounded
