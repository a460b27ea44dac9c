"""The silo's keys and certificate. It makes both keys itself, and neither ever leaves."""

import asyncio
import logging
from datetime import UTC, datetime
from typing import Literal

from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from fedsilo.audit import AuditLog
from fedsilo.errors import FedsiloError
from fedsilo.files import is_present, write_file
from fedsilo.identity.authority import new_tls_key
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.invitation import Invitation
from fedsilo.identity.pem import key_from_pem, key_to_pem
from fedsilo.identity.principal import Role
from fedsilo.identity.request import make_request
from fedsilo.identity.signing import load_signing_key
from fedsilo.monitoring import ERRORS
from fedsilo.spec.base import Typed
from fedsilo.spec.settings import AgentSettings
from fedsilo.wire.clients import ENROLMENT_SERVICE
from fedsilo.wire.connection import Backoff, Connection, TurnedDown, persistently

log = logging.getLogger(__name__)

_CALL_SECONDS = 30


class _Stored(Typed):
    """One file, so that the key and the certificate always match."""

    format_version: Literal[1] = 1
    hub: str
    invitation: str
    """The serial number of the one that was used."""

    ca: bytes
    certificate: bytes
    key: bytes


class Identity:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._folder = settings.state / "identity"
        self._file = self._folder / "tls.json"
        self.signing_key_file = self._folder / "signing.key"
        try:
            self._stored: _Stored | None = _Stored.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            self._stored = None
        except ValidationError:
            raise FedsiloError(
                f"{self._file} is damaged. Restore it, or delete it and ask for a new invitation."
            ) from None

    def invitation(self) -> Invitation | None:
        path = self._settings.invitation
        if path is None or (self._stored and not is_present(path)):
            return None
        return Invitation.from_token(path.read_text(errors="replace"))

    def current(self) -> Credentials | None:
        stored = self._stored
        return Credentials(stored.ca, stored.certificate, stored.key) if stored else None

    def credentials(self) -> Credentials:
        current = self.current()
        assert current is not None
        return current

    @property
    def hub(self) -> str:
        known = self._stored or self.invitation()
        if known is None:
            raise FedsiloError("This silo is not enrolled. Set `invitation` in its settings.")
        return self._settings.hub or known.hub

    async def enrol(self) -> None:
        """Use the invitation if it is a new one. Waits until the silo has a certificate."""
        backoff = Backoff(first=2, longest=60)
        while invitation := self._unused_invitation():
            try:
                await self._obtain(invitation.hub, invitation.credentials, _serial(invitation))
            except TurnedDown as refusal:
                ERRORS.labels("enrolment").inc()
                log.error("The invitation was turned down: %s", refusal)
                if self._stored:
                    return
                await backoff.wait()

    async def keep_renewed(self) -> None:
        backoff = Backoff(first=2, longest=60)
        while True:
            assert self._stored is not None
            due = self.credentials().principal.renewal_due
            # In short naps, as a machine that is suspended does not count the time.
            await asyncio.sleep(min(60, max(0.5, (due - datetime.now(UTC)).total_seconds())))
            if datetime.now(UTC) < due:
                continue
            try:
                await self._obtain(self._stored.hub, self.credentials(), self._stored.invitation)
                backoff.reset()
            except (TurnedDown, OSError) as error:
                ERRORS.labels("enrolment").inc()
                log.error("The certificate was not renewed: %s", error)
                await backoff.wait()
                # Kubernetes refreshes a mounted invitation without a restart.
                await self.enrol()

    def _unused_invitation(self) -> Invitation | None:
        invitation = self.invitation()
        if invitation and self._stored and self._stored.invitation == _serial(invitation):
            return None
        return invitation

    async def _obtain(self, hub: str, caller: Credentials, invitation: str) -> None:
        # Kept on disk first, so that a repeat after a crash asks for the same key.
        next_key = self._folder / "next.key"
        if not is_present(next_key):
            write_file(next_key, key_to_pem(new_tls_key()))
        key = key_from_pem(next_key.read_bytes(), ec.EllipticCurvePrivateKey)
        name, role = caller.principal.name, caller.principal.role
        request = make_request(name, key, load_signing_key(self.signing_key_file))
        connection = Connection(self._settings.hub or hub, lambda: caller, use_proxy=True)

        async def ask() -> bytes:
            if caller.principal.expires < datetime.now(UTC):
                raise TurnedDown(
                    f"the {role} certificate has expired, or this machine's clock is wrong. "
                    f"Ask the coordinator to run: fedctl silo invite {name}"
                )
            method = ENROLMENT_SERVICE.methods_by_name["Certify"]
            pem: bytes = (await connection.call(method, request, timeout=_CALL_SECONDS)).pem
            return pem

        try:
            certificate = await persistently(ask, log_no_contact)
        finally:
            await connection.close()
        stored = _Stored(
            hub=hub,
            invitation=invitation,
            ca=caller.ca,
            certificate=certificate,
            key=key_to_pem(key),
        )
        write_file(self._file, stored.model_dump_json().encode())
        self._stored = stored
        next_key.unlink()
        AuditLog(self._settings.state).record(
            "enrolled" if role is Role.INVITATION else "renewed", silo=name, hub=hub
        )
        log.info("Got a certificate that lasts until %s.", self.credentials().principal.expires)


def log_no_contact(reason: str) -> None:
    ERRORS.labels("no_contact").inc()
    log.warning("No contact with the hub (%s). `fedctl agent doctor` finds the cause.", reason)


def _serial(invitation: Invitation) -> str:
    return f"{invitation.credentials.principal.serial:x}"
