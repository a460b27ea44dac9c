"""How to read a released model's probabilities, and the answer that they give."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ConfigDict, Field

from fedsilo.spec.base import SpecError, Typed, parse


class OperatingPoint(Typed):
    """Answer `class_name` wherever its logit, less the highest other one, is at least `margin`."""

    class_name: str
    target_sensitivity: float = Field(gt=0, le=1)
    margin: float
    """Of the released model, whose logits are already divided by the temperature."""


class Decision(Typed):
    """The keys under `fedsilo` in config.json. A model may have any of them, or none."""

    model_config = ConfigDict(extra="ignore")

    temperature: float | None = Field(default=None, gt=0)
    """What the last layer has been divided by: do not divide again. None if not calibrated."""

    class_balance: bool = False
    """Whether the probabilities assume that all classes are equally common."""

    prevalence: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    """Each class's share of the training images, in the order of the outputs."""

    operating_point: OperatingPoint | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        decision = parse(cls, config.get("fedsilo", {}), "The model's config.json")
        point = decision.operating_point
        if point and point.class_name not in config["label_names"]:
            raise SpecError(
                f"The model's config.json has an operating point for {point.class_name!r}, "
                "which is not one of its classes."
            )
        return decision

    def into(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """`config` with this decision in place of any that it had."""
        ours = self.model_dump()
        others = {key: value for key, value in config["fedsilo"].items() if key not in ours}
        return {**config, "fedsilo": others | self.model_dump(exclude_none=True)}


def decide(probabilities: ArrayLike, config: Mapping[str, Any]) -> NDArray[np.int64]:
    """Each row's class: the most probable, unless the model's operating point says otherwise."""
    exact = np.asarray(probabilities, dtype=np.float64)
    point = Decision.of(config).operating_point
    if point is None:
        return np.asarray(exact.argmax(axis=1), np.int64)
    target = config["label_names"].index(point.class_name)
    with np.errstate(divide="ignore"):
        margin, rival = margins(np.log(exact), target)
    return np.where(margin >= point.margin, target, rival)


def margins(
    logits: NDArray[np.float64], target: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """By how much `target` leads the best other class in each row, and which class that is."""
    others = np.delete(logits, target, axis=1)
    rival = others.argmax(axis=1)
    return logits[:, target] - others.max(axis=1), rival + (rival >= target)
