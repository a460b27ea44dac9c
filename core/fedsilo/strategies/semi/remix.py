"""The second paper's method: ReMixMatch with a stable selector, and a balancing head.

The model's own last layer is the balancing head, as that one makes the predictions. ReMixMatch's
head and the rotation head are averaged too, and live in the strategy's state.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from fedsilo.digests import Tensors
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.spec.base import SpecError
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Sums, like
from fedsilo.strategies.semi import losses
from fedsilo.strategies.semi.pseudo_labels import Alignment, instability, most_stable
from fedsilo.strategies.semi.tracked import Tracked
from fedsilo.strategies.semi.views import Views, views_of_round

_MIXED_WEIGHT, _STRONG_WEIGHT, _ROTATION_WEIGHT = 1.5, 0.5, 0.5
_BATCH_MEANS = "batch means"
_HEADS = "heads "


class SemiSupervised(Tracked):
    loss_terms: ClassVar = (
        *("labelled", "mixed", "strong", "rotation"),
        *("balanced labelled", "balanced unlabelled"),
    )

    def __init__(self, terms: Terms, network: Network) -> None:
        super().__init__(terms, network)
        if len(network.last_layers) != 1:
            raise SpecError("spec.model.name: semi-supervised needs a model with one last layer.")
        self._settings, self._network = terms.strategy.semi_supervised, network
        self._layer = network.last_layers[0]
        classes, width = network.parameters()[f"{self._layer}.weight"].shape[:2]
        heads = {"remix": nn.Linear(width, classes), "rotation": nn.Linear(width, 4)}
        self._heads = nn.ModuleDict(heads).to(network.device)
        self._fields = tuple(
            Field(_HEADS + name, tuple(parameter.shape), Encoding.CHANGE)
            for name, parameter in self._heads.named_parameters()
        )

    def sums(self) -> Sums:
        return {1: (*super().sums()[1], *self._fields)}

    def optimiser(self, learner: Learner, turn: Turn) -> torch.optim.Optimizer:
        optimiser = learner.optimiser(turn)
        rate = max(group["lr"] for group in optimiser.param_groups)
        optimiser.add_param_group(
            {"params": self._heads.parameters(), "lr": rate, "weight_decay": 0}
        )
        return optimiser

    def contribute(self, learner: Learner, turn: Turn) -> dict[str, NDArray[Any]]:
        before = self._shared_heads(turn)
        self._heads.load_state_dict(
            {n.removeprefix(_HEADS): torch.tensor(v) for n, v in before.items()}
        )
        values = super().contribute(learner, turn)
        for name, after in self._heads.state_dict().items():
            values[_HEADS + name] = after.cpu().numpy() - before[_HEADS + name]
        return values

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        heads = {n: like(v, v + totals[n]) for n, v in self._shared_heads(turn).items()}
        return replace(super().combine(turn, totals), state=heads)

    def gradients(self, learner: Learner, turn: Turn) -> Iterator[None]:
        learner.begin(turn)
        self._learner = learner
        device, settings = self._network.device, self._settings
        self._factors = losses.imbalance_factors(turn.class_counts).to(device)
        self._adjustment = learner.adjustment(turn, "pooled")
        targets = {"prior": 1 / self._factors, "inverse": self._factors, "none": None}
        earlier = torch.tensor(turn.memory.get(_BATCH_MEANS, []), device=device)
        self._alignment = Alignment(targets[settings.alignment], earlier)
        steps, batches = views_of_round(
            learner, turn, self.groups(learner, turn, learner.unlabelled)
        )
        for step, views in enumerate(batches, 1):
            ramp = (turn.round - 1 + step / steps) / self.terms.rounds
            self._heads.zero_grad()
            if terms := self.step_losses(views, ramp, turn.round / self.terms.rounds):
                images = sum(len(each) for each in (views.labelled, views.weak) if each is not None)
                self.descend(learner, terms, images)
                yield
        if self._alignment.batch_means:
            turn.memory[_BATCH_MEANS] = torch.stack(list(self._alignment.batch_means)).cpu().numpy()

    def step_losses(self, views: Views, ramp: float, progress: float) -> dict[str, Tensor]:
        """Each term with its weight."""
        settings, found = self._settings, {}
        strong = [
            self._features(each) for each in views.strong[: None if settings.balancing_head else 1]
        ]
        mixed = [] if views.labelled is None else [(views.labelled, self._one_hot(views.labels))]
        if views.weak is not None:
            with torch.no_grad():
                weak = self._features(views.weak)
            if settings.remix_match:
                stable = self._select(views.weak)
                with torch.no_grad():
                    guesses = self._alignment.pseudo_labels(self._remix(weak[stable]).softmax(1))
                self.keep(guesses.argmax(1))
                mixed += [(each[stable], guesses) for each in (views.weak, *views.strong)]
                loss = functional.cross_entropy(self._remix(strong[0][stable]), guesses)
                found["strong"] = ramp * _STRONG_WEIGHT * loss
            if settings.rotation:
                quarters = torch.randint(4, (len(weak),), device=weak.device)
                outputs = self._heads["rotation"](
                    self._features(losses.turned(views.strong[0], quarters))
                )
                found["rotation"] = _ROTATION_WEIGHT * functional.cross_entropy(outputs, quarters)
            if settings.balancing_head:
                found["balanced unlabelled"] = self._balance_unlabelled(weak, strong, progress)
        if settings.balancing_head and views.labelled is not None and views.labels is not None:
            outputs = self._network.head(self._features(views.labelled))
            chances, lots = self._factors**settings.labelled_mask, torch.rand_like(outputs[:, 0])
            found["balanced labelled"] = losses.balanced_labelled_loss(
                outputs, views.labels, chances, lots
            )
        return found | (self._mixed_losses(mixed, views, ramp) if mixed else {})

    def _mixed_losses(
        self, parts: list[tuple[Tensor, Tensor]], views: Views, ramp: float
    ) -> dict[str, Tensor]:
        images, targets = (torch.cat(each) for each in zip(*parts, strict=True))
        if self._settings.remix_match:
            partners, share = (
                torch.randperm(len(images), device=images.device),
                losses.mixing_share(),
            )
            images, targets = (losses.mix(each, partners, share) for each in (images, targets))
        each = functional.cross_entropy(
            self._remix(self._features(images)), targets, reduction="none"
        )
        known = 0 if views.labelled is None else len(views.labelled)
        terms = {"labelled": each[:known], "mixed": ramp * _MIXED_WEIGHT * each[known:]}
        return {term: values.mean() for term, values in terms.items() if len(values)}

    def _balance_unlabelled(self, weak: Tensor, strong: list[Tensor], progress: float) -> Tensor:
        head, settings = self._network.head, self._settings
        guesses = head(weak).detach().softmax(1)
        loss, kept = losses.balanced_unlabelled_loss(
            [head(each) for each in strong],
            guesses,
            settings.confidence,
            losses.unlabelled_chances(self._factors, progress * settings.unlabelled_mask),
            torch.rand_like(guesses[:, 0]),
        )
        if not settings.remix_match:
            self.keep(guesses.argmax(1)[kept])
        return loss

    def _select(self, images: Tensor) -> Tensor:
        settings, network = self._settings, self._network
        if settings.stable_share == 1:
            return torch.arange(len(images), device=images.device)
        network.model.eval()
        moved = instability(lambda x: self._remix(self._features(x)), images, settings.perturbation)
        network.train_mode()
        return most_stable(moved, settings.stable_share)

    def _features(self, images: Tensor) -> Tensor:
        return self.forward(self._learner, images)[0]

    def _remix(self, features: Tensor) -> Tensor:
        head = self._heads["remix"] if self._settings.balancing_head else self._network.head
        outputs: Tensor = head(features) + self._adjustment
        return outputs

    def _one_hot(self, labels: Tensor | None) -> Tensor:
        assert labels is not None
        return functional.one_hot(labels, len(self.terms.classes)).float()

    def _shared_heads(self, turn: Turn) -> Tensors:
        """At first ReMixMatch's head is the model's, as the warm-up left it."""
        if turn.shared.state:
            return turn.shared.state
        heads = {field.name: np.zeros(field.shape, np.float32) for field in self._fields}
        for kind in ("weight", "bias"):
            if (own := turn.shared.model.get(f"{self._layer}.{kind}")) is not None:
                heads[f"{_HEADS}remix.{kind}"] = own.reshape(heads[f"{_HEADS}remix.{kind}"].shape)
        return heads
