"""The Silo resource: one hospital, or one of the coordinator's own data sets."""

from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import Field, field_validator

from fedsilo.data.source import DataSource
from fedsilo.spec.base import Name, Typed, parse
from fedsilo.spec.placement import Placement

DAY = 86400

Word = Annotated[str, Field(max_length=100)]


class MountedDataset(Typed):
    claim_name: str = Field(min_length=1, max_length=253)
    """The PersistentVolumeClaim that holds the images. It is mounted read-only."""

    path: str = Field(default=".", max_length=1000)
    """A folder of images or a manifest, relative to the volume's root."""

    columns: dict[str, Word] = Field(default={}, max_length=5)
    """The manifest's own header for any of path, label, patient, magnification and split."""

    labels: dict[str, Word] = Field(default={})
    """The job's class for each of the data's label words. An empty class makes those images
    unlabelled."""

    @field_validator("path")
    @classmethod
    def _inside_the_volume(cls, path: str) -> str:
        if ".." in PurePosixPath(path).parts:
            raise ValueError("give a path inside the volume, without '..'")
        return path.lstrip("/")

    def source(self, mounted_at: Path) -> DataSource:
        fields = {"path": mounted_at / self.path, "columns": self.columns, "labels": self.labels}
        return parse(DataSource, fields, "The data set")


class Managed(Placement):
    datasets: dict[Name, MountedDataset] = Field(min_length=1, max_length=32)
    """The data that the silo offers, by the name that jobs use."""


class InvitationWanted(Typed):
    id: str = Field(min_length=1, max_length=63)
    """A new value makes the operator issue a new invitation, which voids the last one."""

    valid_seconds: int = Field(default=7 * DAY, ge=1, le=90 * DAY)
    """How long the hospital has to use it."""


class SiloSpec(Typed):
    """Empty for a hospital that has not been invited yet."""

    managed: Managed | None = None
    """Have the operator run this silo's agent. Such a silo approves every job, and counts as
    the coordinator's own."""

    invitation: InvitationWanted | None = None
    """Set by `fedctl silo invite`."""

    revoked: bool = False
    """Refuse every certificate and invitation that the silo has. Set by `fedctl silo revoke`."""
