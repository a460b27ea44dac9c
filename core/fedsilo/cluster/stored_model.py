"""A model in the store, as the operator lists it and fedctl fetches it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from fedsilo.spec.base import Name, Typed

# On the operator's loopback only, so that Kubernetes decides who reaches it.
STORE_PORT = 9091
MODELS_PATH = "/v1/models"
# Written last: a model without it is not whole, and is not listed.
MANIFEST_FILE = "manifest.json"

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class StoredModel(Typed):
    format_version: Literal[1] = 1
    job: Name
    version: Name
    """When the job started, and the start of its uid."""

    stored: datetime
    architecture: str
    scores: dict[str, float]
    files: dict[FileName, str]
    """The SHA-256 of each."""

    @property
    def id(self) -> str:
        return f"{self.job}/{self.version}"
