"""What a job promises by way of differential privacy, and what a hospital may demand."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from fedsilo.spec.base import Typed
from fedsilo.spec.recipe import DEPENDS

if TYPE_CHECKING:
    from fedsilo.spec.terms import Terms

# The built-in strategies that see training images only through the learner's gradients.
PRIVATE_STRATEGIES = ("fedsgd", "fedavg", "fedprox", "fedadam", "scaffold")
# The accountant's memory grows with the root of this.
_MOST_STEPS = 100_000

Unit = Literal["patient", "image"]
Delta = Annotated[float, Field(ge=1e-9, le=0.01)]


class Privacy(Typed):
    epsilon: float = Field(ge=0.1, le=100)
    """What the whole job may spend at each silo."""

    delta: Delta = 1e-5
    """The chance that the bound fails. Keep it well below one over the number of patients."""

    unit: Unit = "patient"
    """What the noise hides: all of a patient's images, or only any one image."""

    clip_norm: float = Field(default=0.5, ge=0.001, le=1000)
    """The greatest length of one unit's gradient. For fedsgd with train: head, it is in lengths
    of a typical image's centred features."""

    steps: int = Field(default=1, ge=1, le=1000, json_schema_extra=DEPENDS)
    """Noisy gradients in a round. Each draws a unit with the chance training.localEpochs over
    this. By default 1 for fedsgd, and otherwise 10 for each local epoch."""


class PrivacyCap(Typed):
    max_epsilon: float = Field(gt=0)
    """The most that all private jobs together may spend on one data set."""

    delta: Delta = 1e-5
    """The delta at which that total is worked out."""

    unit: Unit = "patient"
    """With patient, a job that hides only single images is refused."""

    max_held_out: float = Field(default=0.3, ge=0, le=1)
    """The greatest share of patients that a job may hold out. Their scores get no noise."""


def centres_features(terms: Terms) -> bool:
    """Whether the first round goes to the features' mean and spread."""
    return terms.strategy.name == "fedsgd" and terms.model.train == "head"


def with_private_defaults(terms: Terms, defaults: dict[str, Any]) -> dict[str, Any]:
    """docs/privacy.md says how they were chosen."""
    if terms.privacy is None:
        return defaults
    if defaults["strategy"]["name"] != "fedsgd":
        steps = min(1000, max(1, round(10 * terms.training.local_epochs)))
        return defaults | {"privacy": {"steps": steps}}
    # The noise of a step is the same for any number of patients, so steps are few and large.
    is_frozen = terms.model.train == "head"
    training = {"local_epochs": 1, "learning_rate": 0.02} if is_frozen else {"local_epochs": 0.2}
    return defaults | {
        "rounds": 50,
        "training": defaults["training"] | training,
        "evaluation": defaults["evaluation"] | {"every_rounds": 10},
    }


def privacy_conflicts(terms: Terms) -> Iterator[str]:
    privacy, strategy = terms.privacy, terms.strategy
    if privacy is None:
        return
    if not terms.rounds:
        yield "privacy covers training, and rounds: 0 trains nothing. Leave privacy out."
        return
    if strategy.name not in PRIVATE_STRATEGIES and "." not in strategy.name:
        yield (
            f"{strategy.name} uses the images without noise, so it cannot have privacy. "
            f"Use one of {', '.join(PRIVATE_STRATEGIES)}."
        )
    if strategy.closed_form_start:
        yield "closedFormStart sums features without noise, so it cannot have privacy."
    if terms.model.batch_norm != "frozen":
        yield "BatchNorm's statistics get no noise. With privacy, set model.batchNorm to frozen."
    if terms.training.oversampling:
        yield "With privacy every patient has the same chance. Leave training.oversampling out."
    if terms.training.local_epochs > privacy.steps:
        yield "A noisy gradient draws a patient only once. Keep localEpochs within privacy.steps."
    if terms.rounds * privacy.steps > _MOST_STEPS:
        yield f"Keep rounds times privacy.steps within {_MOST_STEPS:,}."
    if centres_features(terms) and terms.rounds == 1:
        yield "With privacy the first round only centres the features. Give it 2 rounds or more."
