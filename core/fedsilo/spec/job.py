"""The FederatedJob resource: the terms, plus where and when the coordinator runs them."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from fedsilo.spec.base import Name, SpecError, Typed, parse
from fedsilo.spec.documents import read_documents
from fedsilo.spec.placement import LabelSelector, Placement
from fedsilo.spec.silo import MountedDataset
from fedsilo.spec.terms import Terms


class Silos(Typed):
    selector: LabelSelector = LabelSelector()
    """Which Silo resources take part. By default, all in the job's namespace."""


class Arrangements(Typed):
    """The part of a job that hospitals never see."""

    silos: Silos = Silos()
    """Who takes part. The members are fixed when the job starts. `fedctl simulate` takes its
    silos from the command line instead."""

    aggregator: Placement = Placement()
    """Where the job's aggregator runs."""

    coordinator_data: MountedDataset | None = None
    """Where the images of coordinatorSet are. The aggregator mounts the volume. `fedctl simulate`
    takes them from --labelled or --coordinator-data instead."""

    suspend: bool = False
    """Stop the aggregator and keep its progress. The job goes on when this is false again."""

    ttl_seconds_after_finished: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """Delete the job this long after it ends. Its model stays in the store."""


class FederatedJobSpec(Arrangements, Terms):
    """What to train, with whom, and where."""

    def terms(self) -> Terms:
        return Terms(**{name: getattr(self, name) for name in Terms.model_fields})


class Metadata(Typed):
    # What `kubectl get -o yaml` adds is harmless here.
    model_config = ConfigDict(extra="ignore")

    name: Name


class FederatedJob(Typed):
    api_version: Literal["fedsilo.dev/v1alpha1"]
    kind: Literal["FederatedJob"]
    metadata: Metadata
    spec: FederatedJobSpec
    status: object = None


def read_job(path: Path) -> FederatedJob:
    """Read the one FederatedJob in a file, which may hold other resources too."""
    documents = read_documents(path)
    if len(documents) > 1:
        documents = [
            d for d in documents if isinstance(d, dict) and d.get("kind") == "FederatedJob"
        ]
    if len(documents) != 1:
        raise SpecError(f"{path} must hold one FederatedJob, and holds {len(documents)}.")
    return parse(FederatedJob, documents[0], str(path))
