"""What a Silo resource entitles a caller to."""

import base64
from dataclasses import dataclass

import grpc

from fedsilo.cluster.kinds import Object, is_revoked, silo_status
from fedsilo.identity.fingerprint import fingerprint
from fedsilo.identity.principal import Principal, Role
from fedsilo.identity.request import CheckedRequest
from fedsilo.spec.status import SigningRequest, SiloStatus
from fedsilo.wire.server import Denied

_INVITE = "Ask the coordinator to run: fedctl silo invite {}"


@dataclass(frozen=True)
class Entitlement:
    status: SiloStatus
    revoked: bool

    @classmethod
    def of(cls, silo: Object | None) -> Entitlement:
        return cls(silo_status(silo or {}), revoked=silo is None or is_revoked(silo))

    def objection(self, caller: Principal) -> str | None:
        """Raises Denied, with a code that agents retry, for a call that began before a renewal."""
        status, serial = self.status, f"{caller.serial:x}"
        if self.revoked:
            return f"the coordinator has revoked or removed {caller.name}"
        if self.is_latest(caller):
            return None
        if serial != status.previous_serial:
            return f"this certificate is no longer valid. {_INVITE.format(caller.name)}"
        if status.certificate_used:
            raise Denied(grpc.StatusCode.UNAUTHENTICATED, "this certificate has been renewed")
        return None

    def is_latest(self, caller: Principal) -> bool:
        latest = self.status.certificate
        return latest is not None and latest.serial == f"{caller.serial:x}"

    def certificate_for(self, caller: Principal, request: CheckedRequest) -> bytes | None:
        """Nothing until the operator has answered this request."""
        latest, invitation = self.status.certificate, self.status.invitation
        used = (invitation.serial, invitation.used_by) if invitation else None
        if caller.role is Role.INVITATION and used != (f"{caller.serial:x}", request.key_id):
            return None
        if latest and latest.key_id == request.key_id and not self.status.request:
            return latest.pem.encode()
        return None

    def requesting(self, caller: Principal, request: CheckedRequest) -> SiloStatus:
        """The status that asks the operator for this certificate. A repeat changes nothing."""
        status = self.status
        if caller.role is Role.INVITATION:
            status = self._using_invitation(caller, request)
        elif objection := self.objection(caller):
            raise _denied(objection)
        elif fingerprint(request.signing_key) != status.fingerprint:
            raise _denied(f"the signing key has changed. {_INVITE.format(caller.name)}")
        elif status.is_enrolling:
            raise _denied("a new invitation is replacing this certificate")
        is_repeat = status is self.status and request.key_id == self._latest_key(caller.name)
        if is_repeat:
            return status
        content = base64.b64encode(request.content).decode()
        wanted = SigningRequest(content=content, caller=f"{caller.serial:x}")
        return status.model_copy(update={"request": wanted})

    def _using_invitation(self, caller: Principal, request: CheckedRequest) -> SiloStatus:
        invitation, invite = self.status.invitation, _INVITE.format(caller.name)
        if self.revoked or invitation is None or invitation.serial != f"{caller.serial:x}":
            raise _denied(f"this invitation was withdrawn or replaced. {invite}")
        if invitation.used_by is None:
            used = invitation.model_copy(update={"used_by": request.key_id})
            return self.status.model_copy(update={"invitation": used})
        if not invitation.used_by == request.key_id == self._latest_key(caller.name):
            raise _denied(f"this invitation has been used already. {invite}")
        return self.status

    def _latest_key(self, silo: str) -> str | None:
        if pending := self.status.request:
            return CheckedRequest.of(silo, base64.b64decode(pending.content)).key_id
        return self.status.certificate.key_id if self.status.certificate else None


def _denied(message: str) -> Denied:
    return Denied(grpc.StatusCode.PERMISSION_DENIED, message)
