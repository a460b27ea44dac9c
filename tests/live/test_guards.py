"""What the hub and the aggregator refuse, and what silos refuse of an aggregator that lies."""

import asyncio
from datetime import timedelta

import grpc
import pytest
import torch
from safetensors.torch import save_file

from fedsilo.identity.authority import Authority
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.principal import Role
from fedsilo.secure_sum.charter import enlist, offer
from fedsilo.secure_sum.envelope import PROTOCOL_VERSION, Signer
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import COORDINATOR_SERVICE, HUB_SERVICE, JOB_SERVICE
from fedsilo.wire.connection import Connection
from fedsilo.wire.options import JOB_KEY, MAX_MESSAGE_BYTES, SILO_KEY
from fedsilo_aggregator.models import START_FILE
from fedsilo_hub.limits import MOST_OPEN_CALLS
from jobs import make_signers

Code = grpc.StatusCode
POST = JOB_SERVICE.methods_by_name["Post"]
GREET = HUB_SERVICE.methods_by_name["Greet"]
HELLO = pb.Hello(protocol_version=PROTOCOL_VERSION)


def issue(live, role, name, lifetime=timedelta(1)):
    return live.federation.authority.issue(role, name, lifetime)


async def answer(live, credentials, method, request, *, at="hub", **metadata):
    connection = Connection(f"127.0.0.1:{live.ports[at]}", lambda: credentials)
    metadata = {JOB_KEY: live.federation.uid, **metadata}
    try:
        call = connection.call(
            method, request, list(metadata.items()), raw=isinstance(request, bytes), timeout=30
        )
        await (call.read() if method.server_streaming else call)
        return Code.OK, ""
    except grpc.aio.AioRpcError as error:
        return error.code(), error.details()
    finally:
        await connection.close()


@pytest.fixture
def live(federation):
    return federation().start_coordinator()


async def test_only_a_members_own_certificate_gets_in(live):
    member, posting = issue(live, Role.SILO, "silo-1"), pb.Posting()
    assert (await answer(live, member, POST, posting))[0] is Code.OK

    foreign = Authority.create().issue(Role.SILO, "silo-1", timedelta(1))
    expired = issue(live, Role.SILO, "silo-1", timedelta(seconds=-60))
    no_certificate = Credentials(member.ca, None, None)
    for at in ("hub", "aggregator"):
        for caller in (
            no_certificate,
            Credentials(member.ca, foreign.certificate, foreign.key),
            expired,
        ):
            assert (await answer(live, caller, POST, posting, at=at))[0] is Code.UNAVAILABLE
        async with grpc.aio.insecure_channel(
            f"127.0.0.1:{live.ports[at]}", [("grpc.enable_http_proxy", 0)]
        ) as plain:
            with pytest.raises(grpc.aio.AioRpcError, match="UNAVAILABLE"):
                await plain.unary_unary("/fedsilo.v1.JobService/Post")(b"", timeout=30)

    as_another = {SILO_KEY: "silo-2"}
    fetch = COORDINATOR_SERVICE.methods_by_name["Fetch"]
    for denied in (
        answer(live, member, POST, posting, **as_another),
        answer(live, member, POST, posting, at="aggregator", **as_another),
        answer(live, member, POST, posting, **{JOB_KEY: "another-job"}),
        answer(live, member, fetch, pb.Blob(name="model.safetensors"), at="aggregator"),
        answer(live, issue(live, Role.SILO, "stranger"), POST, posting),
        answer(live, issue(live, Role.INVITATION, "silo-1"), POST, posting),
        answer(live, issue(live, Role.INVITATION, "silo-1"), GREET, HELLO),
    ):
        assert (await denied)[0] is Code.PERMISSION_DENIED

    job = offer(live.federation.uid, "study", live.terms)
    forged = pb.Posting(enlistment=enlist(job, Signer("silo-2", make_signers(1)[0].key), 10))
    code, details = await answer(live, member, POST, forged)
    assert (code, details) == (Code.INVALID_ARGUMENT, "silo-1 enlisted under another silo's name")


@pytest.mark.parametrize(
    ("version", "who"), [(0, "hospital"), (PROTOCOL_VERSION + 1, "coordinator")]
)
async def test_another_protocol_version_is_told_who_must_upgrade(live, version, who):
    watch, hello = HUB_SERVICE.methods_by_name["WatchOffers"], pb.Hello(protocol_version=version)
    _, details = await answer(live, issue(live, Role.SILO, "silo-1"), watch, hello)
    assert f"the {who} must upgrade" in details


async def test_bad_and_excessive_calls_are_refused_and_the_sum_is_unharmed(live):
    gate = live.hold("silo-1", 1)
    for name in live.names:
        live.start(name)
    await asyncio.to_thread(
        live.wait,
        lambda: (
            live.progress and [s.state for s in live.progress.silos] == ["Working", *["Ready"] * 3]
        ),
    )
    waiting, done = issue(live, Role.SILO, "silo-1"), issue(live, Role.SILO, "silo-2")

    async def upload(caller, name, size, offset=0):
        chunks = iter([pb.Chunk(blob=pb.Blob(name=name, offset=offset), data=bytes(size))])
        return await answer(live, caller, JOB_SERVICE.methods_by_name["Upload"], chunks)

    for stale in ("upload-1", "upload-3", "sum-2", "model-1", "../record.json"):
        assert (await upload(waiting, stale, 10))[0] is Code.INVALID_ARGUMENT
    assert (await upload(done, "upload-2", 10))[0] is Code.INVALID_ARGUMENT
    assert "larger than this step allows" in (await upload(waiting, "upload-2", 8 << 20))[1]
    assert (await upload(waiting, "upload-2", 10, offset=99))[0] is Code.ABORTED
    for private in ("upload-2", "upload-2.silo-2", "../record.json"):
        download = JOB_SERVICE.methods_by_name["Download"]
        assert (await answer(live, waiting, download, pb.Blob(name=private)))[
            0
        ] is Code.INVALID_ARGUMENT
    assert (await answer(live, done, POST, b"\xff" * 50))[0] is not Code.OK
    assert (await answer(live, done, POST, bytes(MAX_MESSAGE_BYTES + 1)))[0] is not Code.OK

    flooding = Connection(f"127.0.0.1:{live.ports['hub']}", lambda: done)
    streams = [
        flooding.call(HUB_SERVICE.methods_by_name["WatchOffers"], HELLO)
        for _ in range(MOST_OPEN_CALLS + 20)
    ]
    answers = await asyncio.gather(*(stream.read() for stream in streams), return_exceptions=True)
    refused = [each.code() for each in answers if isinstance(each, grpc.aio.AioRpcError)]
    assert len(refused) >= 20
    assert set(refused) == {Code.RESOURCE_EXHAUSTED}
    assert (await answer(live, waiting, GREET, HELLO))[0] is Code.OK
    await flooding.close()

    gate.touch()
    result = await asyncio.to_thread(live.finish)
    assert result["rounds"][0]["contributors"] == live.names
    live.assert_sound()


def test_a_starting_model_is_refused_if_too_large_or_not_the_approved_one(federation):
    live = federation(3).start_coordinator()
    live.wait_for_phase("Enlisting")
    start = live.workspace.aggregator / START_FILE
    start.write_bytes(start.read_bytes() + bytes(1 << 20))
    # Of a type that NumPy lacks, and as if it had been downloaded.
    kept = live.job_folder("silo-2").start
    kept.parent.mkdir(parents=True)
    save_file({"weights": torch.ones(2, dtype=torch.bfloat16)}, kept)
    for name in live.names:
        live.start(name)
    assert "start is larger than" in live.wait_for_state("silo-1", "Blocked").message
    assert not live.job_folder("silo-1").start.exists()
    live.wait_for_state("silo-2", "Blocked")
    assert "not the approved one" in live.wait(lambda: live.audit("silo-2", "refused"))[0]["reason"]


def test_a_malformed_contribution_harms_only_its_sender(federation):
    live = federation(job={"rounds": 2})
    live.hooks["silo-3"].append(("at_posting", "contribution", 1, "garble"))
    first, second = live.start_all().finish()["rounds"]
    assert (first["attempts"], first["contributors"]) == (1, ["silo-1", "silo-2", "silo-4"])
    assert second["contributors"] == live.names
    live.assert_sound()


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        ("shrunken roster", "2 sealing keys are fewer than 3"),
        ("swapped sealing key", "is forged, or belongs elsewhere"),
        ("two contributor sets", "other silos were shown other contributors"),
        ("another set on retry", "this step was unlocked for other contributors"),
        ("replay", "is forged, or belongs elsewhere"),
    ],
)
def test_silos_refuse_a_lying_aggregator_and_their_audit_logs_say_why(federation, move, reason):
    live = federation(job={"rounds": 1})
    live.hooks["aggregator"] += [("lie", move), ("accept_any_vote",)]
    live.start_all().finish()
    refusers = [
        n for n in live.names if any(reason in e["reason"] for e in live.audit(n, "refused"))
    ]
    # Once two of four have refused, the attempt is over before the others hear the lie.
    assert len(refusers) >= 2
    for name in live.names:
        unlocked = [
            e["contributors"] for e in live.audit(name, "unlocked") if e["step"] == "round 1"
        ]
        assert {tuple(contributors) for contributors in unlocked} <= {tuple(live.names)}
    live.assert_sound()
