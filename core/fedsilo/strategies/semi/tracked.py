"""What the gradient-based semi-supervised strategies share: their batches and their figures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsilo.data.sample import Sample
from fedsilo.digests import Tensors
from fedsilo.learning.inputs import Group
from fedsilo.learning.learner import Learner
from fedsilo.learning.sampling import draw_batches
from fedsilo.learning.turn import Turn
from fedsilo.secure_sum.findings import Findings
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.strategies.base import Sums
from fedsilo.strategies.fedavg import FedAvg

_LOSSES = "loss terms"
_KEPT = "pseudo-labels"


class Tracked(FedAvg):
    """Sums each term of its loss, and the pseudo-labels that it kept, beside the change."""

    loss_terms: ClassVar[tuple[str, ...]]

    def sums(self) -> Sums:
        figures = (
            Field(_LOSSES, (2, len(self.loss_terms)), Encoding.MEAN),
            Field(_KEPT, (len(self.terms.classes),), Encoding.COUNT),
        )
        return {1: (*super().sums()[1], *figures)}

    def contribute(self, learner: Learner, turn: Turn) -> dict[str, NDArray[Any]]:
        self._losses: dict[str, list[Tensor]] = {term: [] for term in self.loss_terms}
        self._kept: list[Tensor] = [torch.zeros(0, dtype=torch.int64)]
        values = super().contribute(learner, turn)
        # With whether the silo has the term at all, as one without labels lacks some.
        means = [
            [torch.stack(found).mean().item(), 1] if found else [0, 0]
            for found in self._losses.values()
        ]
        kept = torch.cat([labels.cpu() for labels in self._kept])
        return values | {
            _LOSSES: np.array(means, np.float64).T,
            _KEPT: np.bincount(kept, minlength=len(self.terms.classes)),
        }

    def findings(self, turn: Turn, totals: Tensors) -> Findings:
        pairs = zip(self.loss_terms, *totals[_LOSSES].tolist(), strict=True)
        losses = {term: loss / share for term, loss, share in pairs if share > 0}
        kept = dict(zip(self.terms.classes, totals[_KEPT].tolist(), strict=True))
        return Findings(train_loss=math.fsum(losses.values()), losses=losses, pseudo_labels=kept)

    def forward(self, learner: Learner, images: Tensor) -> tuple[Tensor, Tensor]:
        """Features and logits, in the precision that training uses."""
        with learner.backprop.precision():
            features, outputs = learner.network.head.features(learner.network.model, images)
        return features.float(), outputs.float()

    def descend(self, learner: Learner, losses: Mapping[str, Tensor], images: int) -> None:
        """Leaves the gradient of the terms' sum in the parameters."""
        learner.network.module.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        learner.fit.images += images
        for term, loss in losses.items():
            self._losses[term].append(loss.detach())

    def keep(self, pseudo_labels: Tensor) -> None:
        self._kept.append(pseudo_labels)

    def labelled_steps(self, learner: Learner, turn: Turn) -> Iterator[None]:
        """Plain training on the silo's own labels, noted as the term `labelled`."""
        yield from learner.steps(turn, self.prior)
        if learner.fit.images:
            self._losses["labelled"].append(torch.tensor(learner.fit.means()[0]))

    def groups(self, learner: Learner, turn: Turn, samples: Sequence[Sample]) -> list[Group]:
        holder = f"{learner.name} unlabelled"
        return draw_batches(np.ones(len(samples)), self.terms.training, holder, turn.round)
