"""Gives silos their certificates: the first for an invitation, and each later one for the last."""

import grpc

from fedsilo.identity.principal import Role
from fedsilo.identity.request import CheckedRequest
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import ENROLMENT_SERVICE
from fedsilo.wire.server import Call, service
from fedsilo_hub import metrics
from fedsilo_hub.admission import admit_silo
from fedsilo_hub.directory import Directory
from fedsilo_hub.limits import Limits


class Enrolment:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    def handler(self, limits: Limits) -> grpc.GenericRpcHandler:
        return service(ENROLMENT_SERVICE, {"Certify": self.certify}, self._admit, limits.count)

    def _admit(self, call: Call) -> None:
        if call.peer.role is not Role.INVITATION:
            admit_silo(self._directory, call)

    async def certify(self, request: pb.CertificateRequest, call: Call) -> pb.IssuedCertificate:
        checked = CheckedRequest.of(call.peer.name, request.SerializeToString())
        certificate = await self._directory.certify(call.peer, checked)
        metrics.CERTIFICATES.labels(call.peer.role).inc()
        return pb.IssuedCertificate(pem=certificate)
