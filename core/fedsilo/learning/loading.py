"""Images as batches of tensors. Training, scoring and prediction all come through here."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from timm.data import create_transform
from torch import Tensor

from fedsilo.data.errors import BadImage, DataError
from fedsilo.data.images import decode_image
from fedsilo.data.sample import Sample
from fedsilo.learning.ahead import map_ahead


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """From pinned memory, a copy need not wait until the GPU is idle."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class ImageLoader:
    """Decodes in threads: worker processes would need /dev/shm, and forking after gRPC hangs.

    Pixels are bytes until they are on the device, then fractions, and then the model's inputs.
    """

    def __init__(self, config: Mapping[str, Any], device: torch.device) -> None:
        published = config["pretrained_cfg"]
        keys = ("input_size", "interpolation", "crop_pct", "crop_mode")
        self._fit = create_transform(**{key: published[key] for key in keys}, normalize=False)
        self._mean, self._deviation = (
            torch.tensor(published[key], device=device).view(3, 1, 1) for key in ("mean", "std")
        )
        self._device = device
        self.shape: tuple[int, ...] = tuple(published["input_size"])
        # On a CPU, small batches keep the activations in cache.
        self.scoring_batch = 8 if device.type == "cpu" else 64

    def decode(self, sample: Sample) -> Tensor:
        content = Path(sample.path).read_bytes()
        # Features are cached under the digest, so it must be that of these very bytes.
        if sample.digest and hashlib.sha256(content).hexdigest() != sample.digest:
            raise DataError(f"{sample.path} changed after the data check.")
        try:
            pixels: Tensor = self._fit(decode_image(content))
        except BadImage as error:
            raise DataError(f"{sample.path}: {error}") from None
        return pixels

    def fractions(
        self, groups: Iterable[Sequence[Sample]], decode: Callable[[Sample], Tensor] | None = None
    ) -> Iterator[Tensor]:
        """Pixels from 0 to 1, a batch for each group."""
        for images in map_ahead(decode or self.decode, groups, min(8, torch.get_num_threads())):
            yield upload(torch.stack(images), self._device) / 255

    def normalise(self, fractions: Tensor) -> Tensor:
        inputs = (fractions - self._mean) / self._deviation
        return inputs.contiguous(memory_format=torch.channels_last)

    def in_order(self, samples: Sequence[Sample]) -> Iterator[Tensor]:
        """The model's inputs."""
        size = self.scoring_batch
        groups = (samples[start : start + size] for start in range(0, len(samples), size))
        return map(self.normalise, self.fractions(groups))
