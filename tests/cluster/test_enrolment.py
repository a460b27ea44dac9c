import asyncio
import json
import shlex

import grpc
import pytest

from cluster.hospital import Hospital
from cluster.installation import CHART, eventually, run
from fedsilo.cluster import kinds
from fedsilo.identity.authority import new_tls_key
from fedsilo.identity.invitation import Invitation
from fedsilo.wire.connection import TurnedDown


async def enrolled(site, name):
    hospital = Hospital(site, name)
    return hospital, await hospital.certify(hospital.invitation())


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value


def invite(site, name, *options):
    return Invitation.from_token(site.invite(name, *options)).credentials


def test_the_printed_command_installs_the_hospitals_chart(site):
    answer = json.loads(site.fedctl("silo", "invite", "printed", "-o", "json").stdout)
    assert Invitation.from_token(answer["invitation"]).hub == site.hub_address
    filled = answer["command"].replace("datasets.DATASET", "datasets.slides")
    _, _, release, chart, *options = shlex.split(filled.replace("=CLAIM", "=pathology"))
    rendered = run("helm", "template", release, CHART.parents[1] / chart, *options).stdout
    assert "pathology" in rendered
    assert site.silo("printed").phase == "Invited"


async def test_an_invitation_works_once_and_a_repeat_is_harmless(site):
    hospital, key = Hospital(site, "once"), new_tls_key()
    invitation = hospital.invitation()
    first = await hospital.certify(invitation, key)
    assert await hospital.certify(invitation, key) == first
    with pytest.raises(TurnedDown, match="used already"):
        await Hospital(site, "once").certify(invitation)
    assert await hospital.jobs(first) == {}
    eventually(lambda: not site.child(kinds.SECRET, kinds.SILO, "once"))


async def test_of_several_who_use_one_invitation_at_once_one_gets_through(site):
    invitation = Hospital(site, "race").invitation()
    tries = (Hospital(site, "race").certify(invitation) for _ in range(4))
    answers = await asyncio.gather(*tries, return_exceptions=True)
    assert sorted(type(answer).__name__ for answer in answers) == ["Credentials"] + 3 * [
        "TurnedDown"
    ]


async def test_an_invitation_is_good_for_nothing_but_enrolment(site):
    hospital = Hospital(site, "guest")
    assert "silo certificate" in (await refusal(hospital.jobs(hospital.invitation()))).details()


async def test_the_last_certificate_is_good_until_the_new_one_is_used(site):
    hospital, old = await enrolled(site, "renewing")
    lost = await hospital.certify(old)
    assert await hospital.jobs(old) == {}
    new = await hospital.certify(old)
    assert (await refusal(hospital.jobs(lost))).code() is grpc.StatusCode.PERMISSION_DENIED
    assert await hospital.jobs(new) == {}
    site.until(site.silo, "renewing", certificate_used=True)
    # A code that the agent retries, by then with the new certificate.
    stream = hospital.offers(old)
    with pytest.raises(grpc.aio.AioRpcError, match="UNAUTHENTICATED"):
        async with asyncio.timeout(30):
            async for _ in stream:
                pass


async def test_a_renewal_cannot_change_the_fingerprint(site):
    _, credentials = await enrolled(site, "steady")
    with pytest.raises(TurnedDown, match="signing key has changed"):
        await Hospital(site, "steady").certify(credentials)


async def test_revoking_ends_an_open_stream_and_a_new_invitation_revives_nothing(site):
    hospital, old = await enrolled(site, "revoked")
    stream = hospital.offers(old)
    await anext(stream)
    fingerprint = site.until(site.silo, "revoked", phase="Connected").fingerprint
    site.fedctl("silo", "revoke", "revoked")
    async with asyncio.timeout(10):
        assert "revoked" in (await refusal(anext(stream))).details()
    site.until(site.silo, "revoked", phase="Revoked", connected=False)

    invitation = invite(site, "revoked")
    assert (await refusal(hospital.jobs(old))).code() is grpc.StatusCode.PERMISSION_DENIED
    assert await hospital.jobs(await hospital.certify(invitation)) == {}
    assert site.silo("revoked").fingerprint == fingerprint


async def test_a_new_invitation_voids_the_last_and_once_used_the_old_certificate(site):
    hospital, old = await enrolled(site, "again")
    replaced, latest = invite(site, "again"), invite(site, "again")
    with pytest.raises(TurnedDown, match="replaced"):
        await hospital.certify(replaced)
    assert await hospital.jobs(old) == {}
    await hospital.certify(latest)
    assert "no longer valid" in (await refusal(hospital.jobs(old))).details()


async def test_a_deleted_silo_and_its_namesake_do_not_know_the_certificate(site):
    hospital, old = await enrolled(site, "gone")
    stream = hospital.offers(old)
    await anext(stream)
    site.kubectl("delete", "silo", "gone")
    async with asyncio.timeout(10):
        assert "removed" in (await refusal(anext(stream))).details()
    await enrolled(site, "gone")
    assert "no longer valid" in (await refusal(hospital.jobs(old))).details()


def test_an_unused_invitation_runs_out(site):
    site.add_silo("late", "none", invitation={"id": "first", "validSeconds": 1})
    status = site.until(site.silo, "late", reason="InvitationExpired")
    assert "fedctl silo invite late" in status.message
    assert not site.child(kinds.SECRET, kinds.SILO, "late")
    assert "late: The invitation ran out." in site.fedctl("silo", "list").stderr
