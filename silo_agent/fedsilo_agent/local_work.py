"""All that touches the hospital's images. Only arrays for the secure sum come out."""

import json
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import safetensors.numpy

from fedsilo.data.check import check_data
from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Sample, Split
from fedsilo.data.source import DataSource
from fedsilo.data.split import split_patients
from fedsilo.digests import Tensors, tensors_digest
from fedsilo.errors import ReportableError
from fedsilo.files import write_file
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.weights import find_weights
from fedsilo.metrics.scores import compute_scores, main_scores
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.secure_sum.plan import SPLITS, TRAINING_FIT, Census, Kind, Step
from fedsilo.spec.base import suggest
from fedsilo.spec.settings import AgentSettings
from fedsilo.spec.terms import Terms
from fedsilo_agent import metrics
from fedsilo_agent.checkpoint import Checkpoint, Notes
from fedsilo_agent.folder import JobFolder


def read_samples(
    settings: AgentSettings, terms: Terms, folder: JobFolder, stop: threading.Event
) -> list[Sample]:
    """The job's images, each on its side of the split.

    The first reading is written down and used from then on, so that images added in mid-job
    cannot move a patient from the test side to training.
    """
    if terms.dataset not in settings.datasets:
        hint = suggest(terms.dataset, settings.datasets)
        raise ReportableError(f"This silo offers no data set named {terms.dataset}. {hint}".strip())

    def check_stop(_done: int, _total: int) -> None:
        if stop.is_set():
            raise CancelledError

    is_first = not folder.manifest.exists()
    source: DataSource = (
        settings.datasets[terms.dataset] if is_first else DataSource(path=folder.manifest)
    )
    check = check_data(source, terms.classes, on_progress=check_stop)
    write_file(folder.problems, json.dumps(check.summary(), indent=1).encode(), durable=False)
    check.require_usable()
    samples = check.samples
    if is_first:
        shares = terms.evaluation
        samples = split_patients(
            samples,
            validation_share=shares.validation_share,
            test_share=shares.test_share,
            seed=terms.training.seed,
        )
    if not training_images(samples):
        raise ReportableError("This silo has no labelled training image.")
    if is_first:
        write_manifest(folder.manifest, samples)
    return samples


def training_images(samples: Sequence[Sample]) -> int:
    return sum(sample.split is Split.TRAIN and sample.label is not None for sample in samples)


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
        census = Census(images={}, trained=trained, config=network.config)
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
                scored = checkpoint.chosen() if step.kind is Kind.TEST else checkpoint
                self._network.load(scored.current)
                magnifications = checkpoint.plan(self._terms).magnifications(step)
                with metrics.timed(self._job, "score"):
                    counts = learner.count(Split(step.kind), magnifications, stop)
                scores = compute_scores(counts, self._terms.classes, magnifications)
                for name, value in main_scores(scores).items():
                    metrics.SCORE.labels(self._job, step.kind, name).set(value)
                return counts
            case Kind.CLOSE:
                return {}

    def whole_model(self, checkpoint: Checkpoint) -> Tensors:
        self._network.load(checkpoint.current)
        return self._network.whole()
