"""A whole job for one holder, whose own values stand in for each sum."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedsilo.learning.learner import Learner
from fedsilo.learning.scoring import Diverged
from fedsilo.metrics.decision import Decision
from fedsilo.secure_sum.plan import Kind
from fedsilo.strategies.checkpoint import Checkpoint
from fedsilo.strategies.contribution import Holder, first_checkpoint
from fedsilo.strategies.registry import make_strategy
from fedsilo.strategies.rounds import Memory

Run = dict[str, Any]


@dataclass(frozen=True)
class Trained:
    final: Checkpoint
    run: Run
    """The test scores, and the figures of each round that this call trained."""


def train_alone(
    learner: Learner, on_round: Callable[[int], object] = lambda _: None, kept: Path | None = None
) -> Trained:
    """The final model is left loaded. With `kept`, a later call goes on from the last step."""
    terms = learner.terms
    strategy = make_strategy(terms, learner.network, is_alone=True)
    checkpoint = first_checkpoint(strategy, learner, Decision())
    holder = Holder(strategy, learner, checkpoint.current)
    if kept and kept.exists():
        checkpoint = Checkpoint.load(kept)
    memory: Memory = {}
    run: Run = {"scores": None, "curve": []}
    has_stalled = False
    while step := checkpoint.plan(terms).next(checkpoint.notes.step, skip_to_end=has_stalled):
        values = holder.contribution(checkpoint, step, memory)
        if not all(np.isfinite(value).all() for value in values.values()):
            raise Diverged("Training has diverged. Try a lower training.learningRate.")
        checkpoint, findings = checkpoint.after(strategy, step, values)
        if kept:
            checkpoint.save(kept)
        has_stalled = bool(findings.has_stalled)
        if step.kind is Kind.ROUND:
            fit = findings.model_dump(include={"train_loss", "train_accuracy"})
            run["curve"].append({"round": step.round, **fit, "validation": None})
            on_round(step.round)
        elif step.kind is Kind.VALIDATION:
            run["curve"][-1]["validation"] = findings.scores
        elif step.kind is Kind.TEST:
            run["scores"] = findings.scores
    learner.network.load(checkpoint.current)
    return Trained(checkpoint, run)
