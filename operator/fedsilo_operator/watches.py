"""Kopf's part: it watches the namespace and serves the health check.

Only event handlers are used. They leave no annotation and no finalizer on any resource.
"""

import logging
from collections.abc import Callable
from typing import Any

import kopf

from fedsilo.cluster import kinds
from fedsilo.cluster.kinds import Kind, Object
from fedsilo_operator.settings import OperatorSettings

_OWN = (kinds.JOB, kinds.SILO, kinds.MODEL_SERVICE)
_MADE = (kinds.DEPLOYMENT, kinds.POD, kinds.SERVICE, kinds.CLAIM, kinds.SECRET, kinds.CONFIG_MAP)


async def watch(settings: OperatorSettings, notice: Callable[[Kind, Object], None]) -> None:
    """Returns when the process is told to stop."""
    logging.getLogger("kopf").setLevel(logging.WARNING)
    logging.getLogger("aiohttp.access").setLevel(logging.WARNING)
    registry, tuning = kopf.OperatorRegistry(), kopf.OperatorSettings()
    # Scanning for namespaces and CRDs would need cluster-wide rights.
    tuning.scanning.disabled = True
    tuning.posting.enabled = False
    tuning.networking.connect_timeout = 10
    tuning.networking.request_timeout = 60
    tuning.watching.server_timeout = 600
    tuning.watching.client_timeout = 660

    @kopf.on.login(registry=registry)
    def login(**arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**arguments)

    async def on_event(**arguments: Any) -> None:
        notice(arguments["param"], dict(arguments["body"]))

    for kind in (*_OWN, *_MADE):
        group, _, version = kind.api_version.rpartition("/")
        kopf.on.event(group, version, kind.plural, id=kind.plural, param=kind, registry=registry)(
            on_event
        )
        if kind in _MADE:
            selector = f"{kinds.PART_OF_LABEL}=fedsilo"
            tuning.watching.label_selectors[group, version, kind.plural] = selector

    port = settings.health_port
    await kopf.operator(
        registry=registry,
        settings=tuning,
        standalone=True,
        namespaces=[settings.namespace],
        liveness_endpoint=f"http://0.0.0.0:{port}/healthz" if port else None,
    )
