import textwrap
from datetime import timedelta

import pytest

from fedsilo.errors import FedsiloError
from fedsilo.identity.authority import Authority
from fedsilo.identity.invitation import Invitation
from fedsilo.identity.principal import Role

SENT = Invitation("hub:443", Authority.create().issue(Role.INVITATION, "north", timedelta(1)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_invitation_survives_a_reply_and_an_editor(encoding):
    quoted = textwrap.indent(textwrap.fill(f'"{SENT.token()}"'), "> ")
    assert Invitation.from_token(quoted.encode(encoding).decode(errors="replace")) == SENT


def test_one_that_is_cut_short_is_refused():
    with pytest.raises(FedsiloError, match="cut short"):
        Invitation.from_token(SENT.token()[:-10])
