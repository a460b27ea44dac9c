"""Decoded images, kept on disk so that only the first epoch pays for decoding."""

import math
import os
import shutil
import tempfile
import threading
from pathlib import Path

import torch
from torch import Tensor

from fedsilo.data.sample import Sample
from fedsilo.learning.loading import ImageLoader

# Checkpoints need the same disk. Images that do not fit are decoded each time.
_SHARE_OF_FREE_DISK = 0.25


class DecodedImages:
    """The file has no name, so it ends with the job or the process."""

    def __init__(self, loader: ImageLoader, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._loader = loader
        self._bytes = math.prod(loader.shape)
        self._folder = folder
        # Not a share for each, as several silos may be filling one disk.
        self._least_free = (1 - _SHARE_OF_FREE_DISK) * shutil.disk_usage(folder).free
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._offsets: dict[str, int] = {}
        self._appending = threading.Lock()

    def __call__(self, sample: Sample) -> Tensor:
        if (offset := self._offsets.get(sample.path)) is not None:
            kept = bytearray(os.pread(self._file.fileno(), self._bytes, offset))
            return torch.frombuffer(kept, dtype=torch.uint8).view(self._loader.shape)
        pixels = self._loader.decode(sample)
        with self._appending:
            has_room = shutil.disk_usage(self._folder).free - self._bytes >= self._least_free
            if has_room and sample.path not in self._offsets:
                self._append(sample, pixels.contiguous().numpy().tobytes())
        return pixels

    def _append(self, sample: Sample, content: bytes) -> None:
        offset = len(self._offsets) * self._bytes
        try:
            if os.pwrite(self._file.fileno(), content, offset) == len(content):
                self._offsets[sample.path] = offset
        except OSError:
            # The disk has filled up, and training can go on without this cache.
            self._least_free = math.inf
