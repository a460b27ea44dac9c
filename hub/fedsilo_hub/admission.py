"""Who may call the hub as a silo."""

import grpc

from fedsilo.identity.principal import Role
from fedsilo.monitoring import ERRORS
from fedsilo.wire.server import Call, Denied
from fedsilo_hub.directory import Directory


def admit_silo(directory: Directory, call: Call) -> str:
    """The caller's name, which comes from its certificate and from nothing that it says."""
    call.require(Role.SILO)
    if objection := directory.objection(call.peer):
        ERRORS.labels("denied").inc()
        raise Denied(grpc.StatusCode.PERMISSION_DENIED, objection)
    return call.peer.name
