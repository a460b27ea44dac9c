"""The chart in a namespace of its own, with the operator and the hub as local processes.

They log in as the chart's ServiceAccounts, so every test also checks that the Roles are enough.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import yaml

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api
from fedsilo.cluster.store_client import StoreClient
from fedsilo.files import write_file

CHART = Path(__file__).parents[2] / "charts" / "fedsilo-operator"
BIN = Path(sys.executable).parent
# No node ever runs these pods, and no volume is used up.
VALUES = (
    "crds.install=false",
    "image.pullPolicy=Never",
    "nodeSelector.absent=node",
    "storageClassName=absent",
    "weights.download=false",
)


def run(*command, input=None, check=True):
    done = subprocess.run(list(map(str, command)), input=input, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def eventually(found, seconds=60):
    """The first true value that `found` gives."""
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def definitions():
    """Leaves the cluster's CRDs as it found them, so that the chart can be installed afterwards."""
    if run("kubectl", "get", "crd", "silos.fedsilo.dev", check=False).returncode == 0:
        yield
        return
    crds = run("helm", "template", CHART, "--show-only", "templates/crds.yaml").stdout
    run("kubectl", "create", "-f", "-", input=crds)
    try:
        run("kubectl", "wait", "--for=condition=Established", "-f", "-", input=crds)
        yield
    finally:
        run("kubectl", "delete", "-f", "-", input=crds)


class Program:
    def __init__(self, name, settings, folder, env=(), words=()):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "settings.yaml").write_text(yaml.safe_dump(settings))
        self._log = folder / "log"
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [BIN / f"fedsilo-{name}", *words, folder / "settings.yaml"],
                env=os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"} | dict(env),
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Installation:
    def __init__(self, folder, *values, **overrides):
        self.folder = folder
        self.namespace = f"fedsilo-test-{secrets.token_hex(3)}"
        self.api = Api.connect(self.namespace)
        self.ports = defaultdict(free_port)
        self.hub_address = f"127.0.0.1:{self.ports['hub']}"
        self.store = StoreClient(
            lambda: socket.create_connection(("127.0.0.1", self.ports["store"]))
        )
        self.operator = self.hub = None
        self.api_server = None
        self._values = (*VALUES, f"hub.publicAddress={self.hub_address}", *values)
        self.overrides = overrides

    def __enter__(self):
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": self.namespace, "labels": restricted}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.install()
        return self

    def __exit__(self, *_):
        for program in (self.operator, self.hub):
            if program:
                program.kill()
        run("kubectl", "delete", "namespace", self.namespace, "--wait=false")

    def install(self, *values):
        settings = (f"--set={value}" for value in (*self._values, *values))
        self.helm("upgrade", CHART, "--install", *settings)

    def helm(self, verb, *arguments):
        return run("helm", verb, "fedsilo", *arguments, "-n", self.namespace)

    def kubectl(self, *arguments, **options):
        return run("kubectl", "-n", self.namespace, *arguments, **options)

    def fedctl(self, *arguments, **options):
        return run(BIN / "fedctl", *arguments, "-n", self.namespace, **options)

    def apply(self, resource):
        self.kubectl("apply", "-f", "-", input=json.dumps(resource))

    def kubeconfig_of(self, account):
        config = json.loads(
            run("kubectl", "config", "view", "--minify", "--flatten", "-ojson").stdout
        )
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", account).stdout}
        if self.api_server:
            config["clusters"][0]["cluster"]["server"] = self.api_server
        path = self.folder / f"{account}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def start_operator(self, wait=True):
        settings = self._settings("operator") | self.overrides
        settings["hub"]["address"] = self.hub_address
        settings["store"]["port"] = self.ports["store"]
        if "folder" in settings["store"]:
            settings["store"]["folder"] = str(self.folder / "models")
        settings |= {
            "aggregatorAddress": f"127.0.0.1:{self.ports['aggregator']}",
            "metricsPort": self.ports["metrics"],
            "healthPort": None,
            "services": dict.fromkeys(
                ("operatorAddress", "listen"), f"127.0.0.1:{self.ports['desk']}"
            ),
        }
        self.operator = self._start("operator", settings)
        if wait:
            eventually(lambda: self.operator.process.poll() or is_listening(self.ports["store"]))
            assert self.operator.process.poll() is None, self.operator.log

    def mount_hub_secret(self):
        folder = self.folder / "hub" / "secret"
        write_files(
            folder, kinds.secret_files(self.api.find(kinds.SECRET, "fedsilo-hub-tls") or {})
        )
        return folder

    def start_hub(self):
        folder = self.mount_hub_secret()
        local = {"listen": self.hub_address, "credentials": str(folder), "metricsPort": None}
        self.hub = self._start("hub", self._settings("hub") | local)

    def _settings(self, program):
        found = self.api.find(kinds.CONFIG_MAP, f"fedsilo-{program}")
        return yaml.safe_load(found["data"]["settings.yaml"])

    def _start(self, program, settings):
        login = {"KUBECONFIG": str(self.kubeconfig_of(f"fedsilo-{program}"))}
        return Program(program, settings, self.folder / program, login)

    def job(self, name):
        return kinds.job_status(self.api.find(kinds.JOB, name))

    def silo(self, name):
        return kinds.silo_status(self.api.find(kinds.SILO, name))

    def service(self, name):
        return kinds.service_status(self.api.find(kinds.MODEL_SERVICE, name))

    def until(self, read, name, seconds=60, **wanted):
        """The status of a resource, once it has these values."""
        deadline = time.monotonic() + seconds
        while True:
            status = read(name)
            if all(getattr(status, field) == value for field, value in wanted.items()):
                return status
            assert time.monotonic() < deadline, f"{status}\n{self.operator.log[-3000:]}"
            time.sleep(0.1)

    def child(self, kind, owner_kind, owner):
        return self.api.find(kind, kinds.child_name(self.api.find(owner_kind, owner)))

    def pod(self, job):
        selector = kinds.owned_by(self.api.find(kinds.JOB, job))
        return eventually(lambda: self.api.all(kinds.POD, labelSelector=selector))[0]

    def add_job(self, name, study, **spec):
        usual = {
            "dataset": "slides",
            "classes": ["benign", "malignant"],
            "model": {"name": "test_resnet", "weights": "random", "imageSize": 32},
            "rounds": 2,
            "silos": {"selector": {"matchLabels": {"study": study}}},
        }
        self.api.create(kinds.JOB, kinds.JOB.new({"name": name}, spec=usual | spec))

    def add_silo(self, name, study, **spec):
        metadata = {"name": name, "labels": {"study": study}}
        self.api.create(kinds.SILO, kinds.SILO.new(metadata, spec=spec))

    def invite(self, name, *options):
        answer = self.fedctl("silo", "invite", name, "-o", "json", *options)
        return json.loads(answer.stdout)["invitation"]


def write_files(folder, files):
    for name, content in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            write_file(folder / name, content, durable=False)
