"""What silos tell the coordinator about a sum: pooled counts and means, never weights."""

from typing import Any

import numpy as np

from fedsilo.metrics.scores import compute_scores
from fedsilo.secure_sum.plan import Census, Plan, Step
from fedsilo.spec.base import Typed


class Findings(Typed):
    """Each kind of step fills in its own fields. Silos sign the JSON, so it is the same for all."""

    census: Census | None = None
    train_loss: float | None = None
    train_accuracy: float | None = None
    counts: dict[str, list[int]] | None = None
    model_round: int | None = None

    def scores(self, plan: Plan, step: Step) -> dict[str, Any]:
        flat = self.counts or {}
        counts = {
            field.name: np.array(flat[field.name], np.int64).reshape(field.shape)
            for field in plan.layout(step)
        }
        return compute_scores(counts, plan.terms.classes, plan.magnifications(step))
