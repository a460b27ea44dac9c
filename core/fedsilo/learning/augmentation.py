"""Random changes to a batch of pixels from 0 to 1, made on its own device.

Each image gets draws of its own, and no image's result depends on another's.
"""

from collections.abc import Callable, Collection

import torch
from torch import Tensor
from torch.nn import functional

from fedsilo.spec.recipe import Augmentation

_SHIFT = 1 / 14
_COLOUR = 0.1
_STAIN = 0.05
# Optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston).
_STAINS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_STAINS /= _STAINS.norm(dim=1, keepdim=True)
_UNMIX = _STAINS.inverse()


def view(images: Tensor, number: int) -> Tensor:
    """One of the 8 ways to turn and flip a square. 0 changes nothing."""
    turned = images.rot90(number % 4, (-2, -1))
    return turned.flip(-1) if number >= 4 else turned


def augment(images: Tensor, kinds: Collection[Augmentation]) -> Tensor:
    for kind, change in _CHANGES.items():
        if kind in kinds:
            images = change(images)
    return images


def _flips(images: Tensor) -> Tensor:
    def perhaps(changed: Tensor, images: Tensor) -> Tensor:
        return torch.where(_around(0, 1, images) > 0, changed, images)

    for axis in (2, 3):
        images = perhaps(images.flip(axis), images)
    return perhaps(images.transpose(2, 3), images)


def _shift(images: Tensor) -> Tensor:
    """By whole pixels, as interpolation would blur what is sharp when the model is used."""
    count, side, device = len(images), images.shape[-1], images.device
    most = round(side * _SHIFT)
    padded = functional.pad(images, (most,) * 4, mode="reflect")
    windows = padded.unfold(2, side, 1).unfold(3, side, 1)
    down, across = torch.randint(2 * most + 1, (2, count), device=device)
    return windows[torch.arange(count, device=device), :, down, across]


def _colour(images: Tensor) -> Tensor:
    """Contrast, brightness and white balance."""
    mean = images.mean((2, 3), keepdim=True)
    gain = _around(1, _COLOUR, images) * _around(1, _COLOUR / 2, images, channels=3)
    return (torch.lerp(mean, images, _around(1, _COLOUR, images)) * gain).clamp(0, 1)


def _stain(images: Tensor) -> Tensor:
    """More or less of each stain, as laboratories differ (Tellez and others, 2018)."""
    densities = -images.clamp(min=1 / 255).log()
    amounts = torch.einsum("nchw,cs->nshw", densities, _UNMIX.to(images.device))
    amounts = amounts * _around(1, _STAIN, images, 3) + _around(0, _STAIN, images, 3)
    return (-torch.einsum("nshw,sc->nchw", amounts, _STAINS.to(images.device))).exp().clamp(max=1)


def _around(centre: float, most: float, images: Tensor, channels: int = 1) -> Tensor:
    return images.new_empty(len(images), channels, 1, 1).uniform_(centre - most, centre + most)


_CHANGES: dict[Augmentation, Callable[[Tensor], Tensor]] = {
    "flips": _flips,
    "shift": _shift,
    "stain": _stain,
    "colour": _colour,
}
