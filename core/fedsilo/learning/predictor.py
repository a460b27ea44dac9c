"""Using a released model."""

import json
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
from fedsilo.learning.network import best_device
from fedsilo.learning.release import CONFIG_FILE, FORMAT_VERSION, WEIGHTS_FILE
from fedsilo.learning.scoring import probabilities


class Predictor:
    def __init__(self, folder: Path) -> None:
        if missing := [
            name for name in (CONFIG_FILE, WEIGHTS_FILE) if not (folder / name).is_file()
        ]:
            hint = f" Did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
            raise FedsiloError(f"{folder} is not a model: it has no {missing[0]}.{hint}")
        try:
            config = json.loads((folder / CONFIG_FILE).read_bytes())
            if config["fedsilo"]["formatVersion"] > FORMAT_VERSION:
                raise FedsiloError(f"{folder} was made by a newer fedsilo. Upgrade this one.")
            self.classes: list[str] = config["label_names"]
            model = timm.create_model(f"local-dir:{folder}", pretrained=True)
        except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise FedsiloError(f"{folder} is damaged, or no fedsilo model: {error!r}") from None
        self._model = model.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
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
