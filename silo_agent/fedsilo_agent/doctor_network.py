"""The way to the hub, one layer at a time. gRPC reports every fault here as "Socket closed"."""

import asyncio
import base64
import http.client
import os
import socket
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import grpc
from cryptography import x509
from cryptography.exceptions import InvalidSignature

from fedsilo.errors import FedsiloError
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.principal import CLOCK_SLACK, Role
from fedsilo.monitoring import days_until
from fedsilo.secure_sum.envelope import PROTOCOL_VERSION
from fedsilo.spec.settings import AgentSettings
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import HUB_SERVICE
from fedsilo.wire.connection import Connection, is_loopback
from fedsilo_agent.identity import Identity

_TIMEOUT = 10
_CLOCK_FIX = "Set this machine's clock by NTP. If it is right, tell the coordinator."


@dataclass(frozen=True)
class Finding:
    check: str
    found: str
    fix: str | None = None
    """None if all is well."""


def check_network(settings: AgentSettings) -> Iterator[Finding]:
    """Stops at the first layer that fails, as those above it would only repeat the fault."""
    try:
        identity = Identity(settings)
        invitation = identity.invitation()
        credentials = identity.current() or (invitation.credentials if invitation else None)
        address = identity.hub
    except (FedsiloError, OSError) as error:
        yield Finding("certificate", str(error), "Ask the coordinator for an invitation.")
        return
    assert credentials is not None
    for finding in _layers(address, credentials):
        yield finding
        if finding.fix:
            return


def _layers(address: str, credentials: Credentials) -> Iterator[Finding]:
    hub, proxy = urlsplit(f"//{address}"), _proxy_for(address)
    first = proxy or hub
    yield _check_certificate(credentials)
    try:
        resolved = socket.getaddrinfo(first.hostname, first.port, type=socket.SOCK_STREAM)
        yield Finding("dns", f"{first.hostname} is {resolved[0][4][0]}")
    except socket.gaierror:
        fix = "Check the name and this machine's DNS. Behind a proxy, set https_proxy."
        yield Finding("dns", f"{first.hostname} does not resolve", fix)
    if not proxy and "HTTPS_PROXY" in os.environ and "https_proxy" not in os.environ:
        yield Finding("proxy", "HTTPS_PROXY is set, and is not read: gRPC needs https_proxy")
    link = http.client.HTTPConnection(first.hostname or "", first.port, timeout=_TIMEOUT)
    if proxy:
        link.set_tunnel(address, headers=_proxy_login(proxy))
    try:
        link.connect()
        yield Finding("proxy", f"through {proxy.hostname}" if proxy else "none; the hub answers")
    except OSError as error:
        fix = (
            f"Allow CONNECT to {address} on the proxy."
            if proxy
            else f"Allow outbound TCP to {address} in the firewall, or set https_proxy."
        )
        yield Finding("proxy", f"cannot reach {address}: {error}", fix)
    yield _check_tls(link.sock, hub.hostname or "", credentials)
    yield from asyncio.run(_greet(address, credentials))


def _proxy_for(address: str) -> SplitResult | None:
    """By gRPC's rules, which read lower-case variables only."""
    variables = (os.environ.get(f"{kind}_proxy") for kind in ("grpc", "https", "http"))
    url = next(filter(None, variables), None)
    bypass = {"no": next(filter(None, map(os.environ.get, ("no_grpc_proxy", "no_proxy"))), "")}
    if not url or is_loopback(address) or proxy_bypass_environment(address, bypass):
        return None
    return urlsplit(url if "//" in url else f"//{url}")


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}


def _check_certificate(credentials: Credentials) -> Finding:
    principal, now = credentials.principal, datetime.now(UTC)
    what = "the invitation" if principal.role is Role.INVITATION else "the certificate"
    if now < principal.issued:
        return Finding(
            "clock", f"it is {now:%Y-%m-%d %H:%M} UTC here, before {what} was made", _CLOCK_FIX
        )
    if now > principal.expires:
        fix = f"If this machine's clock is right, ask for: fedctl silo invite {principal.name}"
        return Finding(
            "certificate", f"{what} expired on {principal.expires:%Y-%m-%d %H:%M} UTC", fix
        )
    days = days_until(principal.expires)
    return Finding("certificate", f"{what} of {principal.name} has {days:.1f} days left")


def _check_tls(link: socket.socket, host: str, credentials: Credentials) -> Finding:
    # The point is to look at a certificate that may be wrong. Nothing is sent over this link.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with context.wrap_socket(link, server_hostname=host) as tls:
            shown = x509.load_der_x509_certificate(tls.getpeercert(binary_form=True) or b"")
    except (OSError, ValueError) as error:
        fix = "Something other than the hub answers, or cuts TLS. Check the address and firewall."
        return Finding("tls", f"no handshake: {error}", fix)
    try:
        shown.verify_directly_issued_by(x509.load_pem_x509_certificate(credentials.ca))
    except ValueError, TypeError, InvalidSignature:
        found = f"the certificate comes from {shown.issuer.rfc4514_string()}, not this federation"
        return Finding(
            "tls",
            found,
            f"Exempt {host} from TLS inspection. If there is none, ask for a new invitation.",
        )
    names = shown.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    hosts = [
        *names.get_values_for_type(x509.DNSName),
        *map(str, names.get_values_for_type(x509.IPAddress)),
    ]
    if host not in hosts:
        fix = "Dial one of those, or have the coordinator set hub.publicAddress to this name."
        return Finding("tls", f"the hub's certificate is for {', '.join(hosts)}, not {host}", fix)
    begins, ends = shown.not_valid_before_utc, shown.not_valid_after_utc
    if not begins <= datetime.now(UTC) <= ends:
        valid = f"{begins:%Y-%m-%d %H:%M} to {ends:%Y-%m-%d %H:%M} UTC"
        return Finding("clock", f"the hub's certificate is good only from {valid}", _CLOCK_FIX)
    return Finding("tls", "the hub's certificate is the federation's")


async def _greet(address: str, credentials: Credentials) -> list[Finding]:
    if credentials.principal.role is Role.INVITATION:
        return [Finding("hub", "this silo has not enrolled", "Start the agent, and read its log.")]
    connection = Connection(address, lambda: credentials, use_proxy=True)
    try:
        hello = pb.Hello(protocol_version=PROTOCOL_VERSION)
        greeting = await connection.call(
            HUB_SERVICE.methods_by_name["Greet"], hello, timeout=_TIMEOUT
        )
    except grpc.aio.AioRpcError as error:
        return [Finding("hub", error.details() or error.code().name, "Tell the coordinator this.")]
    finally:
        await connection.close()
    skew = time.time() - greeting.unix_time
    is_off = abs(skew) > CLOCK_SLACK.total_seconds() / 2
    return [
        Finding("hub", "it accepts this silo"),
        Finding("clock", f"{skew:+.0f} s from the hub's", _CLOCK_FIX if is_off else None),
    ]
