"""Learning from unlabelled images, and from the coordinator's own labelled set."""

from typing import Literal

from pydantic import Field

from fedsilo.spec.base import Typed

SEMI_SUPERVISED = ("semi-supervised", "self-training", "fedirm", "imfed-semi")


class SemiSupervised(Typed):
    method: Literal["self-training", "paper"] = "self-training"
    """With self-training, the job is shown and approved under that strategy's name. paper is
    ReMixMatch with a stable selector and a balancing head, which the fields below are for."""

    remix_match: bool = True
    """Use ReMixMatch's pseudo-labels and MixUp. Without it, labelled images are not mixed."""

    rotation: bool = True
    """Also learn to tell by how much an unlabelled image was turned."""

    balancing_head: bool = True
    """Make the predictions with a second head, whose loss masks the common classes."""

    labelled_mask: bool = True
    """The balancing head drops labelled images of common classes at random."""

    unlabelled_mask: bool = True
    """The same for unlabelled images, more so as the rounds go on."""

    confidence: float = Field(default=0.95, ge=0, le=1)
    """The balancing head learns from an unlabelled image only if it is this sure of its class."""

    stable_share: float = Field(default=0.7, gt=0, le=1)
    """The share of a batch that the stable selector keeps for pseudo-labels. 1 turns it off."""

    perturbation: float = Field(default=6, gt=0, le=1000)
    """The length of the selector's adversarial step, in the model's normalised input."""

    alignment: Literal["prior", "inverse", "none"] = "inverse"
    """What pseudo-labels' mix of classes is pulled towards: that of the labelled images, its
    inverse, or nothing."""

    strong_views: int = Field(default=2, ge=1, le=8)
    """RandAugment views of each unlabelled image in a step."""


class SelfTraining(Typed):
    stages: int = Field(default=4, ge=2, le=1000)
    """The rounds fall into this many. Each starts by guessing the unlabelled images anew, except
    the first if there was no warm-up."""

    temperature: float = Field(default=1, ge=0.1, le=100)
    """Softens the pseudo-labels."""


class CoordinatorSet(Typed):
    shareable: bool = False
    """The coordinator may give these images, with their labels, to every silo. Only for a
    strategy that uses unlabelled images."""

    warm_up_epochs: int = Field(default=30, ge=0, le=10_000, json_schema_extra={"default": None})
    """The aggregator trains the starting model on them for this long. By default 30, and 0 for
    self-training."""
