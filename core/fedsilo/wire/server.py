"""Serving calls to holders of a certificate, for as long as they stay entitled."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from fedsilo.errors import FedsiloError, ReportableError
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.principal import Principal, Role
from fedsilo.wire.options import SERVER_OPTIONS, Options, call_shape

# TLS checks a certificate once, at the handshake. Open calls are checked again this often.
RECHECK_SECONDS = 2


class Denied(Exception):
    """Ends a call with this status."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Call:
    peer: Principal
    metadata: Mapping[str, str]

    def require(self, role: Role) -> None:
        if self.peer.role is not role:
            raise Denied(grpc.StatusCode.PERMISSION_DENIED, f"this call needs a {role} certificate")


# Takes the request, or the stream of them, and the Call. An async generator if it streams back.
Method = Callable[[Any, Call], Any]
Admit = Callable[[Call], object]
Limit = Callable[[Call], AbstractContextManager[object]]


def service(
    descriptor: ServiceDescriptor,
    methods: Mapping[str, Method],
    admit: Admit,
    limit: Limit = nullcontext,
    *,
    raw: bool = False,
) -> grpc.GenericRpcHandler:
    """`admit` raises Denied for a caller who may not go on, and `limit` surrounds each call.
    With `raw`, messages stay bytes."""
    handlers = {m.name: _handler(m, methods[m.name], admit, limit, raw) for m in descriptor.methods}
    return grpc.method_handlers_generic_handler(descriptor.full_name, handlers)


@asynccontextmanager
async def serving(
    address: str,
    credentials: Callable[[], Credentials],
    services: Sequence[grpc.GenericRpcHandler],
    options: Options = (),
) -> AsyncIterator[int]:
    """Yields the port. Each new connection gets the credentials of that moment."""
    in_use = credentials()

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        """None keeps what gRPC has. Replacing that during another handshake can crash it."""
        nonlocal in_use
        before, in_use = in_use, credentials()
        return None if in_use == before else _configuration(in_use)

    tls = grpc.dynamic_ssl_server_credentials(
        _configuration(in_use),
        renewed,  # type: ignore[arg-type]
        require_client_authentication=True,
    )
    server = grpc.aio.server(handlers=services, options=(*SERVER_OPTIONS, *options))
    try:
        port = server.add_secure_port(address, tls)
    except RuntimeError:
        raise FedsiloError(f"Cannot listen on {address}. Is the port in use?") from None
    await server.start()
    try:
        yield port
    finally:
        await server.stop(grace=0)


def _configuration(credentials: Credentials) -> grpc.ServerCertificateConfiguration:
    pair = (credentials.key, credentials.certificate)
    return grpc.ssl_server_certificate_configuration([pair], credentials.ca)


def _handler(
    descriptor: MethodDescriptor, method: Method, admit: Admit, limit: Limit, raw: bool
) -> grpc.RpcMethodHandler[Any, Any]:
    def check(call: Call) -> None:
        if call.peer.expires < datetime.now(UTC):
            raise Denied(grpc.StatusCode.UNAUTHENTICATED, "the client certificate has expired")
        admit(call)

    async def respond(request: Any, call: Call, context: Any) -> Any:
        if not descriptor.server_streaming:
            return await method(request, call)
        async with aclosing(method(request, call)) as responses:
            async for response in responses:
                await context.write(response)
        return None

    async def supervise(request: Any, call: Call, context: Any) -> Any:
        check(call)
        work = asyncio.create_task(respond(request, call, context))
        try:
            while not (await asyncio.wait([work], timeout=RECHECK_SECONDS))[0]:
                check(call)
            return work.result()
        finally:
            work.cancel()

    async def handle(request: Any, context: Any) -> Any:
        try:
            call = _identify(context)
            with limit(call):
                return await supervise(request, call, context)
        except Denied as denial:
            await context.abort(denial.code, str(denial))
        except ReportableError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    shape = call_shape(descriptor.client_streaming, descriptor.server_streaming)
    handler: grpc.RpcMethodHandler[Any, Any] = getattr(grpc, f"{shape}_rpc_method_handler")(
        handle,
        None if raw else GetMessageClass(descriptor.input_type).FromString,
        None if raw else GetMessageClass(descriptor.output_type).SerializeToString,
    )
    return handler


def _identify(context: Any) -> Call:
    try:
        (certificate,) = context.auth_context()["x509_pem_cert"]
        return Call(Principal.of(certificate), dict(context.invocation_metadata()))
    except KeyError, ValueError:
        raise Denied(grpc.StatusCode.UNAUTHENTICATED, "the certificate has no role") from None
