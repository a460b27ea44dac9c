"""What a hospital gets from the coordinator: enough to reach the hub and enrol, once."""

import base64
import json
import re
from dataclasses import dataclass

from fedsilo.errors import FedsiloError
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.principal import Role

_PREFIX = "fedsilo1."


@dataclass(frozen=True)
class Invitation:
    hub: str
    """The hub's public host:port."""

    credentials: Credentials
    """With the role `invitation`, and the silo's name."""

    def token(self) -> str:
        """One word that needs no quoting in a shell, in YAML or in `helm --set`."""
        fields = {name: pem.decode() for name, pem in self.credentials.files().items()}
        encoded = base64.urlsafe_b64encode(json.dumps({"hub": self.hub, **fields}).encode())
        return _PREFIX + encoded.decode().rstrip("=")

    @classmethod
    def from_token(cls, token: str) -> Invitation:
        # Mail programs wrap and quote long words, and Windows adds a byte order mark or UTF-16.
        word = re.sub(r"[^\w.-]", "", token, flags=re.ASCII)
        try:
            fields = json.loads(base64.urlsafe_b64decode(word.removeprefix(_PREFIX) + "=="))
            pems = (fields[name].encode() for name in ("ca.crt", "tls.crt", "tls.key"))
            invitation = cls(fields["hub"], Credentials(*pems))
            if invitation.credentials.principal.role is Role.INVITATION:
                return invitation
        except ValueError, KeyError, TypeError, AttributeError:
            pass
        raise FedsiloError(f"The invitation is cut short or damaged. It starts with {_PREFIX}")
