"""What the trained part of a model receives for some samples: images, or cached features."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedsilo.data.sample import Sample
from fedsilo.learning.augmentation import augment
from fedsilo.learning.decoded import DecodedImages
from fedsilo.learning.features import feature_matrix
from fedsilo.learning.loading import ImageLoader, upload
from fedsilo.learning.network import Network
from fedsilo.learning.turn import until
from fedsilo.spec.recipe import Augmentation

# Positions among the samples, for one batch.
Group = NDArray[np.int64]

_FEATURE_BATCH = 4096


def _in_order(count: int, size: int) -> list[Group]:
    return [np.arange(at, min(at + size, count)) for at in range(0, count, size)]


class ImageInputs:
    def __init__(
        self,
        samples: Sequence[Sample],
        loader: ImageLoader,
        decoded: DecodedImages,
        augmentation: Collection[Augmentation],
    ) -> None:
        self._samples = samples
        self._loader = loader
        self._decoded = decoded
        self._augmentation = augmentation

    def pixels(self, groups: Iterable[Group], stop: threading.Event) -> Iterator[Tensor]:
        """From 0 to 1, and unchanged."""
        chosen = ([self._samples[index] for index in group] for group in groups)
        return until(stop, self._loader.fractions(chosen, self._decoded))

    def varied(self, groups: Iterable[Group], stop: threading.Event) -> Iterator[Tensor]:
        for pixels in self.pixels(groups, stop):
            yield self._loader.normalise(augment(pixels, self._augmentation))

    def plain(self, stop: threading.Event) -> Iterator[Tensor]:
        groups = _in_order(len(self._samples), self._loader.scoring_batch)
        return map(self._loader.normalise, self.pixels(groups, stop))


class FeatureInputs:
    """Of the backbone as it is when they are first used."""

    def __init__(
        self,
        samples: Sequence[Sample],
        loader: ImageLoader,
        network: Network,
        cache: Path,
        views: int,
    ) -> None:
        self._samples = samples
        self._loader = loader
        self._network = network
        self._cache = cache
        self._views = views
        self._matrices: list[NDArray[np.float32]] = []

    def matrices(self, stop: threading.Event) -> list[NDArray[np.float32]]:
        """One for each view, with a row for each sample. None if there is no sample."""
        while self._samples and len(self._matrices) < self._views:
            self._matrices.append(
                feature_matrix(
                    self._network,
                    self._samples,
                    self._cache,
                    lambda new: until(stop, self._loader.in_order(new)),
                    len(self._matrices),
                )
            )
        return self._matrices

    def varied(self, groups: Iterable[Group], stop: threading.Event) -> Iterator[Tensor]:
        for group in until(stop, groups):
            first, *others = self.matrices(stop)
            rows = first[group]
            if others:
                views = torch.randint(self._views, (len(group),)).numpy()
                for view, matrix in enumerate(others, 1):
                    rows[views == view] = matrix[group[views == view]]
            yield upload(torch.from_numpy(rows), self._network.device)

    def plain(self, stop: threading.Event) -> Iterator[Tensor]:
        for group in until(stop, _in_order(len(self._samples), _FEATURE_BATCH)):
            yield torch.from_numpy(self.matrices(stop)[0][group]).to(self._network.device)
