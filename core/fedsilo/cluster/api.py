"""One namespace of the Kubernetes API, as plain JSON.

The `kubernetes` package logs in. Its generated models are left unimported: they are slow to load.
"""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

import urllib3
import yaml
from kubernetes import config
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from kubernetes.stream import ws_client

from fedsilo.cluster.kinds import POD, Kind, Object, name_of
from fedsilo.errors import FedsiloError
from fedsilo.spec.status import Status

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECT_SECONDS = 5
_READ_SECONDS = 15
# Watches are this short so that one that has gone silent is soon replaced.
_WATCH_SECONDS = 5
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class ApiError(FedsiloError):
    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_refusal(self) -> bool:
        """Whether the request itself is at fault, so that a mere repeat would fail too."""
        return self.code in _REFUSALS


class Conflict(ApiError):
    """The object exists already, or changed since it was read."""


class Api:
    def __init__(self, configuration: Configuration, namespace: str) -> None:
        self.namespace = namespace
        self._configuration = configuration
        configuration.connection_pool_maxsize = 16
        self._pool = RESTClientObject(configuration).pool_manager

    @classmethod
    def connect(
        cls, namespace: str | None = None, context: str | None = None, file: Path | None = None
    ) -> Self:
        """Log in as kubectl would: by a kubeconfig, or else as the pod's service account."""
        configuration = Configuration()
        files = str(file or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config")
        try:
            if any(Path(name).is_file() for name in files.split(os.pathsep)):
                merged = KubeConfigMerger(files)
                loader = KubeConfigLoader(
                    merged.config,
                    context,
                    config_base_path=None,
                    config_persister=merged.save_changes,
                )
                loader.load_and_set(configuration)
                usual = loader.current_context["context"].get("namespace", "default")
            elif _OWN_NAMESPACE.exists() and file is None:
                config.load_incluster_config(configuration)
                # A pod's https_proxy is for the way out of the cluster.
                configuration.proxy = None
                usual = _OWN_NAMESPACE.read_text().strip()
            else:
                raise ApiError(f"There is no kubeconfig at {files}. Set KUBECONFIG.")
        except (config.ConfigException, yaml.YAMLError, TypeError) as error:
            raise ApiError(f"Cannot use the kubeconfig {files}: {error}") from None
        return cls(configuration, namespace or usual)

    def find(self, kind: Kind, name: str) -> Object | None:
        try:
            return self._json("GET", self._path(kind, name))
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            return None

    def listing(self, kind: Kind, **query: str) -> Object:
        try:
            return self._json("GET", self._path(kind), query=query)
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            missing = f"This cluster has no {kind.plural}. Install the fedsilo-operator chart."
            raise ApiError(missing, error.code) from None

    def all(self, kind: Kind, **query: str) -> list[Object]:
        items: list[Object] = self.listing(kind, **query)["items"]
        return items

    def watch(self, kind: Kind, version: str) -> Iterator[tuple[str, Object]]:
        """The changes after a resource version, for a few seconds."""
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        with self._open("GET", self._path(kind), query, patience=_WATCH_SECONDS + 2) as response:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["message"], event["object"]["code"])
                yield event["type"], event["object"]

    def create(self, kind: Kind, body: Object) -> Object:
        return self._json("POST", self._path(kind), body)

    def apply(self, kind: Kind, body: Object, manager: str) -> Object:
        path, query = self._path(kind, name_of(body)), {"fieldManager": manager, "force": "true"}
        return self._json("PATCH", path, body, query, "application/apply-patch+yaml")

    def merge(self, kind: Kind, name: str, patch: Object, *subresource: str) -> Object:
        path = self._path(kind, name, *subresource)
        return self._json("PATCH", path, patch, media="application/merge-patch+json")

    def swap_status(self, kind: Kind, resource: Object, status: Status) -> Object:
        """Raises Conflict if the resource has changed since it was read."""
        path = self._path(kind, name_of(resource), "status")
        return self._json("PUT", path, resource | {"status": status.stored()})

    def delete(self, kind: Kind, resource: Object) -> None:
        """Spares a namesake that has taken its place."""
        options = {"preconditions": {"uid": resource["metadata"]["uid"]}}
        try:
            self._json("DELETE", self._path(kind, name_of(resource)), options)
        except ApiError as error:
            if error.code not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def log(self, pod: str, **query: str) -> Iterator[bytes]:
        with self._open("GET", self._path(POD, pod, "log"), query, patience=None) as response:
            yield from response

    def forward(self, pod: str, port: int) -> socket.socket:
        """A connection to the pod's loopback, for those who may create pods/portforward."""
        url = self._configuration.host + self._path(POD, pod, "portforward")
        headers = self._login() | {"sec-websocket-protocol": "v4.channel.k8s.io"}
        try:
            forwarding = ws_client.portforward_call(
                self._configuration,
                "GET",
                url,
                query_params=[("ports", str(port))],
                headers=headers,
            )
        except ApiException as error:
            problem = str(error.reason).partition(" -+-+- ")[0]
            raise ApiError(
                f"Cannot reach the pod {pod} ({problem}). That takes the right to get and create "
                f"pods/portforward in {self.namespace}."
            ) from None
        connection: socket.socket = forwarding.socket(port)
        return connection

    def _path(self, kind: Kind, *rest: str) -> str:
        return kind.path(*(quote(part, safe="") for part in (self.namespace, *rest)))

    def _login(self) -> dict[str, str]:
        # Asked each time, because tokens rotate.
        token = self._configuration.auth_settings().get("BearerToken", {}).get("value")
        return {"authorization": token} if token else {}

    def _json(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: dict[str, str] | None = None,
        media: str = "application/json",
    ) -> Object:
        content = None if body is None else json.dumps(body).encode()
        with self._open(method, path, query or {}, content, media) as response:
            answer: Object = response.json()
        return answer

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        body: bytes | None = None,
        media: str = "application/json",
        patience: float | None = _READ_SECONDS,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        host = self._configuration.host
        try:
            response = self._pool.request(
                method,
                f"{host}{path}?{urlencode(query)}",
                body=body,
                headers=self._login() | {"content-type": media, "user-agent": "fedsilo"},
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=patience),
                retries=False,
                preload_content=False,
            )
            try:
                if response.status >= HTTPStatus.BAD_REQUEST:
                    raise _refusal(response)
                yield response
            finally:
                response.close()
                response.release_conn()
        except urllib3.exceptions.HTTPError as error:
            # What broke this connection has probably broken the idle ones too.
            self._pool.clear()
            raise ApiError(f"Cannot reach Kubernetes at {host}: {error}") from None


def _refusal(response: urllib3.BaseHTTPResponse) -> ApiError:
    message: Any
    try:
        message = response.json()["message"]
    except ValueError, KeyError, TypeError:
        message = f"Kubernetes answered {response.status} {response.reason}."
    kind = Conflict if response.status == HTTPStatus.CONFLICT else ApiError
    return kind(message, response.status)
