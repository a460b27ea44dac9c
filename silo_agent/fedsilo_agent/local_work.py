"""Training and scoring on the hospital's images. Only arrays for the secure sum come out."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from fedsilo.data.sample import Sample, Split
from fedsilo.digests import Tensors, tensors_digest
from fedsilo.learning.learner import NEVER, Learner
from fedsilo.learning.network import Network
from fedsilo.learning.weights import find_weights
from fedsilo.metrics.counts import Counts
from fedsilo.metrics.scores import compute_scores, main_scores
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.secure_sum.plan import SPLITS, TRAINING_FIT, Census, Kind, Step
from fedsilo.spec.settings import AgentSettings
from fedsilo_agent import metrics
from fedsilo_agent.checkpoint import Checkpoint, Notes


class LocalWork:
    """Its methods run on the training thread."""

    def __init__(
        self,
        name: str,
        settings: AgentSettings,
        charter: Charter,
        samples: Sequence[Sample],
        start: Path,
    ) -> None:
        self._terms = terms = charter.terms
        if charter.message.start_digest:
            tensors = safetensors.numpy.load_file(start)
            if tensors_digest(tensors) != charter.message.start_digest:
                start.unlink()
                raise ProtocolViolation("the starting model is not the approved one")
            self._network = Network(terms, start=tensors)
        else:
            self._network = Network(
                terms, pretrained=find_weights(terms.model.name, settings.weights)
            )
        cache = settings.cache or settings.state / "features"
        self._learner = Learner(name, self._network, terms, samples, cache)
        self._job = charter.job.name
        for split, held in self._learner.samples.items():
            metrics.IMAGES.labels(self._job, split).set(len(held))
        self.frozen_digest = self._network.frozen_digest.hex()

    def first_checkpoint(self) -> Checkpoint:
        """Call it before any training."""
        network, tensors = self._network, self._network.trained()
        statistics = set(network.statistics)
        trained = tuple(
            Field(name, value.shape, Encoding.MEAN if name in statistics else Encoding.CHANGE)
            for name, value in tensors.items()
        )
        census = Census(
            images={}, trained=trained, model_bytes=network.model_bytes, config=network.config
        )
        return Checkpoint(Notes(frozen_digest=self.frozen_digest, census=census), tensors)

    def contribution(self, checkpoint: Checkpoint, step: Step, stop: threading.Event) -> Tensors:
        learner = self._learner
        match step.kind:
            case Kind.CENSUS:
                labels = {s: Counter(x.label for x in learner.samples[Split(s)]) for s in SPLITS}
                return {s: np.array([labels[s][c] for c in self._terms.classes]) for s in SPLITS}
            case Kind.ROUND:
                self._network.load(checkpoint.current)
                began = time.monotonic()
                with metrics.timed(self._job, "train"):
                    fit = learner.train(step.round, learner.new_optimiser(), stop)
                seen = len(learner.samples[Split.TRAIN]) * self._terms.training.local_epochs
                metrics.IMAGES_PER_SECOND.labels(self._job).set(seen / (time.monotonic() - began))
                values = self._network.trained()
                for name in self._network.weights:
                    values[name] -= checkpoint.current[name]
                return values | {TRAINING_FIT: np.array([fit.loss, fit.accuracy])}
            case Kind.VALIDATION | Kind.TEST:
                return self._count(checkpoint, step, stop)[0]
            case Kind.CLOSE:
                return {}

    def whole_model(self, checkpoint: Checkpoint) -> Tensors:
        self._network.load(checkpoint.current)
        return self._network.whole()

    def own_scores(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """The final model on this silo's test patients alone."""
        return self._count(checkpoint, Step(0, Kind.TEST), NEVER)[1]

    def _count(
        self, checkpoint: Checkpoint, step: Step, stop: threading.Event
    ) -> tuple[Counts, dict[str, Any]]:
        self._network.load((checkpoint.chosen() if step.kind is Kind.TEST else checkpoint).current)
        magnifications = checkpoint.plan(self._terms).magnifications(step)
        with metrics.timed(self._job, "score"):
            counts = self._learner.count(Split(step.kind), magnifications, stop)
        scores = compute_scores(counts, self._terms.classes, magnifications)
        for name, value in main_scores(scores).items():
            metrics.SCORE.labels(self._job, step.kind, name).set(value)
        return counts, scores
