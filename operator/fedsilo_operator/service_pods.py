"""A ModelService's portal, scheduler, model containers and adapters, with their secrets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api
from fedsilo.cluster.kinds import CLAIM, DEPLOYMENT, SECRET, SERVICE, Object, name_of
from fedsilo.cluster.service_link import CA_FILE, TOKEN_FILE
from fedsilo.digests import digest
from fedsilo.identity.tool_key import new_secret, public_key
from fedsilo.spec.base import Typed
from fedsilo.spec.placement import Resources
from fedsilo.spec.portal import (
    OperatorAccess,
    PortalOptions,
    PortalSettings,
    PortalTool,
    Presentation,
    Proxy,
)
from fedsilo.spec.service import ModelServiceSpec, ThirdParty
from fedsilo.spec.serving import (
    AdapterSettings,
    ContainerSettings,
    Endpoint,
    SchedulerSettings,
    ThirdPartyModel,
    Tool,
)
from fedsilo_operator import children, pods
from fedsilo_operator.settings import OperatorSettings

HTTP_PORT = 8080

_LISTEN = f"0.0.0.0:{HTTP_PORT}"
_PART_LABEL = f"{kinds.GROUP}/part"
_TOKEN, _KEY = pods.SECRET_FOLDER / "token", pods.SECRET_FOLDER / "key"
_GIVEN = Path("/etc/fedsilo/given")


def part_metadata(service: Object, part: str, component: str | None = None) -> Object:
    metadata = children.child_metadata(service, component)
    metadata["labels"][_PART_LABEL] = part
    return metadata | {"name": f"{name_of(service)}-{part}-{service['metadata']['uid'][:8]}"}


class Keys:
    """All of a service's tokens and keys come from one Secret, which no pod mounts."""

    def __init__(self, api: Api, service: Object) -> None:
        metadata = part_metadata(service, "seed")
        held = kinds.secret_files(api.find(SECRET, metadata["name"]) or {})
        self._seed = held.get("seed") or new_secret().encode()
        children.ensure(api, SECRET, children.secret(metadata, {"seed": self._seed}))

    def __getitem__(self, purpose: str) -> str:
        return digest(self._seed, purpose).hex()


@dataclass(frozen=True)
class Part(pods.Workload):
    """`program` is portal, scheduler, container or adapter."""

    part: str = ""
    given: Mapping[str, str | None] = field(default_factory=dict)
    """The user's own Secrets, by the folder that each is mounted as."""

    @property
    def metadata(self) -> Object:
        return part_metadata(self.owner, self.part, self.program)

    @property
    def selector(self) -> dict[str, str]:
        return super().selector | {_PART_LABEL: self.part}

    @property
    def is_portal(self) -> bool:
        return self.program == "portal"

    @property
    def strategy(self) -> Object:
        if self.is_portal:
            return super().strategy
        return {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}

    @property
    def claim_metadata(self) -> Object:
        # With no owner: users' cases and uploads outlive the service.
        labels = children.labels("portal") | {kinds.SERVICE_LABEL: name_of(self.owner)}
        return {"name": kinds.portal_name(self.owner), "labels": labels}

    @property
    def state_volume(self) -> Object:
        return super().state_volume if self.is_portal else {"emptyDir": {}}

    def service(self) -> Object:
        # The portal's name is one that an Ingress can count on.
        name = {"name": kinds.portal_name(self.owner)} if self.is_portal else {}
        spec = {
            "selector": self.selector,
            "ports": [{"name": "http", "port": HTTP_PORT, "targetPort": "http"}],
        }
        # The scheduler chooses among the replicas itself.
        headless = {} if self.program in ("portal", "scheduler") else {"clusterIP": "None"}
        return SERVICE.new(self.metadata | name, spec=spec | headless)

    def _pod(self, name: str) -> Object:
        pod = super()._pod(name)
        (container,) = pod["containers"]
        container["command"] = ["fedsilo-serving", self.program, str(pods.SETTINGS_FILE)]
        ready = {"httpGet": {"path": "/readyz", "port": "http"}}
        probe = {"tcpSocket": {"port": "http"}} if self.is_portal else ready
        container["readinessProbe"] = probe | {"periodSeconds": 2, "timeoutSeconds": 5}
        for folder, secret in self.given.items():
            if secret:
                source = {"secretName": secret, "defaultMode": 0o440}
                pod["volumes"].append({"name": folder, "secret": source})
                container["volumeMounts"].append(
                    {"name": folder, "mountPath": str(_GIVEN / folder)}
                )
        return pod


class Stack:
    def __init__(
        self,
        api: Api,
        settings: OperatorSettings,
        service: Object,
        spec: ModelServiceSpec,
        keys: Keys,
        ca: bytes,
    ) -> None:
        self._api = api
        self._settings = settings
        self._service = service
        self._spec = spec
        self._keys = keys
        self._ca = ca
        self._name = name_of(service)
        self._parts = {self._name: "model"} | {tool: f"tool-{tool}" for tool in spec.third_party}
        self._operator = OperatorAccess(
            address=settings.services.operator_address, secret=pods.SECRET_FOLDER
        )
        self._listener = {"listen": _LISTEN, "tokenFile": _TOKEN, "metricsPort": pods.METRICS_PORT}

    def provide(self) -> list[tuple[Part, Object]]:
        """Each part with its Deployment. The parts of tools that left the spec are removed."""
        provided = [self._container(), self._scheduler(), self._portal(), *self._adapters()]
        wanted = {part.metadata["name"] for part, _ in provided}
        adapters = f"{kinds.owned_by(self._service)},{kinds.COMPONENT_LABEL}=adapter"
        for kind in (DEPLOYMENT, SERVICE, SECRET, kinds.CONFIG_MAP):
            for found in self._api.all(kind, labelSelector=adapters):
                if name_of(found) not in wanted:
                    self._api.delete(kind, found)
        return provided

    def _container(self) -> tuple[Part, Object]:
        settings = ContainerSettings.model_validate(
            self._listener
            | {
                "tool": self._name,
                "keyFile": _KEY,
                "model": pods.STATE_FOLDER / "models" / "served",
                "cache": pods.STATE_FOLDER / "cache",
                "threads": pods.threads_for(self._spec.resources),
                "operator": self._operator,
            }
        )
        files = self._link_files("container") | self._key_file(self._name)
        part = self._part("container", "model", self._spec.resources)
        return self._run(part, settings, files, self._spec.replicas)

    def _adapters(self) -> Iterator[tuple[Part, Object]]:
        for name, tool in self._spec.third_party.items():
            resources = self._spec.scheduler.resources
            part = self._part("adapter", self._parts[name], resources, server=tool.token_secret)
            yield self._run(part, self._adapter_settings(name, tool), self._key_file(name))

    def _adapter_settings(self, name: str, tool: ThirdParty) -> AdapterSettings:
        token = tool.token_secret and _GIVEN / "server" / "token"
        own = {"tool": name, "keyFile": _KEY, "serverTokenFile": token}
        return AdapterSettings.model_validate(self._listener | own | _fields(tool, ThirdPartyModel))

    def _scheduler(self) -> tuple[Part, Object]:
        tools = {
            name: Tool(replicas=[Endpoint(address=self._address(part))])
            for name, part in self._parts.items()
        }
        settings = SchedulerSettings.model_validate(self._listener | {"tools": tools})
        part = self._part("scheduler", "scheduler", self._spec.scheduler.resources)
        return self._run(part, settings, {})

    def _portal(self) -> tuple[Part, Object]:
        portal = self._spec.portal
        shown: dict[str, Presentation] = {self._name: self._spec, **self._spec.third_party}
        tools = {
            name: PortalTool(
                title=tool.title,
                description=tool.description,
                public_key=public_key(self._keys[f"key/{name}"]),
                is_retrained=name == self._name,
            )
            for name, tool in shown.items()
        }
        proxy = portal.proxy and Proxy(
            user_header=portal.proxy.user_header,
            curators=portal.proxy.curators,
            secret_file=_GIVEN / "proxy" / "secret",
        )
        own = {
            "state": pods.STATE_FOLDER,
            "scheduler": self._address("scheduler"),
            "tools": tools,
            "operator": self._operator,
            "proxy": proxy,
            "databaseUrlFile": portal.database_secret and _GIVEN / "database" / "url",
            "tls": portal.tls_secret and _GIVEN / "tls",
        }
        fields = self._listener | own | _fields(portal, PortalOptions)
        part = self._part(
            "portal",
            "portal",
            portal.resources,
            database=portal.database_secret,
            proxy=portal.proxy.secret_name if portal.proxy else None,
            tls=portal.tls_secret,
        )
        part.ensure_claim(self._api, self._api.find(CLAIM, kinds.portal_name(self._service)))
        return self._run(part, PortalSettings.model_validate(fields), self._link_files("portal"))

    def _part(self, program: str, part: str, resources: Resources, **given: str | None) -> Part:
        env = {"FEDSILO_PORTAL_SETTINGS": str(pods.SETTINGS_FILE)} if program == "portal" else {}
        return Part(
            self._service,
            program,
            self._spec.model_copy(update={"resources": resources}),
            # A released model needs no pretrained weights.
            self._settings.pods.model_copy(update={"weights_claim": None}),
            env=env,
            ports={"http": HTTP_PORT},
            part=part,
            given=given,
        )

    def _run(
        self, part: Part, settings: Typed, files: Mapping[str, bytes], replicas: int = 1
    ) -> tuple[Part, Object]:
        files = {_TOKEN.name: self._keys["token"].encode(), **files}
        children.ensure(self._api, SECRET, children.secret(part.metadata, files))
        children.ensure(self._api, SERVICE, part.service())
        seed = self._keys["restart"]
        return part, part.ensure_running(self._api, settings, replicas=replicas, restart_on=seed)

    def _link_files(self, caller: str) -> dict[str, bytes]:
        return {CA_FILE: self._ca, TOKEN_FILE: self._keys[caller].encode()}

    def _key_file(self, tool: str) -> dict[str, bytes]:
        return {_KEY.name: self._keys[f"key/{tool}"].encode()}

    def _address(self, part: str) -> str:
        name = part_metadata(self._service, part)["name"]
        return f"{name}.{self._api.namespace}.svc:{HTTP_PORT}"


def _fields(source: Typed, model: type[Typed]) -> dict[str, object]:
    return {name: getattr(source, name) for name in model.model_fields}
