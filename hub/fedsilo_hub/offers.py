"""Tells each silo which jobs it is a member of."""

from collections.abc import AsyncIterator
from functools import partial

import grpc

from fedsilo.secure_sum.envelope import PROTOCOL_VERSION
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import HUB_SERVICE
from fedsilo.wire.server import Call, Denied, service
from fedsilo_hub import metrics
from fedsilo_hub.admission import admit_silo
from fedsilo_hub.directory import Directory


class Offers:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    def handler(self) -> grpc.GenericRpcHandler:
        return service(
            HUB_SERVICE, {"WatchOffers": self.watch}, partial(admit_silo, self._directory)
        )

    async def watch(self, request: pb.WatchOffersRequest, call: Call) -> AsyncIterator[pb.Offers]:
        if request.protocol_version != PROTOCOL_VERSION:
            who = "hospital" if request.protocol_version < PROTOCOL_VERSION else "coordinator"
            raise Denied(
                grpc.StatusCode.FAILED_PRECONDITION,
                f"the agent speaks protocol {request.protocol_version} and the hub speaks "
                f"{PROTOCOL_VERSION}: the {who} must upgrade fedsilo",
            )
        silo, last = call.peer.name, None
        with self._directory.presence(silo), metrics.CONNECTED.labels(silo).track_inprogress():
            async for _ in self._directory.changes.each():
                routes = self._directory.routes()
                offers = pb.Offers(jobs=[route.job for route in routes if silo in route.members])
                if offers != last:
                    last = offers
                    yield offers
