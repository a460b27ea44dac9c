"""What a holder adds to each kind of step. Only arrays for a sum come out."""

import threading
from dataclasses import dataclass, replace

from fedsilo.data.sample import Split
from fedsilo.digests import Tensors
from fedsilo.learning.learner import Learner
from fedsilo.learning.turn import NEVER
from fedsilo.metrics.counts import Counts
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import count_test, count_validation
from fedsilo.secure_sum.plan import OF_START, SPLITS, Census, Kind, Step
from fedsilo.strategies.base import Strategy, prefixed
from fedsilo.strategies.checkpoint import Checkpoint, Notes
from fedsilo.strategies.rounds import Memory, take_turn


def first_checkpoint(strategy: Strategy, learner: Learner, start_decision: Decision) -> Checkpoint:
    """Call it before any training."""
    network = learner.network
    census = Census(
        images={},
        trained=strategy.trained,
        sums=strategy.sums(),
        model_bytes=network.model_bytes,
        config=network.config,
    )
    notes = Notes(
        frozen_digest=network.frozen_digest.hex(), census=census, start_decision=start_decision
    )
    return Checkpoint(notes, network.trained())


@dataclass(frozen=True)
class Holder:
    strategy: Strategy
    learner: Learner
    start: Tensors
    """The trained tensors of the starting model, if the job scores it."""

    def contribution(
        self, checkpoint: Checkpoint, step: Step, memory: Memory, stop: threading.Event = NEVER
    ) -> Tensors:
        learner, terms = self.learner, self.learner.terms
        match step.kind:
            case Kind.CENSUS:
                return {split: learner.census(Split(split)) for split in SPLITS}
            case Kind.ROUND:
                turn = replace(checkpoint.turn(step.round), memory=memory, stop=stop)
                return take_turn(self.strategy, learner, turn)
            case Kind.VALIDATION:
                learner.network.load(checkpoint.current)
                return count_validation(
                    learner.logits(Split.VALIDATION, stop),
                    learner.samples[Split.VALIDATION],
                    terms.classes,
                    terms.evaluation.target_sensitivity,
                )
            case Kind.TEST:
                chosen = checkpoint.chosen(self.strategy)
                counts = self.test(chosen.current, chosen.decision, stop)
                if terms.scores_start:
                    start = self.test(self.start, checkpoint.notes.start_decision, stop)
                    counts |= prefixed(OF_START, start)
                return counts
            case Kind.CLOSE:
                return {}

    def test(self, model: Tensors, decision: Decision, stop: threading.Event = NEVER) -> Counts:
        learner, terms = self.learner, self.learner.terms
        learner.network.load(model)
        logits, samples = learner.logits(Split.TEST, stop), learner.samples[Split.TEST]
        return count_test(logits, samples, terms.classes, terms.evaluation.magnifications, decision)
