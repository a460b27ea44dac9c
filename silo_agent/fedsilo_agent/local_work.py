"""Training and scoring on the hospital's images, with the job's files and the agent's metrics."""

import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from fedsilo.data.sample import Sample
from fedsilo.digests import Tensors, file_digest
from fedsilo.files import write_file
from fedsilo.learning.learner import Learner
from fedsilo.learning.lending import unpack
from fedsilo.learning.network import Network
from fedsilo.learning.prebuilt import pretrained_network
from fedsilo.learning.release import (
    digest_of_start,
    read_weights,
    require_same_preprocessing,
    write_model,
)
from fedsilo.learning.scoring import Diverged
from fedsilo.learning.weights import find_weights
from fedsilo.metrics.counts import Counts
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import score_test
from fedsilo.metrics.scores import compute_scores, main_scores
from fedsilo.privacy.learner import PrivateLearner
from fedsilo.privacy.strategies import private_strategy
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.plan import Kind, Step
from fedsilo.spec.settings import AgentSettings
from fedsilo.strategies.checkpoint import Checkpoint
from fedsilo.strategies.contribution import Holder, first_checkpoint
from fedsilo.strategies.registry import make_strategy
from fedsilo.strategies.rounds import own_layers
from fedsilo_agent import metrics
from fedsilo_agent.folder import JobFolder, cache_of
from fedsilo_agent.ranks import share_batches
from fedsilo_agent.spending import Account


class LocalWork:
    """Its methods run on the training thread."""

    def __init__(
        self,
        name: str,
        settings: AgentSettings,
        charter: Charter,
        samples: Sequence[Sample],
        folder: JobFolder,
    ) -> None:
        self._terms = terms = charter.terms
        self._folder = folder
        self._job = charter.job.name
        if charter.message.start_digest:
            tensors, self._start_decision = _approved_start(folder.start, charter)
            network = Network(terms, start=tensors)
            require_same_preprocessing(folder.start, network.config)
        else:
            self._start_decision = Decision()
            network = pretrained_network(terms, find_weights(terms.model.name, settings.weights))
        self._network = network
        self.strategy = (private_strategy if terms.privacy else make_strategy)(terms, network)
        account = Account(settings, charter, samples)
        cache = cache_of(settings)
        lent = _approved_set(folder, charter, network) if charter.message.lent_digest else []
        # Each member answers for a part, so that a sum counts each lent image once.
        part = lent[charter.numbers[name] - 1 :: len(charter.members)]
        self._learner = (
            PrivateLearner(
                name,
                network,
                terms,
                samples,
                cache,
                account.budget,
                account.pay,
                len(charter.members),
            )
            if terms.privacy
            else Learner(name, network, terms, [*samples, *part], cache, lent)
        )
        share_batches(self._learner)
        start = network.trained() if terms.scores_start else {}
        self._holder = Holder(self.strategy, self._learner, start)
        for split, held in self._learner.samples.items():
            metrics.IMAGES.labels(self._job, split).set(len(held))
        self.frozen_digest = network.frozen_digest.hex()

    def first_checkpoint(self) -> Checkpoint:
        return first_checkpoint(self.strategy, self._learner, self._start_decision)

    def contribution(self, checkpoint: Checkpoint, step: Step, stop: threading.Event) -> Tensors:
        if step.kind is Kind.ROUND:
            return self._train(checkpoint, step, stop)
        with metrics.timed(self._job, "score"):
            values = self._holder.contribution(checkpoint, step, {}, stop)
        if step.kind in (Kind.VALIDATION, Kind.TEST):
            self._show_scores(dict(values), checkpoint, step)
        return values

    def whole_model(self, checkpoint: Checkpoint) -> Tensors:
        self._network.load(checkpoint.current)
        return self._network.whole()

    def keep_model(self, checkpoint: Checkpoint) -> None:
        """The final model, and its scores on this silo's test patients alone."""
        terms, own = self._terms, own_layers(self._folder.read_memory())
        model = {**self.whole_model(checkpoint), **own}
        write_model(self._folder.model, model, checkpoint.notes.census.config)
        with suppress(Diverged):
            counts = self._holder.test({**checkpoint.current, **own}, checkpoint.decision)
            magnifications = terms.evaluation.magnifications
            scores = score_test(counts, terms.classes, magnifications, checkpoint.decision)
            write_file(self._folder.own_scores, json.dumps(scores).encode())

    def _train(self, checkpoint: Checkpoint, step: Step, stop: threading.Event) -> Tensors:
        began, memory = time.monotonic(), self._folder.read_memory()
        with metrics.timed(self._job, "train"):
            values = self._holder.contribution(checkpoint, step, memory, stop)
        speed = self._learner.fit.images / (time.monotonic() - began)
        metrics.IMAGES_PER_SECOND.labels(self._job).set(speed)
        self._folder.write_memory(memory)
        return values

    def _show_scores(self, counts: Counts, checkpoint: Checkpoint, step: Step) -> None:
        magnifications = checkpoint.plan(self._terms).magnifications(step)
        scores = compute_scores(counts, self._terms.classes, magnifications)
        for name, value in main_scores(scores).items():
            metrics.SCORE.labels(self._job, step.kind, name).set(value)


def _approved_start(path: Path, charter: Charter) -> tuple[Tensors, Decision]:
    # The digest is over the tensors. TypeError is for those of a type that NumPy lacks.
    with suppress(SafetensorError, TypeError, ValueError):
        tensors, decision = read_weights(path)
        if digest_of_start(tensors, decision) == charter.message.start_digest:
            return tensors, decision
    path.unlink()
    raise ProtocolViolation("the starting model is not the approved one")


def _approved_set(folder: JobFolder, charter: Charter, network: Network) -> list[Sample]:
    if file_digest(folder.lent) != charter.message.lent_digest:
        folder.lent.unlink()
        raise ProtocolViolation("the coordinator's images are not the approved ones")
    return unpack(folder.lent, network.config, folder.lent_images)
