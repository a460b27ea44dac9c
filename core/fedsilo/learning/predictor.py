"""Using a released model."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor

from fedsilo.data.sample import Sample
from fedsilo.errors import FedsiloError
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.memory import InPieces
from fedsilo.learning.network import best_device
from fedsilo.learning.release import read_config
from fedsilo.learning.scoring import probabilities


class Predictor:
    def __init__(self, folder: Path) -> None:
        config = read_config(folder)
        try:
            self.classes: list[str] = config["label_names"]
            model = timm.create_model(f"local-dir:{folder}", pretrained=True)
        except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise FedsiloError(f"{folder} is damaged, or no fedsilo model: {error!r}") from None
        model.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._model = InPieces(model)
        self._loader = ImageLoader(config, best_device())

    def predict(
        self, samples: Sequence[Sample], on_progress: Callable[[int], object] = lambda _: None
    ) -> NDArray[np.float64]:
        """A row of probabilities for each sample. `on_progress` hears each batch's size."""

        def batches() -> Iterator[Tensor]:
            for images in self._loader.in_order(samples):
                yield images
                on_progress(len(images))

        return probabilities(self._model, batches(), len(self.classes))
