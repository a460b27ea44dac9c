"""kubectl's options for choosing a cluster, and finding resources there."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedsilo.errors import FedsiloError

if TYPE_CHECKING:
    from fedsilo.cluster.api import Api
    from fedsilo.cluster.kinds import Kind, Object

_PANEL = "Cluster"
_POLL_SECONDS = 0.5
# A command that follows a job outlives an API server's restart.
_OUTAGE_SECONDS = 120

Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="By default, the context's.", rich_help_panel=_PANEL),
]
Context = Annotated[
    str | None, typer.Option(help="A context of the kubeconfig.", rich_help_panel=_PANEL)
]
Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default, as kubectl finds it.", rich_help_panel=_PANEL)
]


def connect(namespace: str | None, context: str | None, kubeconfig: Path | None) -> Api:
    from fedsilo.cluster.api import Api

    return Api.connect(namespace, context, kubeconfig)


def _completion(
    which: Literal["JOB", "SILO", "MODEL_SERVICE"],
) -> Callable[[typer.Context, str], list[str]]:
    def names(ctx: typer.Context, incomplete: str) -> list[str]:
        from fedsilo.cluster import kinds

        try:
            api = connect(*(ctx.params.get(key) for key in ("namespace", "context", "kubeconfig")))
            found = map(kinds.name_of, api.all(getattr(kinds, which)))
        except FedsiloError:
            return []
        return [name for name in found if name.startswith(incomplete)]

    return names


JobName = Annotated[str, typer.Argument(metavar="JOB", autocompletion=_completion("JOB"))]
SiloName = Annotated[str, typer.Argument(metavar="NAME", autocompletion=_completion("SILO"))]
ServiceName = Annotated[
    str, typer.Argument(metavar="NAME", autocompletion=_completion("MODEL_SERVICE"))
]


def require(api: Api, kind: Kind, name: str) -> Object:
    from fedsilo.cluster.kinds import name_of
    from fedsilo.spec.base import is_name, suggest

    if is_name(name) and (found := api.find(kind, name)):
        return found
    hint = suggest(name, map(name_of, api.all(kind))) or "If it is in another, give -n NAMESPACE."
    raise FedsiloError(f"The namespace {api.namespace} has no {kind.name} {name}. {hint}")


def follow(api: Api, kind: Kind, name: str, timeout: float | None = None) -> Iterator[Object]:
    """The resource now and after each change, until `timeout` seconds have passed."""
    from fedsilo.cluster.api import ApiError

    last = require(api, kind, name)
    yield last
    began = reached = time.monotonic()
    while timeout is None or time.monotonic() - began < timeout:
        time.sleep(_POLL_SECONDS)
        try:
            found = api.find(kind, name)
        except ApiError as error:
            if error.is_refusal or time.monotonic() - reached > _OUTAGE_SECONDS:
                raise
            continue
        reached = time.monotonic()
        if found is None or found["metadata"]["uid"] != last["metadata"]["uid"]:
            raise FedsiloError(f"The {kind.name} {name} was deleted.")
        if found != last:
            last = found
            yield found
