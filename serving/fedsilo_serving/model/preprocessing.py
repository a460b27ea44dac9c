"""timm's evaluation transform without torch, giving the same numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


@dataclass(frozen=True)
class Prepared:
    pixels: NDArray[np.float32]
    """Normalised, channels first."""

    box: tuple[float, float, float, float]
    """What they cover: left, top, right and bottom, as fractions of the image."""


class Preprocessor:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        """`settings` is a config.json's `pretrained_cfg`."""
        _, self._height, self._width = settings["input_size"]
        self._crop_pct = settings["crop_pct"] or 0.875
        self._crop_mode = settings["crop_mode"]
        self._filter = Image.Resampling[settings["interpolation"].upper()]
        fill = settings["mean"] if self._crop_mode == "border" else (0, 0, 0)
        self._fill = tuple(round(255 * value) for value in fill)
        self._mean = np.array(settings["mean"], np.float32).reshape(3, 1, 1)
        self._std = np.array(settings["std"], np.float32).reshape(3, 1, 1)

    def prepare(self, image: Image.Image) -> Prepared:
        width, height = self._scaled(*image.size)
        scaled = image.resize((width, height), self._filter)
        left, top = _offset(width, self._width), _offset(height, self._height)
        seen = Image.new("RGB", (self._width, self._height), self._fill)
        seen.paste(scaled, (-left, -top))
        pixels = np.array([np.asarray(band) for band in seen.split()], np.float32)
        pixels /= 255
        pixels -= self._mean
        pixels /= self._std
        right, bottom = left + self._width, top + self._height
        return Prepared(pixels, (left / width, top / height, right / width, bottom / height))

    def _scaled(self, width: int, height: int) -> tuple[int, int]:
        across = math.floor(self._width / self._crop_pct)
        down = math.floor(self._height / self._crop_pct)
        if self._crop_mode == "squash":
            return across, down
        if self._crop_mode != "border" and across == down:
            long = int(across * max(width, height) / min(width, height))
            return (across, long) if width <= height else (long, down)
        ratio = (max if self._crop_mode == "border" else min)(width / across, height / down)
        return max(1, round(width / ratio)), max(1, round(height / ratio))


def _offset(has: int, wanted: int) -> int:
    """torchvision rounds one way to crop, and another to pad."""
    return round((has - wanted) / 2) if has >= wanted else -((wanted - has) // 2)
