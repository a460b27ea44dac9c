"""The one training loop: silos run it, and so do the centralised and independent baselines."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsilo.data.sample import Sample, Split
from fedsilo.digests import digest
from fedsilo.learning.features import feature_matrix
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.network import Network
from fedsilo.learning.scoring import count_samples, probabilities
from fedsilo.metrics.counts import Counts
from fedsilo.spec.terms import Terms

_FEATURE_BATCH = 4096
NEVER = threading.Event()


@dataclass(frozen=True)
class Fit:
    """Over the images of a round's last epoch, as they were trained on."""

    loss: float
    accuracy: float


class Learner:
    """Trains and scores `network` on one holder's labelled samples.

    Setting a call's `stop` makes it raise CancelledError within a batch.
    """

    def __init__(
        self, name: str, network: Network, terms: Terms, samples: Sequence[Sample], cache: Path
    ) -> None:
        self.network = network
        self.samples = {
            split: [s for s in samples if s.split is split and s.label] for split in Split
        }
        self._name = name
        self._terms = terms
        self._cache = cache
        self._loader = ImageLoader(network.config, network.device)
        self._features: dict[Split, NDArray[np.float32]] = {}
        self._module: nn.Module = network.head if network.is_frozen else network.model
        labels = [terms.classes.index(s.label or "") for s in self.samples[Split.TRAIN]]
        self._labels = torch.tensor(labels, device=network.device)

    def new_optimiser(self) -> torch.optim.Optimizer:
        rate = self._terms.training.learning_rate
        return torch.optim.Adam(self._module.parameters(), rate, fused=self.network.is_frozen)

    def train(
        self, round_number: int, optimiser: torch.optim.Optimizer, stop: threading.Event = NEVER
    ) -> Fit:
        """The result depends only on the seed, the holder's name, the round and the model."""
        training = self._terms.training
        seed = int.from_bytes(digest(training.seed, self._name, round_number)[:7], "little")
        order = np.random.default_rng(seed)
        images = len(self._labels)
        # BatchNorm cannot train on one image, so a last batch of one joins the batch before it.
        cuts = range(training.batch_size, images - 1, training.batch_size)
        torch.manual_seed(seed)
        self._module.train()
        for _ in range(training.local_epochs):
            groups = np.split(order.permutation(images), cuts)
            loss_sum = torch.zeros((), device=self.network.device)
            right = torch.zeros((), device=self.network.device)
            for group, inputs in zip(groups, self._inputs(Split.TRAIN, groups, stop), strict=True):
                labels = self._labels[torch.from_numpy(group)]
                logits = self._module(inputs)
                loss = nn.functional.cross_entropy(logits, labels)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                loss_sum += loss.detach() * len(group)
                right += (logits.argmax(1) == labels).sum()
        return Fit(loss_sum.item() / images, right.item() / images)

    def count(
        self, split: Split, magnifications: Sequence[int], stop: threading.Event = NEVER
    ) -> Counts:
        samples = self.samples[split]
        size = _FEATURE_BATCH if self.network.is_frozen else self._loader.scoring_batch
        groups = [
            np.arange(at, min(at + size, len(samples))) for at in range(0, len(samples), size)
        ]
        predicted = probabilities(
            self._module, self._inputs(split, groups, stop), len(self._terms.classes)
        )
        return count_samples(predicted, samples, self._terms.classes, magnifications)

    def _inputs(
        self, split: Split, groups: Sequence[NDArray[np.int64]], stop: threading.Event
    ) -> Iterator[Tensor]:
        """Features for a frozen backbone, and images otherwise."""
        samples, network = self.samples[split], self.network
        if not network.is_frozen:
            batches = self._loader.batches([samples[i] for i in group] for group in groups)
            return _until(stop, batches)
        if samples and split not in self._features:
            self._features[split] = feature_matrix(
                network, samples, self._cache, lambda new: _until(stop, self._loader.in_order(new))
            )
        rows = (torch.from_numpy(self._features[split][group]) for group in groups)
        return _until(stop, (features.to(network.device) for features in rows))


def _until(stop: threading.Event, batches: Iterator[Tensor]) -> Iterator[Tensor]:
    for batch in batches:
        if stop.is_set():
            raise CancelledError
        yield batch
