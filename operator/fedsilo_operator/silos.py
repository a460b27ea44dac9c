"""Reconciles a Silo: its invitation, its certificate and, if it is managed, its agent."""

import base64
import logging
from datetime import datetime, timedelta
from pathlib import Path

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api, ApiError
from fedsilo.cluster.kinds import CONFIG_MAP, DEPLOYMENT, POD, SECRET, SILO, Object
from fedsilo.errors import ReportableError
from fedsilo.identity.fingerprint import fingerprint
from fedsilo.identity.invitation import Invitation
from fedsilo.identity.principal import Principal, Role
from fedsilo.identity.request import CheckedRequest
from fedsilo.spec.base import SpecError, parse
from fedsilo.spec.settings import AgentSettings
from fedsilo.spec.silo import InvitationWanted, Managed, SiloSpec
from fedsilo.spec.status import IssuedInvitation, SiloCertificate, SiloPhase, SiloStatus, now
from fedsilo_operator import children, pods
from fedsilo_operator.diagnosis import STARTING, Obstacle, diagnose, one_line
from fedsilo_operator.reporting import Pass
from fedsilo_operator.settings import OperatorSettings
from fedsilo_operator.signer import Signer

log = logging.getLogger(__name__)

_DATA_FOLDER = Path("/data")
_CALM = {*SiloPhase, STARTING, "NotInvited"}


class SiloPass(Pass[SiloStatus]):
    """One look at one Silo. Whatever it finds, it writes the status at most once."""

    def __init__(self, api: Api, settings: OperatorSettings, signer: Signer, silo: Object) -> None:
        super().__init__(api, SILO, silo, kinds.silo_status(silo))
        self._settings = settings
        self._signer = signer

    def run(self) -> datetime | None:
        """Returns when to look again, if nothing happens before."""
        obstacle, refusal = None, None
        try:
            if kinds.is_revoked(self._resource):
                self._revoke()
            else:
                self._sign()
                spec = parse(SiloSpec, self._resource.get("spec", {}), "The spec")
                obstacle = self._provide(spec)
        except SpecError as error:
            obstacle = Obstacle("InvalidSpec", one_line(error))
        except ApiError as error:
            if not error.is_refusal:
                raise
            obstacle, refusal = Obstacle("KubernetesRefused", str(error)), error
        self._report(obstacle)
        if refusal:
            raise refusal
        held = (self.status.invitation, self.status.certificate)
        return min((item.expires for item in held if item and item.expires > now()), default=None)

    def _revoke(self) -> None:
        # Forgotten for good, so that inviting the silo again does not revive them.
        self._change(invitation=None, request=None, certificate=None, previous_serial=None)
        children.remove(self._api, self._resource, DEPLOYMENT, SECRET)

    def _sign(self) -> None:
        status = self.status
        if status.request is None:
            return
        self._change(request=None)
        try:
            request = CheckedRequest.of(self._name, base64.b64decode(status.request.content))
        except ReportableError, ValueError:
            log.warning("%s: dropped a malformed certificate request", self._name)
            return
        if not _is_entitled(status, request):
            log.warning("%s: dropped a certificate request that nothing entitles", self._name)
            return
        pem = self._signer.authority.certify(
            Role.SILO, self._name, request.tls_key, self._signer.lifetime
        )
        issued = Principal.of(pem)
        self._change(
            certificate=SiloCertificate(
                pem=pem.decode(),
                serial=f"{issued.serial:x}",
                key_id=request.key_id,
                expires=issued.expires,
            ),
            # A new invitation shuts out whoever held the old certificate.
            previous_serial=None if status.is_enrolling else status.request.caller,
            certificate_used=False,
            fingerprint=fingerprint(request.signing_key),
        )

    def _provide(self, spec: SiloSpec) -> Obstacle | None:
        if spec.managed:
            return self._run_agent(spec.managed, spec.invitation)
        children.remove(self._api, self._resource, DEPLOYMENT, CONFIG_MAP)
        issued, wanted = self.status.invitation, spec.invitation
        if wanted and (issued is None or issued.id != wanted.id):
            self._invite(wanted)
        elif wanted and issued and issued.used_by is None and issued.expires > now():
            if not self._secret_holds(issued):
                self._invite(wanted)
        else:
            if wanted is None:
                self._change(invitation=None)
            children.remove(self._api, self._resource, SECRET)
        return None

    def _run_agent(self, managed: Managed, asked: InvitationWanted | None) -> Obstacle | None:
        settings = self._agent_settings(managed)
        workload = pods.Workload(
            self._resource,
            "agent",
            managed,
            self._settings.pods,
            data={_DATA_FOLDER / name: data.claim_name for name, data in managed.datasets.items()},
            env={"FEDSILO_AGENT_SETTINGS": str(pods.SETTINGS_FILE)},
        )
        # An agent on a new volume has no keys, and so needs a new invitation.
        claim = self._api.find(kinds.CLAIM, kinds.child_name(self._resource))
        volume = workload.ensure_claim(self._api, claim)["metadata"]["uid"]
        wanted = InvitationWanted(id=children.short_digest([volume, asked and asked.id]))
        issued = self.status.invitation
        if not (issued and issued.id == wanted.id and self._can_enrol_with(issued)):
            issued = self._invite(wanted)
        deployment = workload.ensure_running(self._api, settings, restart_on=issued.serial)
        found = self._api.all(POD, labelSelector=kinds.owned_by(self._resource))
        return diagnose("agent", deployment, found)

    def _agent_settings(self, managed: Managed) -> AgentSettings:
        datasets = {
            name: data.source(_DATA_FOLDER / name).model_dump()
            for name, data in managed.datasets.items()
        }
        fields = {
            "state": pods.STATE_FOLDER,
            "invitation": pods.SECRET_FOLDER / kinds.INVITATION_KEY,
            "hub": self._settings.hub.address,
            "datasets": datasets,
            "approval": {"everyJob": True},
            "weights": pods.weights_source(self._settings.pods),
            "threads": pods.threads_for(managed.resources),
            "metricsPort": pods.METRICS_PORT,
        }
        return parse(AgentSettings, fields, "spec.managed")

    def _can_enrol_with(self, issued: IssuedInvitation) -> bool:
        is_live = self.status.is_enrolled if issued.used_by else issued.expires > now()
        return is_live and self._secret_holds(issued)

    def _secret_holds(self, issued: IssuedInvitation) -> bool:
        files = kinds.secret_files(self._api.find(SECRET, kinds.child_name(self._resource)) or {})
        return files.get("serial") == issued.serial.encode() and kinds.INVITATION_KEY in files

    def _invite(self, wanted: InvitationWanted) -> IssuedInvitation:
        lifetime = timedelta(seconds=wanted.valid_seconds)
        credentials = self._signer.authority.issue(Role.INVITATION, self._name, lifetime)
        principal = credentials.principal
        issued = IssuedInvitation(
            id=wanted.id, serial=f"{principal.serial:x}", expires=principal.expires
        )
        token = Invitation(self._settings.hub.public_address, credentials).token()
        files = {kinds.INVITATION_KEY: token.encode(), "serial": issued.serial.encode()}
        secret = children.secret(children.child_metadata(self._resource), files)
        children.ensure(self._api, SECRET, secret)
        self._change(invitation=issued)
        return issued

    def _report(self, obstacle: Obstacle | None) -> None:
        before = self._recorded
        phase, reason, message = self._situation()
        if obstacle and not (phase is SiloPhase.CONNECTED and obstacle.reason == STARTING):
            reason, message = obstacle.reason, obstacle.message
        answers = {
            "Enrolled": (self.status.is_enrolled, phase.value, ""),
            "Ready": (phase is SiloPhase.CONNECTED, reason, message),
        }
        self._change(phase=phase, reason=reason, message=message)
        if before.fingerprint not in (None, self.status.fingerprint):
            news = (
                f"The fingerprint was {before.fingerprint} and is {self.status.fingerprint}. "
                "The silo cannot rejoin jobs that it had enlisted in."
            )
            self._note("NewFingerprint", news, warning=True)
        is_lost = (before.phase, phase) == (SiloPhase.CONNECTED, SiloPhase.OFFLINE)
        self._record(answers, warning=is_lost or reason not in _CALM)

    def _situation(self) -> tuple[SiloPhase, str, str]:
        status, invite = self.status, f"Run: fedctl silo invite {self._name}"
        unused = status.invitation if status.invitation and not status.invitation.used_by else None
        if kinds.is_revoked(self._resource):
            return SiloPhase.REVOKED, "Revoked", "The hub refuses this silo."
        if status.is_enrolled and status.connected:
            return SiloPhase.CONNECTED, "Connected", "The agent is connected."
        if status.is_enrolled:
            return SiloPhase.OFFLINE, "Offline", "The agent is not connected to the hub."
        if unused and unused.expires > now():
            return SiloPhase.INVITED, "Invited", "Waiting for the agent to enrol."
        if unused:
            return SiloPhase.EXPIRED, "InvitationExpired", f"The invitation ran out. {invite}"
        if status.certificate:
            return SiloPhase.EXPIRED, "CertificateExpired", f"The certificate ran out. {invite}"
        return SiloPhase.PENDING, "NotInvited", invite


def _is_entitled(status: SiloStatus, request: CheckedRequest) -> bool:
    """The hub has checked all this, but only the operator signs."""
    assert status.request is not None
    if status.is_enrolling:
        return status.invitation is not None and status.invitation.used_by == request.key_id
    good = (status.certificate.serial, status.previous_serial) if status.certificate else ()
    return status.request.caller in good and fingerprint(request.signing_key) == status.fingerprint
