"""The Deployment, volume and settings file of an aggregator or a managed silo's agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from kubernetes.utils.quantity import parse_quantity

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api
from fedsilo.cluster.kinds import CLAIM, CONFIG_MAP, DEPLOYMENT, Object
from fedsilo.spec.base import Typed
from fedsilo.spec.placement import Placement, Resources
from fedsilo.spec.settings import WeightsSource
from fedsilo_operator.children import child_metadata, ensure, mend, short_digest
from fedsilo_operator.settings import Pods

GRPC_PORT = 8443
METRICS_PORT = 9090

SETTINGS_FILE = Path("/etc/fedsilo/settings/settings.yaml")
SECRET_FOLDER = Path("/etc/fedsilo/secret")
# Inside the volume, whose root belongs to someone else and may hold lost+found.
STATE_FOLDER = Path("/var/lib/fedsilo/state")
_WEIGHTS_FOLDER = Path("/weights")


def weights_source(pods: Pods) -> WeightsSource:
    folder = _WEIGHTS_FOLDER if pods.weights_claim else None
    return WeightsSource(folder=folder, download=pods.weights_download)


def threads_for(resources: Resources) -> int | None:
    """A program would otherwise count the node's cores, and be throttled."""
    cpus = resources.limits.get("cpu")
    return max(1, int(parse_quantity(cpus))) if cpus else None


@dataclass(frozen=True)
class Workload:
    owner: Object
    program: str
    placement: Placement
    pods: Pods
    data: Mapping[Path, str] = field(default_factory=dict)
    """The claim to mount read-only at each path."""

    env: Mapping[str, str] = field(default_factory=dict)
    ports: Mapping[str, int] = field(default_factory=dict)

    def ensure_claim(self, api: Api, found: Object | None) -> Object:
        storage = self.placement.storage
        storage_class = storage.storage_class_name or self.pods.storage_class_name
        spec = {
            "accessModes": ["ReadWriteOnce"],
            # A claim's class cannot change.
            "storageClassName": found["spec"].get("storageClassName") if found else storage_class,
            "resources": {"requests": {"storage": storage.size}},
        }
        return mend(api, CLAIM, found, CLAIM.new(self.claim_metadata, spec=spec))

    def ensure_running(
        self, api: Api, settings: Typed, *, replicas: int = 1, restart_on: str = ""
    ) -> Object:
        """Returns the Deployment. Its pod is replaced when the settings or `restart_on` change."""
        metadata = self.metadata
        content = yaml.safe_dump(settings.model_dump(mode="json", exclude_none=True))
        ensure(api, CONFIG_MAP, CONFIG_MAP.new(metadata, data={SETTINGS_FILE.name: content}))
        annotations = {f"{kinds.GROUP}/settings": short_digest([content, restart_on])}
        spec = {
            "replicas": replicas,
            "strategy": self.strategy,
            "revisionHistoryLimit": 0,
            "selector": {"matchLabels": self.selector},
            "template": {
                "metadata": {"labels": metadata["labels"], "annotations": annotations},
                "spec": self._pod(metadata["name"]),
            },
        }
        return ensure(api, DEPLOYMENT, DEPLOYMENT.new(metadata, spec=spec))

    @property
    def metadata(self) -> Object:
        return child_metadata(self.owner)

    @property
    def claim_metadata(self) -> Object:
        return self.metadata

    @property
    def state_volume(self) -> Object:
        return {"persistentVolumeClaim": {"claimName": self.claim_metadata["name"]}}

    @property
    def strategy(self) -> Object:
        # Two pods must never share one state volume.
        return {"type": "Recreate"}

    @property
    def selector(self) -> dict[str, str]:
        return {kinds.OWNER_LABEL: self.owner["metadata"]["uid"]}

    def _pod(self, name: str) -> Object:
        own: dict[str, tuple[Path, Object]] = {
            "settings": (SETTINGS_FILE.parent, {"configMap": {"name": name}}),
            "secret": (SECRET_FOLDER, {"secret": {"secretName": name, "defaultMode": 0o440}}),
            "state": (STATE_FOLDER.parent, self.state_volume),
            "tmp": (Path("/tmp"), {"emptyDir": {}}),
            # The default 64 MB is too little for the workers that load images.
            "shm": (Path("/dev/shm"), {"emptyDir": {"medium": "Memory"}}),
        }
        volumes = [{"name": volume, **source} for volume, (_, source) in own.items()]
        mounts: list[Object] = [
            {"name": volume, "mountPath": str(path)} for volume, (path, _) in own.items()
        ]
        shared = dict(self.data)
        if self.pods.weights_claim:
            shared[_WEIGHTS_FOLDER] = self.pods.weights_claim
        # A pod that names one claim in two volumes never starts.
        for number, claim in enumerate(sorted(set(shared.values()))):
            source = {"claimName": claim, "readOnly": True}
            volumes.append({"name": f"data-{number}", "persistentVolumeClaim": source})
            mounts += [
                {"name": f"data-{number}", "mountPath": str(path), "readOnly": True}
                for path in sorted(shared)
                if shared[path] == claim
            ]
        placement = self.placement.model_dump(mode="json", exclude_none=True)
        return {
            "serviceAccountName": self.pods.service_account_name,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": secret} for secret in self.pods.image_pull_secrets],
            "nodeSelector": placement["nodeSelector"],
            "tolerations": placement["tolerations"],
            "runtimeClassName": self.placement.runtime_class_name,
            "securityContext": self._security(),
            "containers": [self._container(placement["resources"], mounts)],
            "volumes": volumes,
        }

    def _security(self) -> Object:
        user = self.pods.run_as_user
        ids = dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), user) if user else {}
        return ids | {
            "runAsNonRoot": True,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        }

    def _container(self, resources: Object, mounts: list[Object]) -> Object:
        ports = {**self.ports, "metrics": METRICS_PORT}
        listening = {"tcpSocket": {"port": "metrics"}}
        return {
            "name": self.program,
            "image": self.pods.image,
            "imagePullPolicy": self.pods.image_pull_policy,
            "command": [f"fedsilo-{self.program}", str(SETTINGS_FILE)],
            "env": [{"name": name, "value": value} for name, value in self.env.items()]
            + self.pods.env,
            "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
            "resources": resources,
            # An aggregator may download the weights that it relays before it listens.
            "startupProbe": listening | {"periodSeconds": 1, "failureThreshold": 1800},
            "livenessProbe": listening | {"periodSeconds": 30, "timeoutSeconds": 10},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": mounts,
        }
