"""Running kubectl, helm and fedctl as a person would, against the current kubeconfig."""

import json
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from docs.pages import ROOT
from docs.reader import Reader

FEDCTL = Path(sys.executable).with_name("fedctl")

# Far longer than any step needs, so that a busy machine is no failure.
PATIENCE_SECONDS = 420

_PROBLEM_LINES = 60


class CommandFailed(AssertionError):
    pass


def run(*command, stdin=b"", check=True):
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=stdin, capture_output=True, cwd=ROOT, timeout=PATIENCE_SECONDS
    )
    if check and done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace")
        raise CommandFailed(f"{shlex.join(w[:80] for w in words)}: exit {done.returncode}\n{said}")
    return done.stdout.decode(errors="replace")


def until(what, probe):
    """The probe's first true answer. A failed command is a no, as pods come and go."""
    deadline, last = time.monotonic() + PATIENCE_SECONDS, None
    while time.monotonic() < deadline:
        try:
            if last := probe():
                return last
        except (CommandFailed, OSError) as error:
            last = error
        time.sleep(1)
    raise AssertionError(f"Timed out waiting for {what}. The last answer was: {last}")


def offer_gpus(count):
    """Advertise GPUs on the first node, as a device plugin would. They are only a number."""
    node = run("kubectl", "get", "nodes", "-o", "name").split()[0]
    gpus = {"nvidia.com/gpu": str(count)}
    patch = json.dumps({"status": {"capacity": gpus, "allocatable": gpus}})
    run("kubectl", "patch", node, "--subresource=status", "--type=merge", "-p", patch)


def gpus_on_offer():
    nodes = json.loads(run("kubectl", "get", "nodes", "-o", "json"))["items"]
    return sum(int(node["status"]["capacity"].get("nvidia.com/gpu", 0)) for node in nodes)


def node_address():
    found = "jsonpath={.items[0].status.addresses[?(@.type=='InternalIP')].address}"
    return run("kubectl", "get", "nodes", "-o", found).split()[0]


def administrator(folder):
    """Has a checkout, and a kubeconfig of their own, as the docs change its namespace."""
    kubeconfig = folder / "kubeconfig"
    reader = Reader(folder, {"KUBECONFIG": str(kubeconfig)}).check_out()
    kubeconfig.touch(mode=0o600)
    kubeconfig.write_text(run("kubectl", "config", "view", "--minify", "--flatten"))
    return reader


def of(component):
    return f"--selector=app.kubernetes.io/component={component}"


@dataclass(frozen=True)
class Namespace:
    name: str
    admin: Reader

    def create(self):
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        metadata = {"name": self.name, "labels": labels}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        # Fails if it exists, so that the test deletes only what it made.
        run("kubectl", "create", "-f", "-", stdin=json.dumps(namespace).encode())
        until("its service account", lambda: self.get("serviceaccount", "default"))

    def kubectl(self, *words, **options):
        return run("kubectl", "-n", self.name, *words, **options)

    def helm(self, *words, values=None):
        if values is not None:
            words = (*words, "--values", "-")
        return run("helm", "-n", self.name, *words, stdin=json.dumps(values).encode())

    def fedctl(self, *words):
        return run(FEDCTL, *words, "-n", self.name)

    def apply(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("apply", "-f", "-", stdin=json.dumps(listed).encode())

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def pods(self, component):
        """Those that are not on their way out."""
        pods = self.get("pods", of(component))["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def pod_names(self, component):
        return {pod["metadata"]["name"] for pod in self.pods(component)}

    def logs(self, component):
        return self.kubectl("logs", of(component), "--tail=-1")

    def await_rollout(self):
        self.kubectl("rollout", "status", "deployment")

    def diagnose(self):
        """All that a person would look at after a failure."""
        looks = [
            ("get", "pods,deployments,persistentvolumeclaims"),
            ("get", "federatedjobs,silos,modelservices", "-o", "wide"),
            ("get", "federatedjobs", "-o", "jsonpath={.items[*].status}"),
            ("get", "events", "--field-selector=type=Warning"),
        ]
        for pod in self.kubectl("get", "pods", "-o", "name", check=False).split():
            logs = ("logs", pod, "--all-containers", f"--tail={_PROBLEM_LINES}")
            looks += [logs, (*logs, "--previous")]
        seen = ((look, self.kubectl(*look, check=False)) for look in looks)
        return "\n".join(f"$ kubectl {' '.join(look)}\n{text}" for look, text in seen if text)
