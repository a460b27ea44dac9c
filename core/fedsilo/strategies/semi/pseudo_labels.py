"""From predictions on unlabelled images to targets: the stable selector and alignment."""

from collections import deque
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

_PROBE = 0.5
_BATCHES_REMEMBERED = 128
_SHARPENING = 0.5


def instability(predict: Callable[[Tensor], Tensor], images: Tensor, length: float) -> Tensor:
    """For each image, how far an adversarial step of this length moves the prediction (KL)."""
    with torch.no_grad():
        plain = predict(images).log_softmax(1)

    def divergence(moved: Tensor) -> Tensor:
        changed = predict(moved).log_softmax(1)
        return functional.kl_div(changed, plain, reduction="none", log_target=True).sum(1)

    # At no distance the gradient is zero, so it is taken at a random point nearby.
    probe = torch.empty_like(images).uniform_(-_PROBE, _PROBE).requires_grad_()
    (gradient,) = torch.autograd.grad(divergence(images + probe).sum(), probe)
    direction = functional.normalize(gradient.flatten(1)).view(gradient.shape)
    with torch.no_grad():
        return divergence(images + length * direction)


def most_stable(instabilities: Tensor, share: float) -> Tensor:
    return instabilities.topk(max(1, round(share * len(instabilities))), largest=False).indices


class Alignment:
    """Pulls guesses towards a mix of classes, by the mean guess of the last batches."""

    def __init__(self, target: Tensor | None, earlier: Iterable[Tensor] = ()) -> None:
        self._target = target
        self.batch_means = deque(earlier, maxlen=_BATCHES_REMEMBERED)

    def pseudo_labels(self, guesses: Tensor) -> Tensor:
        if self._target is not None:
            self.batch_means.append(guesses.mean(0))
            usual = torch.stack(list(self.batch_means)).mean(0).clamp(min=1e-6)
            guesses = functional.normalize(guesses * self._target / usual, p=1)
        return functional.normalize(guesses ** (1 / _SHARPENING), p=1)
