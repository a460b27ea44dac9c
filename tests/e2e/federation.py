"""A coordinator with two managed silos, and two hospitals, set up as the docs say."""

import json
import shlex

from e2e.cohorts import CLASSES, MODEL, OWN_COLUMNS, OWN_LABELS, deal_cohorts, pretrained_weights
from e2e.kube import Namespace, run, until
from e2e.volumes import fill_claim
from fedsilo.spec.status import JobStatus, SiloStatus

MANAGED = ("east", "west")
REMOTE = ("north", "south")
SILOS = sorted(MANAGED + REMOTE)

_API = "fedsilo.dev/v1alpha1"
_STUDY = {"study": "breast"}
_CLAIM = "archive"
_WEIGHTS = {"existingClaim": _CLAIM, "download": False}
# Everything shares one small node.
_SMALL = {"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"cpu": "1"}}


class Hospital(Namespace):
    def install(self, command, **values):
        """Runs the command that `fedctl silo invite` printed, with its blanks filled in."""
        blanks = {"NAMESPACE": self.name, "CLAIM": _CLAIM, "PATH": "breast/slides.csv"}
        words = []
        for word in shlex.split(command):
            key, equals, value = word.rpartition("=")
            words.append(key + equals + blanks.get(value, value))
        usual = {"weights": _WEIGHTS, "resources": _SMALL, "metrics": {"enabled": True}}
        run(*words, "--values", "-", stdin=json.dumps(usual | values).encode())

    def upgrade(self, **values):
        self.helm("upgrade", "silo-agent", "charts/silo-agent", "--reuse-values", values=values)
        self.await_rollout()

    def agent(self, *words):
        return self.kubectl("exec", "deploy/silo-agent", "--", "fedctl", "agent", *words)

    def offered(self, job):
        jobs = json.loads(self.agent("jobs", "-o", "json"))
        return next((found for found in jobs if found["name"] == job), None)


class Federation:
    def __init__(self, image, folder):
        self.image, self.folder = image, folder
        # The names are fixed, since the CRDs outlive a run and belong to one release.
        self.coordinator = Namespace("fedsilo-e2e")
        self.north, self.south, self.stranger = (
            Hospital(f"fedsilo-e2e-{name}") for name in (*REMOTE, "stranger")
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

    def release_operator(self, verb, **more):
        repository, _, tag = self.image.rpartition(":")
        values = {"image": {"repository": repository, "tag": tag}, "weights": _WEIGHTS}
        self.coordinator.helm(verb, "fedsilo", "charts/fedsilo-operator", values=values | more)

    def add_managed(self, name):
        datasets = {"breakhis": {"claimName": _CLAIM, "path": f"{name}/slides.csv"}}
        self._apply("Silo", name, {"managed": {"datasets": datasets, "resources": _SMALL}})

    def invite(self, name):
        options = ("--label", "study=breast", "--dataset", "breakhis", "-o", "json")
        answer = self.coordinator.fedctl("silo", "invite", name, *options)
        self.commands[name] = json.loads(answer)["command"]
        return self.commands[name]

    def add_job(self, name, **spec):
        usual = {
            "dataset": "breakhis",
            "classes": CLASSES,
            "silos": {"selector": {"matchLabels": _STUDY}},
        }
        self._apply("FederatedJob", name, usual | spec)

    def _apply(self, kind, name, spec):
        metadata = {"name": name, "labels": _STUDY}
        self.coordinator.apply(
            {"apiVersion": _API, "kind": kind, "metadata": metadata, "spec": spec}
        )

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
