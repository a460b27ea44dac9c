"""The kinds of object that fedsilo uses, and the names and labels by which they are found."""

import base64
from dataclasses import dataclass
from typing import Any

from fedsilo.spec.service import ServiceStatus
from fedsilo.spec.status import JobStatus, SiloStatus

Object = dict[str, Any]

GROUP = "fedsilo.dev"
VERSION = "v1alpha1"

PART_OF_LABEL = "app.kubernetes.io/part-of"
COMPONENT_LABEL = "app.kubernetes.io/component"
JOB_LABEL = f"{GROUP}/job"
SILO_LABEL = f"{GROUP}/silo"
SERVICE_LABEL = f"{GROUP}/service"
OWNER_LABEL = f"{GROUP}/owner-uid"
# On a job: which stored model, as JOB/VERSION, its startFrom means.
START_ANNOTATION = f"{GROUP}/start-model"

INVITATION_KEY = "invitation"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str

    def path(self, namespace: str, *rest: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        return "/".join(["", root, self.api_version, "namespaces", namespace, self.plural, *rest])

    def new(self, metadata: Object, **fields: Any) -> Object:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


JOB = Kind(f"{GROUP}/{VERSION}", "FederatedJob", "federatedjobs")
SILO = Kind(f"{GROUP}/{VERSION}", "Silo", "silos")
MODEL_SERVICE = Kind(f"{GROUP}/{VERSION}", "ModelService", "modelservices")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
EVENT = Kind("v1", "Event", "events")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")


def name_of(resource: Object) -> str:
    name: str = resource["metadata"]["name"]
    return name


def child_name(owner: Object) -> str:
    """The name of all that the operator makes for a job or a silo. With part of the uid in it, a
    namesake never inherits a volume or a key."""
    role = "aggregator" if owner["kind"] == JOB.name else "silo"
    return f"{role}-{name_of(owner)[:26].rstrip('-')}-{owner['metadata']['uid'][:8]}"


def portal_name(service: Object) -> str:
    """Of a ModelService's Service and claim, which other resources name."""
    return f"{name_of(service)}-portal"


def owned_by(owner: Object) -> str:
    """A label selector."""
    return f"{OWNER_LABEL}={owner['metadata']['uid']}"


def job_status(job: Object) -> JobStatus:
    return JobStatus.model_validate(job.get("status", {}))


def silo_status(silo: Object) -> SiloStatus:
    return SiloStatus.model_validate(silo.get("status", {}))


def service_status(service: Object) -> ServiceStatus:
    return ServiceStatus.model_validate(service.get("status", {}))


def is_revoked(silo: Object) -> bool:
    return bool(silo.get("spec", {}).get("revoked") or silo["metadata"].get("deletionTimestamp"))


def secret_files(secret: Object) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}
