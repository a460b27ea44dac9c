"""The operator's settings file, which the chart writes."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from fedsilo.cluster.stored_model import STORE_PORT
from fedsilo.spec.base import Name, Typed
from fedsilo.spec.settings import Address
from fedsilo.spec.silo import DAY


class Hub(Typed):
    address: Address
    """Inside the cluster, for managed silos."""

    public_address: Address
    """For invitations."""

    other_hosts: list[str] = Field(default=[])


class Pods(Typed):
    """What every aggregator and managed silo gets."""

    image: str
    image_pull_policy: str = "IfNotPresent"
    image_pull_secrets: list[str] = Field(default=[])
    service_account_name: str
    run_as_user: int | None = None
    storage_class_name: str | None = None
    env: list[dict[str, Any]] = Field(default=[])
    weights_claim: str | None = None
    weights_download: bool = True


class Bucket(Typed):
    bucket: str
    prefix: str = ""
    endpoint: str | None = None
    region: str | None = None


class Store(Typed):
    folder: Path | None = None
    s3: Bucket | None = None
    port: int = STORE_PORT

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.folder is None) == (self.s3 is None):
            raise ValueError("give either folder or s3")
        return self


class Services(Typed):
    operator_address: Address
    """Where the pods of ModelServices reach the operator."""

    listen: Address


class OperatorSettings(Typed):
    namespace: Name
    hub: Hub
    pods: Pods
    store: Store
    services: Services
    certificate_seconds: int = Field(default=90 * DAY, ge=2)
    aggregator_address: str = "{service}.{namespace}.svc:{port}"
    resync_seconds: float = Field(default=300, gt=0)
    """How often everything is looked at, whether or not a watch reported it."""

    metrics_port: int | None = None
    health_port: int | None = None
