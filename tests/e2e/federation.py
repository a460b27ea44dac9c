"""A coordinator with two managed silos, and two hospitals, set up by the docs' own commands."""

import json

from e2e.cohorts import MODEL, OWN_COLUMNS, OWN_LABELS, deal_cohorts, pretrained_weights
from e2e.kube import Namespace, administrator, node_address, until
from e2e.volumes import fill_claim
from fedsilo.spec.status import JobStatus, SiloStatus

MANAGED = ("east", "west")
REMOTE = ("north", "south")
SILOS = sorted(MANAGED + REMOTE)

COORDINATOR_PAGE, HOSPITAL_PAGE = "docs/coordinator.md", "docs/hospital.md"

_CLAIM = "archive"
WEIGHTS = {"existingClaim": _CLAIM, "download": False}

_NODE_PORT = 30443
# Everything shares one small node.
_SMALL = {"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"cpu": "1"}}
_HOSPITAL_VALUES = {"weights": WEIGHTS, "resources": _SMALL, "metrics": {"enabled": True}}
_MANIFEST = "breast/slides.csv"


class Hospital(Namespace):
    def follow(self, having, blanks=None):
        return self.admin.follow(HOSPITAL_PAGE, having, blanks)

    def install_by_command(self, command):
        """The one that `fedctl silo invite` printed."""
        self.follow("set-context", {"NAMESPACE": self.name})
        (self.admin.folder / "more.json").write_text(json.dumps(_HOSPITAL_VALUES))
        blanks = {" NAMESPACE": f" {self.name}", "=CLAIM": f"={_CLAIM}", "=PATH": f"={_MANIFEST}"}
        self.admin.paste(f"{command} -f more.json", blanks)
        self.follow("helm get values")

    def install_by_values(self, command, image, dataset):
        self.follow("set-context", {"NAMESPACE": self.name})
        (self.admin.folder / "invitation.txt").write_text(f"{command.rpartition('=')[2]}\n")
        datasets = {"breakhis": {"claimName": _CLAIM, "path": _MANIFEST} | dataset}
        values = _HOSPITAL_VALUES | {"image": image, "datasets": datasets}
        self.admin.save(HOSPITAL_PAGE, "silo.yaml", values)
        self.follow("helm install")

    def upgrade(self, **values):
        self.admin.edit("silo.yaml", values)
        self.follow("helm upgrade")
        self.await_rollout()

    def agent(self, *words):
        return self.kubectl("exec", "deploy/silo-agent", "--", "fedctl", "agent", *words)

    def offered(self, job):
        jobs = json.loads(self.agent("jobs", "-o", "json"))
        return next((found for found in jobs if found["name"] == job), None)


def in_namespace(namespace):
    """The blanks that move the coordinator's page to another namespace."""
    return {f"{option} fedsilo": f"{option} {namespace.name}" for option in ("-n", "--namespace")}


class Federation:
    def __init__(self, image, folder):
        self.image, self.folder = image, folder
        repository, _, tag = image.rpartition(":")
        self.image_values = {"repository": repository, "tag": tag}
        # The names are fixed, since the CRDs outlive a run and belong to one release.
        self.coordinator = Namespace("fedsilo-e2e", administrator(folder / "coordinator"))
        self.north, self.south, self.stranger = (
            Hospital(f"fedsilo-e2e-{name}", administrator(folder / name))
            for name in (*REMOTE, "stranger")
        )
        self.namespaces = [self.coordinator, self.north, self.south, self.stranger]
        self.cohorts = deal_cohorts(SILOS, "north", folder)
        self.commands = {}

    def fill_volumes(self):
        for namespace in self.namespaces:
            self._volume(namespace).mkdir()
            (self._volume(namespace) / f"{MODEL}.safetensors").symlink_to(pretrained_weights())
        for name in MANAGED:
            self.cohorts[name].lay_out(self._volume(self.coordinator) / name)
        self.cohorts["north"].lay_out(self._volume(self.north) / "breast", OWN_COLUMNS, OWN_LABELS)
        self.cohorts["south"].lay_out(self._volume(self.south) / "breast")
        for namespace in self.namespaces:
            fill_claim(namespace, _CLAIM, self._volume(namespace), self.image)

    def _volume(self, namespace):
        return self.folder / namespace.name

    def follow(self, having, blanks=None):
        return self.coordinator.admin.follow(COORDINATOR_PAGE, having, blanks)

    def release_operator(self, verb, **more):
        hub = {
            "publicAddress": f"{node_address()}:{_NODE_PORT}",
            "service": {"type": "NodePort", "nodePort": _NODE_PORT},
        }
        values = {"image": self.image_values, "hub": hub, "weights": WEIGHTS}
        self.coordinator.admin.save(COORDINATOR_PAGE, "coordinator.yaml", values | more)
        self.follow("-f coordinator.yaml", {"install": verb} | in_namespace(self.coordinator))

    def add_managed(self, name):
        datasets = {"breakhis": {"claimName": _CLAIM, "path": f"{name}/slides.csv"}}
        self._apply("archive.yaml", name, {"managed": {"datasets": datasets, "resources": _SMALL}})

    def invite(self, name):
        self.commands[name] = self.follow("silo invite", {"north": name}).splitlines()[0]
        return self.commands[name]

    def add_job(self, name, **spec):
        self._apply("job.yaml", name, spec)

    def _apply(self, file, name, spec):
        changes = {"metadata": {"name": name}, "spec": spec}
        self.coordinator.admin.save(COORDINATOR_PAGE, file, changes)
        self.follow(f"kubectl apply -f {file}")

    def job(self, name):
        return JobStatus.model_validate(
            self.coordinator.get("federatedjob", name).get("status", {})
        )

    def await_job(self, name, what, holds):
        def probe():
            status = self.job(name)
            assert holds(status) or not status.phase.is_final, f"{name} ended before {what}"
            return holds(status) and status

        return until(what, probe)

    def silos(self):
        return {
            silo["metadata"]["name"]: SiloStatus.model_validate(silo.get("status", {}))
            for silo in self.coordinator.get("silos")["items"]
        }

    def fingerprints(self):
        return {name: silo.fingerprint for name, silo in self.silos().items()}

    def await_connected(self):
        until(
            "every silo to be connected",
            lambda: sorted(n for n, s in self.silos().items() if s.phase == "Connected") == SILOS,
        )

    def made_for(self, job):
        """All that is in the coordinator's namespace on this job's account."""
        kinds = "deployments,replicasets,pods,services,secrets,configmaps,persistentvolumeclaims"
        found = self.coordinator.get(kinds)["items"]
        return {o["kind"] for o in found if f"-{job}-" in o["metadata"]["name"]}
