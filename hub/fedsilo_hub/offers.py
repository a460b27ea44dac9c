"""Tells each silo which jobs it is a member of."""

import time
from collections.abc import AsyncIterator
from functools import partial

import grpc

from fedsilo.secure_sum.envelope import PROTOCOL_VERSION
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import HUB_SERVICE
from fedsilo.wire.server import Call, Denied, Method, service
from fedsilo_hub import metrics
from fedsilo_hub.admission import admit_silo
from fedsilo_hub.directory import Directory
from fedsilo_hub.limits import Limits


class Offers:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    def handler(self, limits: Limits) -> grpc.GenericRpcHandler:
        methods: dict[str, Method] = {"WatchOffers": self.watch, "Greet": self.greet}
        return service(HUB_SERVICE, methods, partial(admit_silo, self._directory), limits.count)

    async def greet(self, hello: pb.Hello, call: Call) -> pb.Greeting:
        _require_same_protocol(hello)
        return pb.Greeting(unix_time=time.time())

    async def watch(self, hello: pb.Hello, call: Call) -> AsyncIterator[pb.Offers]:
        _require_same_protocol(hello)
        silo, last = call.peer.name, None
        with self._directory.presence(silo), metrics.CONNECTED.labels(silo).track_inprogress():
            async for _ in self._directory.changes.each():
                routes = self._directory.routes()
                jobs = [route.job for route in routes if silo in route.members]
                offers = pb.Offers(jobs=jobs, paused=self._directory.paused(silo))
                if offers != last:
                    last = offers
                    yield offers


def _require_same_protocol(hello: pb.Hello) -> None:
    if hello.protocol_version != PROTOCOL_VERSION:
        who = "hospital" if hello.protocol_version < PROTOCOL_VERSION else "coordinator"
        raise Denied(
            grpc.StatusCode.FAILED_PRECONDITION,
            f"the agent speaks protocol {hello.protocol_version} and the hub speaks "
            f"{PROTOCOL_VERSION}: the {who} must upgrade fedsilo",
        )
