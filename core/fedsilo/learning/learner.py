"""One holder's images and model. Every strategy and baseline trains and scores through this."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsilo.data.sample import Sample, Split
from fedsilo.learning.backprop import Backprop, Flat
from fedsilo.learning.decoded import DecodedImages
from fedsilo.learning.inputs import FeatureInputs, ImageInputs
from fedsilo.learning.loading import ImageLoader, upload
from fedsilo.learning.memory import InPieces
from fedsilo.learning.network import Network
from fedsilo.learning.sampling import draw_batches, draw_rates, log_prior, seed_of
from fedsilo.learning.schedule import rate_factor
from fedsilo.learning.scoring import logits
from fedsilo.learning.turn import NEVER, Turn
from fedsilo.spec.terms import Terms

# Whose mix of classes the loss makes up for. A silo that takes many steps alone must make up for
# its own, and one whose gradient joins the others' for the federation's.
Prior = Literal["own", "pooled"]


@dataclass
class Fit:
    """Sums over the images of a round, as they were trained on."""

    images: int = 0
    loss: Tensor | float = 0
    right: Tensor | float = 0

    def add(self, outputs: Tensor, labels: Tensor, loss: Tensor) -> None:
        self.images += len(labels)
        self.loss = self.loss + loss.detach()
        self.right = self.right + (outputs.argmax(1) == labels).sum()

    def means(self) -> NDArray[np.float64]:
        return np.array([float(total) / max(1, self.images) for total in (self.loss, self.right)])


class Learner:
    """What it trains on depends only on the seed, the holder's name and the round."""

    def __init__(
        self,
        name: str,
        network: Network,
        terms: Terms,
        samples: Sequence[Sample],
        cache: Path,
        lent: Sequence[Sample] = (),
    ) -> None:
        """`lent` is the coordinator's whole set, of which `samples` holds this holder's part."""
        self.lent = lent
        # In an order that no folder's name, and so no hidden label, has a say in.
        self.unlabelled = sorted(
            (s for s in samples if s.split is Split.TRAIN and not s.label), key=lambda s: s.digest
        )
        self.name = name
        self.network = network
        self.terms = terms
        self.samples = {
            split: [s for s in samples if s.split is split and s.label] for split in Split
        }
        self.labels = self.labels_of(self.samples[Split.TRAIN])
        self.loader = ImageLoader(network.config, network.device)
        self.fit = Fit()
        self.backprop = Backprop(network, terms.training.batch_size)
        self._scorer = InPieces(network.module)
        self._cache = cache
        self.inputs = {
            split: self.inputs_of(held, is_trained_on=split is Split.TRAIN)
            for split, held in self.samples.items()
        }

    def labels_of(self, samples: Sequence[Sample]) -> NDArray[np.int64]:
        return np.array([self.terms.classes.index(s.label or "") for s in samples], np.int64)

    def class_counts(self, split: Split) -> NDArray[np.int64]:
        return np.bincount(self.labels_of(self.samples[split]), minlength=len(self.terms.classes))

    def census(self, split: Split) -> NDArray[np.int64]:
        """The class counts that may leave."""
        return self.class_counts(split)

    def inputs_of(
        self, samples: Sequence[Sample], *, is_trained_on: bool = True
    ) -> ImageInputs | FeatureInputs:
        if self.network.is_frozen:
            return self.features_of(samples, is_trained_on=is_trained_on)
        return self.images_of(samples)

    def images_of(self, samples: Sequence[Sample]) -> ImageInputs:
        return ImageInputs(samples, self.loader, self._decoded, self.terms.training.augment)

    def features_of(
        self, samples: Sequence[Sample], *, is_trained_on: bool = True
    ) -> FeatureInputs:
        views = self.terms.training.views if is_trained_on else 1
        return FeatureInputs(samples, self.loader, self.network, self._cache, views)

    def optimiser(
        self, turn: Turn, kept: torch.optim.Optimizer | None = None
    ) -> torch.optim.Optimizer:
        """A new one, or the one that was `kept`, at this round's rate."""
        training, network = self.terms.training, self.network
        if kept is None:
            groups: dict[tuple[float, float], list[nn.Parameter]] = {}
            for name, parameter in network.parameters().items():
                factor = training.last_layer_factor if name in network.last_layer else 1
                decay = training.weight_decay * (parameter.ndim > 1)
                groups.setdefault((factor, decay), []).append(parameter)
            kind = torch.optim.AdamW if training.optimiser == "adam" else torch.optim.SGD
            listed = [{"params": p, "factor": f, "weight_decay": d} for (f, d), p in groups.items()]
            betas = {"betas": (0.9, training.adam_beta2)}
            kept = kind([group | betas for group in listed], fused=True)
        for group in kept.param_groups:
            group["lr"] = (
                training.learning_rate * rate_factor(self.terms, turn.round) * group["factor"]
            )
        return kept

    def begin(self, turn: Turn) -> None:
        """Start a round's training from the model that is loaded."""
        seed = seed_of(self.terms.training.seed, self.name, turn.round)
        # torch.manual_seed takes longer than a head's epoch, on devices that are not there.
        torch.default_generator.manual_seed(seed)
        if self.network.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)
        self.network.train_mode()
        self.network.module.zero_grad()
        self.fit = Fit()

    def steps(self, turn: Turn, prior: Prior) -> Iterator[None]:
        """Pauses after each batch of the round, with its mean gradient in the parameters."""
        mean = Flat(self.backprop.parameters)
        for gradient, images in self._gradients(turn, prior):
            torch.div(gradient, images, out=mean.whole)
            self.leave(mean)
            yield

    def gradient(self, turn: Turn) -> None:
        """Leaves one gradient, over all the round's images, in the parameters.

        Silos' gradients, weighted by their numbers of images, average to that of the pooled data.
        """
        # A draw is never of fewer than two images.
        expected = max(2, self.terms.training.local_epochs * len(self.labels))
        total = Flat(self.backprop.parameters)
        for gradient, _ in self._gradients(turn, "pooled"):
            total.whole.add_(gradient, alpha=1 / expected)
        self.leave(total)

    def adjustment(self, turn: Turn, prior: Prior) -> Tensor:
        """What training adds to the logits."""
        training = self.terms.training
        counts = self.class_counts(Split.TRAIN) if prior == "own" else np.array(turn.class_counts)
        adjustment = log_prior(counts, turn.class_counts, training)
        return torch.tensor(adjustment * training.class_balance).float().to(self.network.device)

    def logits(self, split: Split, stop: threading.Event = NEVER) -> NDArray[np.float64]:
        return logits(self._scorer, self.inputs[split].plain(stop), len(self.terms.classes))

    def _gradients(self, turn: Turn, prior: Prior) -> Iterator[tuple[Tensor, int]]:
        """The gradient of each batch's summed loss, and its size."""
        self.begin(turn)
        rates = draw_rates(turn.class_counts, self.terms.training)[self.labels]
        groups = draw_batches(rates, self.terms.training, self.name, turn.round)
        adjustment = self.adjustment(turn, prior)
        batches = self.inputs[Split.TRAIN].varied(groups, turn.stop)
        for group, inputs in zip(groups, batches, strict=True):
            labels = upload(torch.from_numpy(self.labels[group]), self.network.device)
            outputs, gradient = self.backprop(inputs, labels, adjustment)
            loss = nn.functional.cross_entropy(outputs, labels, reduction="sum")
            self.fit.add(outputs, labels, loss)
            yield gradient, len(group)

    def leave(self, gradient: Flat) -> None:
        for parameter, part in zip(self.backprop.parameters, gradient.parts, strict=True):
            parameter.grad = part

    @cached_property
    def _decoded(self) -> DecodedImages:
        return DecodedImages(self.loader, self._cache)
