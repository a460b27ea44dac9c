"""A noisy student (Xie and others, 2020) on fedsgd: the model learns its own earlier guesses."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from fedsilo.data.sample import Split
from fedsilo.digests import Tensors
from fedsilo.learning.augmentation import augment, view
from fedsilo.learning.backprop import Flat
from fedsilo.learning.inputs import ImageInputs
from fedsilo.learning.learner import Learner
from fedsilo.learning.loading import upload
from fedsilo.learning.network import Network
from fedsilo.learning.sampling import draw_batches, draw_rates, seed_of
from fedsilo.learning.scoring import logits
from fedsilo.learning.turn import Shared, Turn
from fedsilo.secure_sum.findings import Findings
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Sums
from fedsilo.strategies.discriminant import Floats
from fedsilo.strategies.fedsgd import FedSgd
from fedsilo.strategies.semi.leaning import Leaning
from fedsilo.strategies.semi.views import cut_out

_KINDS = ("labelled", "unlabelled")
_UNLABELLED = Field("unlabelled images", (), Encoding.COUNT)
# For each kind of image, the summed loss and the images drawn.
_LOSSES = Field("loss terms", (2, len(_KINDS)), Encoding.MEAN)
_LOGITS, _GUESSED_AT = "teacher's logits", "guessed at"
_UNLABELLED_SHARE = 2 / 3
_TEACHERS_VIEWS = (0, 5)


class _Held(NamedTuple):
    """What takes a pass over all of a silo's images, so is not worked out in every round."""

    learner: Learner
    weight: int
    """The silo's in the sum, which lent images are no part of."""

    mark: int
    """Of the unlabelled images, as an exclusion list may take some away between rounds."""


class SelfTraining(FedSgd):
    """The rounds fall into equal stages. After one of labelled images or a warm-up, each
    starts by guessing the unlabelled images anew. Rare classes are drawn more often, by guess too.
    """

    def __init__(self, terms: Terms, network: Network) -> None:
        super().__init__(terms, network)
        self._leaning = Leaning(terms)
        self._held: _Held | None = None

    def sums(self) -> Sums:
        return {1: (*super().sums()[1], self._leaning.field, _UNLABELLED, _LOSSES)}

    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        stage = (turn.round - 1) * self.terms.strategy.self_training.stages // self.terms.rounds
        # A warm-up takes the place of the stage without guesses.
        stage += self.terms.warms_up
        self._guesses = np.zeros((0, len(self.terms.classes)))
        if stage and learner.unlabelled:
            self._guesses = self._leaning.guesses(self._teacher(learner, turn, stage), turn)
        self._losses = np.zeros(_LOSSES.shape)
        self._has_guesses = stage > 0
        return {
            **super().contribute(learner, turn),
            **self._leaning.counted(self._guesses),
            _UNLABELLED.name: np.array(len(learner.unlabelled)),
            _LOSSES.name: self._losses,
        }

    def gradient(self, learner: Learner, turn: Turn) -> None:
        training, device = self.terms.training, learner.network.device
        labelled, rates = learner.samples[Split.TRAIN], draw_rates(turn.class_counts, training)
        weight = self._held_by(learner).weight
        adjustment, total = learner.adjustment(turn, "pooled"), Flat(learner.backprop.parameters)
        learner.begin(turn)
        kinds = (labelled, np.eye(len(rates))[learner.labels]), (learner.unlabelled, self._guesses)
        for kind, ((samples, shares), boost) in enumerate(
            zip(kinds, self._boosts(turn), strict=True)
        ):
            heard = shares * rates
            targets = torch.from_numpy(heard / heard.sum(axis=1, keepdims=True)).float()
            holder = f"{learner.name} {_KINDS[kind]}"
            groups = draw_batches(boost * heard.sum(axis=1), training, holder, turn.round)
            batches = learner.images_of(samples).pixels(groups, turn.stop)
            for group, pixels in zip(groups, batches, strict=True):
                varied = augment(pixels, training.augment)
                if _KINDS[kind] == "unlabelled":
                    varied = cut_out(
                        augment(varied, [each for each in training.augment if each == "colour"])
                    )
                wanted = upload(targets[group], device)
                outputs, gradient = learner.backprop(
                    learner.loader.normalise(varied), wanted, adjustment
                )
                total.whole.add_(gradient, alpha=1 / (training.local_epochs * weight))
                loss = functional.cross_entropy(outputs, wanted, reduction="sum")
                learner.fit.add(outputs, wanted.argmax(1), loss)
                self._losses[:, kind] += loss.item() / weight, len(group) / weight
        learner.leave(total)

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        shared = super().combine(turn, totals)
        state: dict[str, NDArray[Any]] = {_UNLABELLED.name: np.asarray(totals[_UNLABELLED.name])}
        return Shared(
            shared.model, {**shared.state, **state, **self._leaning.next_state(turn, totals)}
        )

    def findings(self, turn: Turn, totals: Tensors) -> Findings:
        sums = zip(_KINDS, *totals[_LOSSES.name].tolist(), strict=True)
        return (
            super()
            .findings(turn, totals)
            .model_copy(
                update={
                    "losses": {kind: loss / images for kind, loss, images in sums if images > 0},
                    "pseudo_labels": self._leaning.pseudo_labels(totals),
                }
            )
        )

    def _boosts(self, turn: Turn) -> tuple[float, float]:
        """For each kind of image, so that a round's mix is the same however few have labels."""
        labelled = max(1, math.fsum(turn.class_counts))
        unlabelled = float(turn.shared.state.get(_UNLABELLED.name, 0))
        share = min(_UNLABELLED_SHARE, unlabelled / (labelled + unlabelled))
        # Before there are guesses, labelled images take the larger part.
        labelled_share = 1 - share if self._has_guesses else max(share, 1 - share)
        everything = labelled + unlabelled
        return labelled_share * everything / labelled, share * everything / max(1, unlabelled)

    def _held_by(self, learner: Learner) -> _Held:
        if self._held is None or self._held.learner is not learner:
            own = {*learner.samples[Split.TRAIN]} - {*learner.lent}
            mark = seed_of(*(sample.digest for sample in learner.unlabelled))
            self._held = _Held(learner, max(1, len(own) + len(learner.unlabelled)), mark)
        return self._held

    def _teacher(self, learner: Learner, turn: Turn, stage: int) -> Floats:
        """The shared model's logits at the stage's start, or when this silo first needs them."""
        at = np.array([stage, self._held_by(learner).mark])
        if not np.array_equal(turn.memory.get(_GUESSED_AT, []), at):
            inputs = learner.images_of(learner.unlabelled)
            views = _TEACHERS_VIEWS if "flips" in self.terms.training.augment else (0,)
            each = [self._logits(learner, inputs, turn, number) for number in views]
            turn.memory.update({_LOGITS: np.mean(each, axis=0), _GUESSED_AT: at})
        return turn.memory[_LOGITS]

    def _logits(self, learner: Learner, inputs: ImageInputs, turn: Turn, number: int) -> Floats:
        batches = (view(images, number) for images in inputs.plain(turn.stop))
        with learner.backprop.precision():
            return logits(learner.network.module, batches, len(self.terms.classes))
