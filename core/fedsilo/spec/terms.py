"""The part of a job that hospitals see and approve."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from fedsilo.spec.base import Name, Typed
from fedsilo.spec.conflicts import conflicts
from fedsilo.spec.defaults import defaults_for
from fedsilo.spec.privacy import Privacy, privacy_conflicts, with_private_defaults
from fedsilo.spec.recipe import DEPENDS, Model, Strategy, Training
from fedsilo.spec.semi_supervised import SEMI_SUPERVISED, CoordinatorSet

MAX_SILOS = 128
MAX_CLASSES = 100

ClassName = Annotated[str, Field(min_length=1, max_length=100)]


class TargetSensitivity(Typed):
    class_name: ClassName
    """The class that must not be missed."""

    at_least: float = Field(gt=0, le=1)
    """The share of its validation images that the threshold must find."""


class Evaluation(Typed):
    validation_share: float = Field(default=0.1, ge=0, le=0.4)
    """The share of patients held out to score each round and keep the best."""

    test_share: float = Field(default=0.2, ge=0, le=0.5)
    """The share of patients held out for the final scores."""

    test_on_all: bool = False
    """With rounds: 0, score every labelled patient. For hospitals that the model never saw."""

    every_rounds: int = Field(default=1, ge=1, le=10_000, json_schema_extra=DEPENDS)
    """Validate after every so many rounds, and after the last. The default depends on the
    strategy."""

    patience: int | None = Field(default=None, ge=1, le=10_000)
    """Stop once this many rounds have passed since the best one on validation."""

    calibrate: bool = True
    """Scale the final model's last layer so that its probabilities fit the validation patients."""

    target_sensitivity: TargetSensitivity | None = None
    """Choose, on validation patients, the threshold at which the model answers one class."""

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
    """Allow a job of one or two silos, whose sums hide little or nothing. Likewise for a
    strategy that sums labelled or unlabelled images apart, when only one or two silos have them."""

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

    rounds: int = Field(default=20, ge=0, le=10_000, json_schema_extra=DEPENDS)
    """How many times the silos train and sum. 0 only scores the model that model.startFrom names.
    The default depends on the strategy."""

    training: Training = Training()
    """What each silo does in a round."""

    evaluation: Evaluation = Evaluation()
    """What is held out for scoring. A split that the data itself names takes precedence."""

    coordinator_set: CoordinatorSet | None = None
    """Use the coordinator's own labelled images, which are at coordinatorData."""

    privacy: Privacy | None = None
    """Train with differential privacy."""

    secure_sum: SecureSum = SecureSum()
    """The encrypted sum's threshold and limits."""

    release: Literal["final", "everyRound"] = "final"
    """Whether the coordinator gets only the final model, or the model after every round."""

    @property
    def uses_unlabelled(self) -> bool:
        return self.strategy.name in SEMI_SUPERVISED

    @property
    def is_closed_form(self) -> bool:
        return self.strategy.name == "closed-form"

    @property
    def sums_gradients(self) -> bool:
        return self.strategy.name in ("fedsgd", "self-training")

    @property
    def scores_start(self) -> bool:
        """The test step scores the model that the job started from too."""
        return bool(self.model.start_from and self.rounds)

    @property
    def warms_up(self) -> bool:
        return bool(self.coordinator_set and self.coordinator_set.warm_up_epochs)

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

    @model_validator(mode="after")
    def _settle(self) -> Self:
        """Fill in the defaults that depend on other fields, so that hospitals approve values."""
        strategy = self.strategy
        if strategy.name == "semi-supervised" and strategy.semi_supervised.method != "paper":
            self.__dict__["strategy"] = strategy.model_copy(update={"name": "self-training"})
        if self.uses_unlabelled and "train" not in self.model.model_fields_set:
            self.__dict__["model"] = self.model.model_copy(update={"train": "all"})
        for name, default in with_private_defaults(self, defaults_for(self)).items():
            given = getattr(self, name)
            if isinstance(given, Typed):
                unset = {k: v for k, v in default.items() if k not in given.model_fields_set}
                self.__dict__[name] = given.model_copy(update=unset)
            elif given is not None and name not in self.model_fields_set:
                self.__dict__[name] = default
        if found := [*conflicts(self), *privacy_conflicts(self)]:
            raise ValueError(" ".join(found))
        return self
