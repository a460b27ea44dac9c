"""The part of a job that hospitals see and approve."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from fedsilo.spec.architectures import architectures
from fedsilo.spec.base import Name, Typed, suggest

MAX_SILOS = 128
MAX_CLASSES = 100

ClassName = Annotated[str, Field(min_length=1, max_length=100)]


class Model(Typed):
    name: str = Field(max_length=100)
    """A timm architecture, with or without a weights tag: densenet201, resnet50.a1_in1k."""

    train: Literal["head", "all"] = "head"
    """Train only the last layer, on features that are computed once, or the whole model."""

    image_size: int | None = Field(default=None, ge=32, le=1024)
    """The side of the square that images are resized to. By default, the weights' own."""

    weights: Literal["pretrained", "relayed", "random"] = "pretrained"
    """Where training starts. pretrained: each silo loads its own copy of timm's weights.
    relayed: the aggregator sends its copy, for hospitals with no route to a model hub.
    random: the aggregator sends untrained weights."""

    start_from: Name | None = None
    """Start from the model of this earlier job instead. It must have the same architecture and
    classes. The aggregator sends it to the silos."""

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        # timm would also take "hf-hub:..." and "local-dir:...": a job must not choose a source.
        architecture, dot, tag = name.partition(".")
        if architecture not in architectures():
            fix = suggest(architecture, architectures()) or "See timm.list_models()."
            raise ValueError(f"timm has no model {architecture!r}. {fix}")
        if dot and not tag.replace("_", "").replace("-", "").isalnum():
            raise ValueError(f"{tag!r} is not a weights tag. Write {architecture} for the default.")
        return name


class Strategy(Typed):
    name: Literal["fedavg"] = "fedavg"
    """How updates are combined. fedavg: their mean, weighted by each silo's training images."""


class Training(Typed):
    local_epochs: int = Field(default=1, ge=1, le=1000)
    """Passes over its own images that each silo makes in a round."""

    batch_size: int = Field(default=32, ge=2, le=4096)
    """Images in one optimiser step."""

    learning_rate: float = Field(default=0.001, gt=0, le=10)
    """Adam's learning rate."""

    seed: int = Field(default=0, ge=0, le=2**31 - 1)
    """Fixes splits, the order of images and random starting weights. Keys never come from it."""


class Evaluation(Typed):
    validation_share: float = Field(default=0.1, ge=0, le=0.4)
    """The share of patients held out to score each round and keep the best."""

    test_share: float = Field(default=0.2, ge=0, le=0.5)
    """The share of patients held out for the final scores."""

    magnifications: list[Annotated[int, Field(ge=1, le=10_000)]] = Field(
        default=[40, 100, 200, 400], max_length=8
    )
    """Magnifications that also get test scores of their own, where the data names them."""

    fewest_patients: int = Field(default=3, ge=1, le=1000)
    """Pooled scores of a class or magnification with fewer patients are withheld from the
    coordinator."""

    @field_validator("magnifications")
    @classmethod
    def _ordered(cls, magnifications: list[int]) -> list[int]:
        return sorted(set(magnifications))


class SecureSum(Typed):
    threshold: int | None = Field(default=None, ge=1, le=MAX_SILOS)
    """How many of the N silos must take part in each sum: a majority, and at least 3.
    By default floor(2N/3) + 1. A lower one survives more drop-outs and fewer colluders."""

    allow_few_silos: bool = False
    """Allow a job of one or two silos, whose sums hide little or nothing."""

    update_bound: float = Field(default=16, ge=2**-10, le=2**20)
    """The most that a weight may change in one round. A silo that exceeds it sits the round out.
    The error of the average grows in proportion."""

    step_timeout_seconds: int = Field(default=3600, ge=1, le=7 * 86400)
    """How long a round waits for slow silos. After that it goes on if enough have finished."""


class Terms(Typed):
    purpose: str = Field(default="", max_length=2000)
    """What the model is for, in words that a hospital can approve."""

    dataset: Name
    """The name under which each silo offers its data."""

    classes: list[ClassName] = Field(min_length=2, max_length=MAX_CLASSES)
    """The class names, in the order of the model's outputs."""

    model: Model
    """The network to train."""

    strategy: Strategy = Strategy()
    """How the silos' updates become one model."""

    rounds: int = Field(default=20, ge=1, le=10_000)
    """How many times the silos train and average."""

    training: Training = Training()
    """What each silo does in a round."""

    evaluation: Evaluation = Evaluation()
    """What is held out for scoring. A split that the data itself names takes precedence."""

    secure_sum: SecureSum = SecureSum()
    """The encrypted sum's threshold and limits."""

    release: Literal["final", "everyRound"] = "final"
    """Whether the coordinator gets only the final model, or the model after every round."""

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: list[str]) -> list[str]:
        # Labels match classes whatever their letter case and outer spaces.
        keys = [name.strip().casefold() for name in classes]
        for name, key in zip(classes, keys, strict=True):
            if not key or not name.isprintable():
                raise ValueError(f"{name!r} is not a usable class name. Use visible characters.")
            if keys.count(key) > 1:
                raise ValueError(f"{name!r} is there twice. Name each class once.")
        return classes
