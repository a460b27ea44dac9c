"""Private fedsgd for a last layer, on features that the first round centres and scales.

Most of a feature vector is what all images share. Taking that away first leaves more of each
clipped gradient for what tells the classes apart, and lets one clip norm suit every backbone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedsilo.data.sample import Split
from fedsilo.digests import Tensors
from fedsilo.learning.inputs import FeatureInputs, Group
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.schedule import rate_factor
from fedsilo.learning.turn import Shared, Turn, until
from fedsilo.privacy.learner import PrivateLearner
from fedsilo.privacy.noise import ClippedSum
from fedsilo.secure_sum.layout import Encoding, Field
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Strategy, Sums
from fedsilo.strategies.closed_form import ClosedForm
from fedsilo.strategies.shared_adam import adam_directions

# A scaled feature's root mean square. Many backbones' own is near it, so their rates carry over.
_SPREAD = 0.25
# Features' lengths are told as logarithms, from 2 ** (4 - 6) to 2 ** (4 + 6).
_MIDDLE, _OCTAVES = 4, 6
# What the count and the length each take of a unit's row in the first round.
_SIDE = 0.3
_ROW_LENGTH = math.hypot(1, _SIDE, _SIDE)
_NUMBERS_AT_ONCE = 2**19
# Together they tell how much noise the silos' mean has.
_VARIANCE = Field("noise variance", (1,), Encoding.MEAN)
_SILOS = Field("silos", (1,), Encoding.COUNT)


class CentredSgd(Strategy):
    def __init__(self, terms: Terms, network: Network) -> None:
        super().__init__(terms, network)
        self._layer = ClosedForm(terms, network)
        self._shape = len(terms.classes), self._layer.width + 1
        self._length = _SPREAD * math.sqrt(self._layer.width)

    def sums(self) -> Sums:
        return {
            1: (Field("features", (self._layer.width + 2,), Encoding.MEAN), _VARIANCE, _SILOS),
            2: (Field("gradient", self._shape, Encoding.MEAN),),
        }

    def contribute(self, learner: Learner, turn: Turn) -> Tensors:
        assert isinstance(learner, PrivateLearner)
        with torch.no_grad():
            if turn.round == 1:
                return self._feature_sums(learner, turn)
            gradients = [self._gradient(learner, turn) for _ in range(learner.privacy.steps)]
        return {"gradient": torch.stack(gradients).mean(0).view(self._shape).cpu().numpy()}

    def combine(self, turn: Turn, totals: Tensors) -> Shared:
        model, state, training = turn.shared.model, turn.shared.state, self.terms.training
        if turn.round == 1:
            return Shared(model, self._centring(totals))
        directions, moments = adam_directions(state, [("layer", totals["gradient"])])
        rate = training.learning_rate * training.last_layer_factor
        step = (directions["layer"] + training.weight_decay * state["moved"]) * -(
            rate * rate_factor(self.terms, turn.round)
        )
        # The same step, for the model's own layer, which takes the features as they are.
        weights = step[:, :-1].astype(np.float64) * state["scale"]
        biases = step[:, -1] - [math.fsum(row * state["centre"]) for row in weights]
        changes = self._layer.with_last_layer(model, weights, biases)
        following = {**state, **moments, "moved": state["moved"] + step}
        return Shared(self.moved(model, totals, changes), following)

    def _feature_sums(self, learner: PrivateLearner, turn: Turn) -> Tensors:
        """Of each unit's mean direction, of its mean log length, and of 1."""
        total = ClippedSum(self._layer.width + 2, _ROW_LENGTH, learner.network.device)
        for features, _ in self._batches(learner, learner.units, turn):
            lengths = features.norm(dim=2, keepdim=True)
            octaves = ((lengths.log2() - _MIDDLE) / _OCTAVES).clamp(-1, 1)
            sides = _SIDE * torch.cat([octaves, torch.ones_like(octaves)], 2)
            total.add(torch.cat([functional.normalize(features, dim=2), sides], 2).mean(1))
        deviation = learner.budget["centre"].noise * _ROW_LENGTH
        return {
            "features": learner.noisy(total, "centre").cpu().numpy(),
            _VARIANCE.name: np.array([deviation**2]),
            _SILOS.name: np.ones(1, np.int64),
        }

    def _centring(self, totals: Tensors) -> Tensors:
        variance = float(totals[_VARIANCE.name][0] / totals[_SILOS.name][0])
        summed, (octaves, units) = totals["features"][:-2], totals["features"][-2:] / _SIDE
        units = max(units, 3 * math.sqrt(variance) / _SIDE)
        # James and Stein's estimate: with few patients, most of the sum is noise.
        kept = max(0, 1 - len(summed) * variance / math.fsum(summed * summed))
        direction = summed * (kept / units)
        # Decimal's power is the same on every machine, and the C library's is not.
        length = float(2 ** Decimal(_MIDDLE + _OCTAVES * min(1, max(-1, octaves / units))))
        left = length * math.sqrt(max(0.1, 1 - math.fsum(direction * direction)))
        return {
            "centre": direction * length,
            "scale": np.array([self._length / left]),
            "moved": np.zeros(self._shape, np.float32),
        }

    def _gradient(self, learner: PrivateLearner, turn: Turn) -> Tensor:
        """For one layer it is the errors times the inputs, so many units are done at once."""
        network, state = learner.network, turn.shared.state
        centre, scale, says = (
            torch.tensor(array, dtype=torch.float32, device=network.device)
            for array in (state["centre"], state["scale"], learner.class_says(turn))
        )
        adjustment = learner.adjustment(turn, "pooled")
        bound = learner.privacy.clip_norm * self._length
        total = ClippedSum(math.prod(self._shape), bound, network.device)
        for features, labels in self._batches(learner, learner.draw(), turn):
            logits = network.head(features.flatten(0, 1)).unflatten(0, labels.shape) + adjustment
            errors = logits.softmax(2) - functional.one_hot(labels, self._shape[0])
            inputs = functional.pad((features - centre) * scale, (0, 1), value=1)
            total.add(((errors / labels.shape[1]).mT @ inputs).flatten(1), says[labels].mean(1))
        return learner.noisy(total, "gradients") / learner.expected_units(turn)

    def _batches(
        self, learner: PrivateLearner, units: Sequence[Group], turn: Turn
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Features and labels by unit, then image. Each view counts as a further image."""
        inputs, device = learner.inputs[Split.TRAIN], learner.network.device
        assert isinstance(inputs, FeatureInputs)
        views = inputs.matrices(turn.stop)
        by_size = defaultdict(list)
        for unit in units:
            by_size[len(unit)].append(unit)
        for size, alike in by_size.items():
            numbers = max(size * len(views), self._shape[0]) * self._shape[1]
            at_once = max(1, _NUMBERS_AT_ONCE // numbers)
            for start in until(turn.stop, range(0, len(alike), at_once)):
                rows = np.stack(alike[start : start + at_once])
                features = np.concatenate([view[rows] for view in views], 1)
                labels = np.tile(learner.labels[rows], len(views))
                yield torch.from_numpy(features).to(device), torch.from_numpy(labels).to(device)
