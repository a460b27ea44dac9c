"""A federation's rounds in one process, with sums in the clear."""

import numpy as np

from fedsilo.data.sample import Split
from fedsilo.learning.share import counted_images
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.layout import Encoding
from fedsilo.strategies.registry import make_strategy
from fedsilo.strategies.rounds import take_turn


class Table:
    """The learners share one network, which holds the shared model between rounds."""

    def __init__(self, learners, weights=None):
        self.learners, self.network, terms = learners, learners[0].network, learners[0].terms
        self.strategies = [make_strategy(terms, self.network) for _ in learners]
        self.memories = [{} for _ in learners]
        self.weights = weights or [
            len(counted_images(learner.samples[Split.TRAIN] + learner.unlabelled, terms))
            for learner in learners
        ]
        self.shared = Shared(self.network.trained())
        self.counts = sum(learner.census(Split.TRAIN) for learner in learners).clip(0).tolist()
        self.round = 0

    def play(self, rounds=1):
        return [self._round() for _ in range(rounds)]

    def _round(self):
        self.round += 1
        strategy, sums = self.strategies[0], self.strategies[0].sums()
        self.sent = [
            take_turn(own, learner, Turn(self.round, self.shared, self.counts, memory))
            for own, learner, memory in zip(
                self.strategies, self.learners, self.memories, strict=True
            )
        ]
        totals = {}
        for field in sums[max(first for first in sums if first <= self.round)]:
            arrays = np.array([values[field.name] for values in self.sent])
            assert arrays.shape[1:] == field.shape
            is_count = field.encoding is Encoding.COUNT
            totals[field.name] = (
                arrays.sum(0) if is_count else np.average(arrays.astype("f8"), 0, self.weights)
            )
        turn = Turn(self.round, self.shared, self.counts)
        self.shared = strategy.combine(turn, totals)
        self.network.load(self.shared.model)
        return strategy.findings(turn, totals)
