"""Runs the operator's pods as local processes, from their own specs, volumes and commands."""

import threading
from pathlib import Path

import yaml

from cluster.installation import Program, write_files
from fedsilo.cluster import kinds
from fedsilo.cluster.api import ApiError

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


class PodRunner:
    def __init__(self, site, data_claims):
        self._site = site
        self._claims = data_claims
        self._programs = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_running)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        for program in self._programs.values():
            program.kill()

    def _keep_running(self):
        api = self._site.api
        while not self._stop.wait(0.5):
            found = api.all(kinds.POD, labelSelector=kinds.OWNER_LABEL)
            pods = {pod["metadata"]["uid"]: pod for pod in found}
            for uid in self._programs.keys() - pods.keys():
                self._programs.pop(uid).kill()
            for uid, pod in pods.items():
                # As on a node, volumes are refreshed, and a pod waits until all are there.
                mounts = self._mounts(pod)
                if uid not in self._programs and None not in mounts.values():
                    self._programs[uid] = self._start(pod, mounts)
            self._site.mount_hub_secret()

    def _mounts(self, pod):
        folders = {volume["name"]: self._volume(pod, volume) for volume in pod["spec"]["volumes"]}
        (container,) = pod["spec"]["containers"]
        return {mount["mountPath"]: folders[mount["name"]] for mount in container["volumeMounts"]}

    def _volume(self, pod, volume):
        api, root = self._site.api, self._site.folder / "volumes"
        if "emptyDir" in volume:
            return root / pod["metadata"]["uid"] / volume["name"]
        if claim := volume.get("persistentVolumeClaim", {}).get("claimName"):
            found = api.find(kinds.CLAIM, claim)
            return self._claims.get(claim) or (found and root / found["metadata"]["uid"])
        if "secret" in volume:
            found = api.find(kinds.SECRET, volume["secret"]["secretName"])
            files = found and kinds.secret_files(found)
        else:
            found = api.find(kinds.CONFIG_MAP, volume["configMap"]["name"])
            files = found and {name: text.encode() for name, text in found["data"].items()}
        if found:
            write_files(root / found["metadata"]["uid"], files)
        return found and root / found["metadata"]["uid"]

    def _start(self, pod, mounts):
        def local(value):
            if isinstance(value, dict):
                return {key: local(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(local, value))
            if isinstance(value, str) and value.endswith(".svc:8080"):
                return f"127.0.0.1:{self._site.ports[value.partition('.')[0]]}"
            for path, folder in mounts.items():
                if isinstance(value, str) and f"{value}/".startswith(f"{path}/"):
                    return str(folder) + value.removeprefix(path)
            return value

        command, *words, file = pod["spec"]["containers"][0]["command"]
        settings = local(yaml.safe_load(Path(local(file)).read_text())) | {"metricsPort": None}
        if "listen" in settings:
            # A serving pod takes the port that stands for its Service, so there can be only one.
            use = self._service_of(pod) if words else "aggregator"
            settings["listen"] = f"127.0.0.1:{self._site.ports[use]}"
        name = kinds.name_of(pod)
        folder = self._site.folder / name
        program = Program(command.removeprefix("fedsilo-"), settings, folder, words=words)
        try:
            self._site.api.merge(kinds.POD, name, {"status": READY}, "status")
        except ApiError as error:
            assert error.code == 404
        return program

    def _service_of(self, pod):
        (name,) = (
            kinds.name_of(service)
            for service in self._site.api.all(kinds.SERVICE)
            if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        )
        return name
