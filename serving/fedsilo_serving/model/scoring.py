"""From images to probabilities and an answer, for containers, adapters and batches alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedsilo.errors import FedsiloError
from fedsilo.learning.onnx_graph import INPUT, open_session
from fedsilo.metrics.decision import decide
from fedsilo_serving.answers import (
    Answer,
    Finding,
    HeatMap,
    ImageFinding,
    Reason,
    Refused,
    ServedModel,
)
from fedsilo_serving.model.preprocessing import Prepared, Preprocessor


@dataclass(frozen=True)
class Scored:
    probabilities: NDArray[np.float64]
    box: tuple[float, float, float, float]
    maps: NDArray[np.float32] | None = None
    """A grid for each class."""


class Scorer:
    """Runs on one core for each thread that calls it."""

    def __init__(self, config: Mapping[str, Any], graph: bytes) -> None:
        self.config = config
        try:
            self.prepare = Preprocessor(config["pretrained_cfg"]).prepare
        except (KeyError, TypeError, ValueError) as error:
            raise FedsiloError(f"The model's config.json is damaged: {error!r}") from None
        self._session = open_session(graph, 1)

    def score(self, images: Sequence[Prepared]) -> list[Scored]:
        if not images:
            return []
        logits, *maps = self._session.run(None, {INPUT: np.stack([i.pixels for i in images])})
        return [
            Scored(row, image.box, maps[0][at] if maps else None)
            for at, (row, image) in enumerate(zip(softmax(logits), images, strict=True))
        ]


def softmax(logits: ArrayLike) -> NDArray[np.float64]:
    exact = np.asarray(logits, np.float64)
    with np.errstate(invalid="ignore"):
        powers = np.exp(exact - exact.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def compose_answer(model: ServedModel, images: Sequence[Scored], heat_maps: bool) -> Answer:
    rows = np.array([image.probabilities for image in images])
    if not np.isfinite(rows).all():
        raise Refused(Reason.FAILED)
    rows = np.vstack([rows, rows.mean(axis=0)])
    chosen = decide(rows, {"label_names": model.classes, "fedsilo": model.details})
    shares = [dict(zip(model.classes, row, strict=True)) for row in rows.tolist()]
    return Answer(
        model=model,
        case=Finding(label=model.classes[chosen[-1]], probabilities=shares[-1]),
        images=[
            ImageFinding(
                label=model.classes[chosen[at]],
                probabilities=shares[at],
                heat_map=_heat_map(image, chosen[at]) if heat_maps else None,
            )
            for at, image in enumerate(images)
        ],
    )


def _heat_map(image: Scored, label: int) -> HeatMap | None:
    if image.maps is None or not np.isfinite(image.maps).all():
        return None
    # What raises every class alike is evidence for none.
    grid = image.maps[label].astype(np.float64) - image.maps.mean(axis=0)
    grid -= grid.min()
    return HeatMap(rows=(grid / (grid.max() or 1)).round(3).tolist(), box=image.box)
