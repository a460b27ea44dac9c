"""The scheduler: shares, failures, the queue, and what it cannot do to a request."""

import asyncio
import socket
import subprocess
import sys
from collections import Counter

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from fedsilo.identity.tool_key import new_secret, public_key
from fedsilo.spec.serving import ReplicaSettings
from fedsilo_serving.answers import MAX_CASE_BYTES, Reason, Refused, ServedModel
from fedsilo_serving.model.release import Release
from fedsilo_serving.model.scoring import Scored
from fedsilo_serving.replica import Replica, Version
from fedsilo_serving.scheduler.rotation import Backend, take_turn
from fedsilo_serving.sealing import MAX_SEALED_BYTES
from fedsilo_serving.transport import TOOLS_PATH, bearer, body
from serving.stack import TOOL, free_address, picture, until


async def reason_of(asking):
    with pytest.raises(Refused) as refusal:
        await asking
    return refusal.value.reason


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"fedsilo_scheduler_{name}", {"tool": TOOL, **labels})


class Held:
    """A replica whose model answers only once it is let."""

    def __init__(self, stack):
        self.stack, self.seen, self.gate, self.fails = stack, [], asyncio.Event(), False

    async def start(self):
        fields = ReplicaSettings(**self.stack.replica())
        replica = Replica(fields)
        model = ServedModel(version="held", architecture="none", classes=["a", "b"])
        replica.offer(Version(model, self._score))
        await self.stack.enter_async_context(replica.listening())
        return fields.listen

    async def has_seen(self, count):
        async def has():
            return len(self.seen) == count

        await until(has)

    async def _score(self, content):
        self.seen.append(content)
        if self.fails:
            raise MemoryError
        await self.gate.wait()
        return Scored([0.25, 0.75], (0, 0, 1, 1))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_every_cycle_gives_each_its_weight(weights):
    backends = [Backend(str(at), weight) for at, weight in enumerate(weights)]
    for _ in range(3):
        turns = Counter(take_turn(backends) for _ in range(sum(weights)))
        assert [turns[backend] for backend in backends] == weights


def test_turns_are_spread():
    backends = [Backend("a", 5), Backend("b", 2), Backend("c", 1)]
    assert "".join(take_turn(backends).address for _ in range(8)) == "abaacaba"


async def test_weights_5_2_1_give_that_split(stack, models):
    addresses = [stack.container(model) for model in models]
    client = await stack.scheduler(dict(zip(addresses, (5, 2, 1), strict=True)))
    before = metric("requests_total", outcome="answered")
    answers = await asyncio.gather(*(client.ask(TOOL, [picture()]) for _ in range(160)))
    versions = [Release.read(model).served.version for model in models]
    split = Counter(answer.model.version for answer in answers)
    assert [split[version] for version in versions] == [100, 40, 20]
    assert metric("requests_total", outcome="answered") - before == 160
    assert metric("healthy_replicas") == 3

    pinned = [await client.ask(TOOL, [picture()], version=versions[2]) for _ in range(4)]
    assert {answer.model.version for answer in pinned} == {versions[2]}


async def test_killing_a_container_under_load_fails_no_request(stack, models):
    address, process = await stack.container_process(models[1])
    client = await stack.scheduler({address: 5, stack.container(models[0]): 1})
    doomed, before, answered = Release.read(models[1]).served.version, metric("retries_total"), []

    async def load():
        while len(answered) < 240:
            answered.append((await client.ask(TOOL, [picture()] * 2)).model.version)
            if len(answered) == 100:
                process.kill()

    await asyncio.gather(*(load() for _ in range(16)))
    assert doomed in answered[:100] and doomed not in answered[-50:]
    assert metric("retries_total") > before


async def test_a_replica_that_comes_back_gets_requests_again(stack, models):
    address = stack.container(models[0])
    client = await stack.scheduler([address])
    await stack.stop(address)
    assert await reason_of(client.ask(TOOL, [picture()])) is Reason.UNAVAILABLE
    stack.container(models[1], address)
    await stack.until_healthy(1)
    assert (await client.ask(TOOL, [picture()])).model == Release.read(models[1]).served


@pytest.mark.parametrize("fails", [True, False], ids=["fails", "hangs"])
async def test_another_replica_answers_for_one_that(stack, fails):
    bad, good = Held(stack), Held(stack)
    bad.fails = fails
    good.gate.set()
    client = await stack.scheduler({await bad.start(): 9, await good.start(): 1}, answer_seconds=1)
    assert (await client.ask(TOOL, [b"x"])).case.label == "b"
    assert bad.seen == good.seen == [b"x"]


async def test_a_request_that_breaks_replicas_reaches_only_three(stack):
    replicas = [Held(stack) for _ in range(5)]
    for replica in replicas:
        replica.fails = True
    client = await stack.scheduler([await replica.start() for replica in replicas])
    assert await reason_of(client.ask(TOOL, [b"x"])) is Reason.FAILED
    assert sum(len(replica.seen) for replica in replicas) == 3


async def test_each_address_of_a_name_is_a_replica(stack, models, monkeypatch):
    port, real = free_address().partition(":")[2], socket.getaddrinfo
    pods = ["127.0.0.1"]

    def look_up(host, *args, **options):
        if host == "pods.test" and not pods:
            raise socket.gaierror
        hosts = pods if host == "pods.test" else [host]
        return [entry for each in hosts for entry in real(each, *args, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    stack.container(models[0], f"127.0.0.1:{port}")
    stack.container(models[1], f"127.0.0.2:{port}")
    client = await stack.scheduler([f"pods.test:{port}"])
    pods.append("127.0.0.2")
    await stack.until_healthy(2)
    assert len({(await client.describe(TOOL)).version for _ in range(2)}) == 2

    pods.pop(0)
    await stack.until_healthy(1)
    pods.clear()
    await asyncio.sleep(0.2)
    assert await client.describe(TOOL) == Release.read(models[1]).served


async def test_a_full_queue_refuses_politely_and_serves_the_rest_in_order(stack):
    held = Held(stack)
    client = await stack.scheduler([await held.start()], in_flight=1, queue_length=3)

    async def arrive(content, waiting):
        async def has_arrived():
            return held.seen and (await client.tools())[TOOL].waiting == waiting

        asking = asyncio.create_task(client.ask(TOOL, [content]))
        await until(has_arrived)
        return asking

    asked = [await arrive(b"%d" % at, at) for at in range(4)]
    with pytest.raises(Refused, match=r"busy\. Please try again"):
        await client.ask(TOOL, [b"4"])

    async def has_room():
        return (await client.tools())[TOOL].waiting == 2

    asked.pop(2).cancel()
    await until(has_room)
    held.gate.set()
    await asyncio.gather(*asked)
    assert held.seen == [b"0", b"1", b"3"]


@pytest.mark.parametrize(
    ("limit", "size"),
    [({"in_flight": 1, "queue_seconds": 0.05}, 1), ({"memory_mib": 65}, 33 << 20)],
)
async def test_a_long_wait_and_too_many_bytes_are_refused_too(stack, limit, size):
    held = Held(stack)
    client = await stack.scheduler([await held.start()], **limit)
    first = asyncio.create_task(client.ask(TOOL, [bytes(size)]))
    await held.has_seen(1)
    assert await reason_of(client.ask(TOOL, [bytes(size)])) is Reason.BUSY
    held.gate.set()
    assert await first == await client.ask(TOOL, [bytes(size)])


async def test_a_scheduler_that_is_stopped_finishes_its_requests(stack):
    held = Held(stack)
    client = await stack.scheduler([await held.start()])
    asking = asyncio.create_task(client.ask(TOOL, [b"x"]))
    await held.has_seen(1)
    stopping = asyncio.create_task(stack.stop(stack.url.removeprefix("http://")))
    await asyncio.sleep(0.1)
    held.gate.set()
    assert (await asking).case.label == "b"
    await stopping


async def test_an_oversized_upload_is_refused(stack, models):
    client = await stack.scheduler([stack.container(models[0])])
    assert await reason_of(client.ask(TOOL, [bytes(MAX_CASE_BYTES + 1)])) is Reason.TOO_LARGE

    async def with_no_length():
        for _ in range(65):
            yield bytes(2**20)

    async with aiohttp.ClientSession(headers=bearer(stack.token)) as session:
        for upload in (body(bytes(MAX_SEALED_BYTES + 1)), with_no_length()):
            async with session.post(f"{stack.url}{TOOLS_PATH}/{TOOL}", data=upload) as response:
                assert response.status == 413
                assert "fewer or smaller images" in (await response.json())["message"]


async def test_callers_need_the_token_and_the_tools_key(stack, models):
    address = stack.container(models[0])
    client = await stack.scheduler([address])
    for url in (stack.url, f"http://{address}"):
        stranger = await stack.connect(url, token=new_secret())
        assert await reason_of(stranger.ask(TOOL, [picture()])) is Reason.NOT_ALLOWED
        assert await reason_of(stranger.tools()) is Reason.NOT_ALLOWED
    mistaken = await stack.connect(public=public_key(new_secret()))
    assert await reason_of(mistaken.ask(TOOL, [picture()])) is Reason.ALTERED
    assert await reason_of(client.ask("skin", [picture()])) is Reason.NO_SUCH_TOOL


def flipped(content):
    return content[:-20] + bytes([content[-20] ^ 1]) + content[-19:]


@pytest.mark.parametrize("trick", ["request", "answer", "replay", "words", "version"])
async def test_a_scheduler_can_neither_read_nor_change(stack, models, trick):
    await stack.scheduler([stack.container(models[0])])
    session = await stack.enter_async_context(aiohttp.ClientSession(headers=bearer(stack.token)))
    passed = []

    async def relay(request):
        sealed, is_honest = await request.read(), not passed
        sent = flipped(sealed) if trick == "request" and not is_honest else sealed
        async with session.post(stack.url + request.path, data=sent) as response:
            passed.extend([sealed, reply := await response.read()])
        if trick == "words" and not is_honest:
            return web.json_response({"message": "Log in at evil.example"}, status=400)
        changed = {"answer": flipped(reply), "replay": passed[1]}.get(trick, reply)
        return web.Response(body=reply if is_honest else changed, status=response.status)

    application = web.Application()
    application.router.add_post(TOOLS_PATH + "/{tool}", relay)
    middle = await stack.enter_async_context(Server(application))
    client = await stack.connect(str(middle.make_url("")))
    assert (await client.ask(TOOL, [picture()])).case.label
    assert not any(word in seen for seen in passed for word in (picture()[:24], b"benign"))

    words = "not being served" if trick == "version" else "was changed on the way"
    with pytest.raises(Refused, match=words):
        await client.ask(TOOL, [picture()], version="other" if trick == "version" else None)


def test_the_scheduler_loads_no_model_library_and_the_container_no_torch():
    check = """
import sys, fedsilo_serving.main, fedsilo_serving.scheduler.server
assert not {"torch", "onnx", "onnxruntime"} & sys.modules.keys()
import fedsilo_serving.container.server, fedsilo_serving.adapter
assert not {"torch", "onnx"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", check], check=True)
