"""RandAugment (Cubuk and others, 2020) with torchvision's defaults, for a batch of square images.

torchvision's class takes one image at a time, and waits for the GPU in half of its operations.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional

from fedsilo.learning.loading import upload

# Takes images, and a strength from -1 to 1.
Change = Callable[[Tensor, float], Tensor]

_CHANGES_AN_IMAGE = 2
_STRENGTH = 9 / 30
_GREY = 128


def rand_augment(images: Tensor) -> Tensor:
    """Of bytes. Each image has draws of its own, and those with the same change go together."""
    draws = [[_draw() for _ in range(_CHANGES_AN_IMAGE)] for _ in range(len(images))]
    images = images.clone()
    for layer in zip(*draws, strict=True):
        alike = defaultdict(list)
        for row, drawn in enumerate(layer):
            alike[drawn].append(row)
        for (change, strength), rows in alike.items():
            chosen = upload(torch.tensor(rows), images.device)
            images[chosen] = change(images[chosen], strength)
    return images


def _draw() -> tuple[Change, float]:
    change, is_signed = _CHANGES[int(torch.randint(len(_CHANGES), ()))]
    return change, -_STRENGTH if is_signed and torch.rand(()) <= 0.5 else _STRENGTH


def _moving(warp: Change) -> Change:
    """A warp only moves whole pixels, so where each comes from is worked out once."""

    @lru_cache(maxsize=2)
    def sources(side: int, strength: float, device: torch.device) -> Tensor:
        # From 1, as a warp leaves 0 where no pixel lands.
        numbered = torch.arange(1.0, side * side + 1).view(1, side, side)
        return warp(numbered, strength)[0].long().to(device) - 1

    def change(images: Tensor, strength: float) -> Tensor:
        source = sources(images.shape[-1], strength, images.device)
        return images.flatten(2)[:, :, source].masked_fill(source < 0, _GREY)

    return change


def _shear(across: int, down: int) -> Change:
    def warp(images: Tensor, strength: float) -> Tensor:
        angle = math.degrees(math.atan(0.3 * strength))
        sheared: Tensor = functional.affine(
            images, 0, [0, 0], 1, [across * angle, down * angle], center=[0, 0]
        )
        return sheared

    return _moving(warp)


def _translate(across: int, down: int) -> Change:
    def warp(images: Tensor, strength: float) -> Tensor:
        step = int(150 / 331 * images.shape[-1] * strength)
        moved: Tensor = functional.affine(images, 0, [across * step, down * step], 1, [0, 0])
        return moved

    return _moving(warp)


def _scaling(adjust: Change) -> Change:
    return lambda images, strength: adjust(images, 1 + 0.9 * strength)


# With whether the strength may be negative.
_CHANGES: list[tuple[Change, bool]] = [
    (lambda images, _: images, False),
    (_shear(1, 0), True),
    (_shear(0, 1), True),
    (_translate(1, 0), True),
    (_translate(0, 1), True),
    (_moving(lambda images, strength: functional.rotate(images, 30 * strength)), True),
    (_scaling(functional.adjust_brightness), True),
    (_scaling(functional.adjust_saturation), True),
    (_scaling(functional.adjust_contrast), True),
    (_scaling(functional.adjust_sharpness), True),
    (lambda images, strength: functional.posterize(images, round(8 - 4 * strength)), False),
    (lambda images, strength: functional.solarize(images, 255 * (1 - strength)), False),
    (lambda images, _: functional.autocontrast(images), False),
    (lambda images, _: functional.equalize(images), False),
]
