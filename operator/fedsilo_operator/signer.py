"""The federation's CA, and the certificates of the coordinator's own parts."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from fedsilo.addresses import host_and_port
from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api
from fedsilo.cluster.kinds import SECRET, SILO, Object, name_of, secret_files
from fedsilo.errors import FedsiloError
from fedsilo.identity.authority import Authority
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.pem import key_to_pem
from fedsilo.identity.principal import Role
from fedsilo_operator import children
from fedsilo_operator.settings import OperatorSettings

log = logging.getLogger(__name__)

CA_SECRET = "fedsilo-ca"
HUB_SECRET = "fedsilo-hub-tls"
_HOSTS_KEY = "hosts"


def host_of(address: str) -> str:
    return host_and_port(address)[0]


class Signer:
    def __init__(self, api: Api, settings: OperatorSettings) -> None:
        self.lifetime = timedelta(seconds=settings.certificate_seconds)
        self._api = api
        self._hub = settings.hub
        self._own: Credentials | None = None
        found = api.find(SECRET, CA_SECRET)
        self.authority = _read(found) if found else self._first_authority()
        self.reconcile()

    def reconcile(self) -> datetime:
        """Mend the CA's Secret and the hub's. Returns when to look again."""
        if found := self._api.find(SECRET, CA_SECRET):
            self.authority = _read(found)
        else:
            # It has no owner and is no part of the chart, so it outlives both.
            metadata = {"name": CA_SECRET, "labels": children.labels("operator")}
            pems = {
                "ca.crt": self.authority.certificate_pem,
                "ca.key": key_to_pem(self.authority.key),
            }
            self._api.create(SECRET, children.secret(metadata, pems))
            log.info("Wrote the CA to the Secret %s. Keep a copy of it.", CA_SECRET)
        hub = self._hub
        hosts = sorted({host_of(hub.address), host_of(hub.public_address), *hub.other_hosts})
        metadata = {"name": HUB_SECRET, "labels": children.labels("hub")}
        return self.ensure_credentials(metadata, Role.HUB, "hub", hosts)

    def ensure_credentials(
        self, metadata: Object, role: Role, name: str, hosts: Sequence[str]
    ) -> datetime:
        """Keep a Secret filled with a good certificate. Returns when it is due for renewal."""
        files = secret_files(self._api.find(SECRET, metadata["name"]) or {})
        listed = " ".join(hosts).encode()
        held = Credentials(*(files.get(key, b"") for key in ("ca.crt", "tls.crt", "tls.key")))
        if files.get(_HOSTS_KEY) != listed or not self._is_good(held):
            held = self.authority.issue(role, name, self.lifetime, hosts)
        wanted = children.secret(metadata, held.files() | {_HOSTS_KEY: listed})
        children.ensure(self._api, SECRET, wanted)
        return held.principal.renewal_due

    def credentials(self) -> Credentials:
        """The operator's own, for aggregators. They never leave its memory."""
        if self._own is None or not self._is_good(self._own):
            self._own = self.authority.issue(Role.COORDINATOR, "operator", self.lifetime)
        return self._own

    def _is_good(self, held: Credentials) -> bool:
        try:
            is_fresh = datetime.now(UTC) < held.principal.renewal_due
        except ValueError:
            return False
        return is_fresh and bool(held.key) and held.ca == self.authority.certificate_pem

    def _first_authority(self) -> Authority:
        trusting = [
            name_of(silo)
            for silo in self._api.all(SILO)
            if kinds.silo_status(silo).certificate and not kinds.is_revoked(silo)
        ]
        if trusting:
            raise FedsiloError(
                f"The Secret {CA_SECRET} is gone, and these silos trust only that CA: "
                f"{', '.join(trusting)}. Restore it from your backup. Or, to start afresh, "
                "run `fedctl silo revoke` on each and invite them again."
            )
        return Authority.create()


def _read(secret: Object) -> Authority:
    files = secret_files(secret)
    try:
        return Authority.from_pem(files["ca.key"], files["ca.crt"])
    except KeyError, ValueError, FedsiloError:
        raise FedsiloError(f"The Secret {CA_SECRET} is damaged. Restore it.") from None
