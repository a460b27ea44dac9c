"""The loss terms of ReMixMatch (Berthelot and others, 2020) and of the auxiliary balanced
classifier (Lee and others, 2021). Randomness comes in as arguments."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_MIXUP = 0.75


def imbalance_factors(class_counts: Sequence[int]) -> Tensor:
    """1 for the rarest class, and less for each other."""
    counts = torch.tensor(class_counts).clamp(min=1)
    return counts.min() / counts


def mixing_share() -> float:
    """At least a half, so that a mixed image stays mostly itself."""
    drawn = torch.distributions.Beta(_MIXUP, _MIXUP).sample().item()
    return max(drawn, 1 - drawn)


def mix(values: Tensor, partners: Tensor, share: float) -> Tensor:
    return torch.lerp(values[partners], values, share)


def turned(images: Tensor, quarters: Tensor) -> Tensor:
    every_way = torch.stack([images.rot90(quarter, (2, 3)) for quarter in range(4)])
    return every_way[quarters, torch.arange(len(images), device=images.device)]


def balanced_labelled_loss(
    outputs: Tensor, labels: Tensor, chances: Tensor, lots: Tensor
) -> Tensor:
    """An image is kept if its lot, uniform from 0 to 1, is below its class's chance."""
    losses = functional.cross_entropy(outputs, labels, reduction="none")
    return (losses * (lots < chances[labels])).mean()


def unlabelled_chances(factors: Tensor, progress: float) -> Tensor:
    """From 1 for every class at the start, to the imbalance factors at the end."""
    return 1 - progress * (1 - factors)


def balanced_unlabelled_loss(
    strong_outputs: Sequence[Tensor],
    guesses: Tensor,
    confidence: float,
    chances: Tensor,
    lots: Tensor,
) -> tuple[Tensor, Tensor]:
    """Also says which images were kept. `guesses` are probabilities on the weak view."""
    sureness, guessed = guesses.max(1)
    kept = (sureness >= confidence) & (lots < chances[guessed])
    losses = [functional.cross_entropy(each, guesses, reduction="none") for each in strong_outputs]
    return (torch.stack(losses) * kept).mean(), kept
