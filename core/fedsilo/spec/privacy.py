"""What a job promises by way of differential privacy."""

from typing import Literal

from pydantic import Field

from fedsilo.spec.base import Typed


class Privacy(Typed):
    epsilon: float = Field(gt=0, le=100)
    """What the whole job may spend at each silo."""

    delta: float = Field(default=1e-5, gt=0, le=0.01)
    """The chance that the bound fails. Keep it well below one over the number of patients."""

    unit: Literal["patient", "image"] = "patient"
    """What the noise hides: all of a patient's images, or only any one image."""
