"""Images as batches of tensors. Training, scoring and prediction all come through here."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from timm.data import create_transform
from torch import Tensor

from fedsilo.data.errors import BadImage, DataError
from fedsilo.data.images import decode_image
from fedsilo.data.sample import Sample

_BATCHES_AHEAD = 2


class ImageLoader:
    """Decodes in threads: worker processes would need /dev/shm, and forking after gRPC hangs."""

    def __init__(self, config: Mapping[str, Any], device: torch.device) -> None:
        keys = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")
        self._transform = create_transform(**{key: config["pretrained_cfg"][key] for key in keys})
        self._device = device
        # On a CPU, small batches keep the activations in cache.
        self.scoring_batch = 8 if device.type == "cpu" else 64

    def batches(self, groups: Iterable[Sequence[Sample]]) -> Iterator[Tensor]:
        pool = ThreadPoolExecutor(min(8, torch.get_num_threads()), thread_name_prefix="decode")
        ahead: deque[list[Future[Tensor]]] = deque()
        try:
            for group in groups:
                ahead.append([pool.submit(self._load, sample) for sample in group])
                if len(ahead) > _BATCHES_AHEAD:
                    yield self._gather(ahead.popleft())
            while ahead:
                yield self._gather(ahead.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def in_order(self, samples: Sequence[Sample]) -> Iterator[Tensor]:
        size = self.scoring_batch
        return self.batches(samples[start : start + size] for start in range(0, len(samples), size))

    def _gather(self, images: list[Future[Tensor]]) -> Tensor:
        batch = torch.stack([image.result() for image in images])
        return batch.to(self._device, memory_format=torch.channels_last)

    def _load(self, sample: Sample) -> Tensor:
        content = Path(sample.path).read_bytes()
        # Features are cached under the digest, so it must be that of these very bytes.
        if sample.digest and hashlib.sha256(content).hexdigest() != sample.digest:
            raise DataError(f"{sample.path} changed after the data check.")
        try:
            image: Tensor = self._transform(decode_image(content))
        except BadImage as error:
            raise DataError(f"{sample.path}: {error}") from None
        return image
