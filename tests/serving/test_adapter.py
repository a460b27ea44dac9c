"""What the adapter makes of a third party that misbehaves. peers/ has a real one."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from fedsilo.errors import FedsiloError
from fedsilo_serving.adapter import read_server_token
from fedsilo_serving.answers import Reason, Refused
from serving.stack import TOOL, picture


async def client_of(stack, response):
    async def reply(_):
        return web.json_response(response)

    application = web.Application()
    application.add_routes([web.route("*", "/v2/models/lesions/{call}", reply)])
    server = await stack.enter_async_context(Server(application))
    fields = {"model": "lesions", "classes": ["a", "b"], "preprocessing": {"size": 8}}
    url = str(server.make_url(""))
    return await stack.scheduler([stack.adapter(url=url, output_kind="probabilities", **fields)])


async def test_only_numbers_are_passed_on(stack):
    outputs = [{"name": "p", "data": [[0.25, 0.75]]}]
    client = await client_of(stack, {"model_version": "see evil.example", "outputs": outputs})
    answer = await client.ask(TOOL, [picture()], heat_maps=True)
    assert (answer.case.label, answer.case.probabilities) == ("b", {"a": 0.25, "b": 0.75})
    assert (answer.model.version, answer.images[0].heat_map) == ("lesions", None)


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        ([2.5, -1.5], "Check outputKind"),
        ([0.2, 0.3, 0.5], "Check classes"),
        ([float("nan"), 1], "Check classes"),
        (["see evil.example", "b"], "Check output."),
    ],
)
async def test_a_senseless_output_is_no_answer(stack, caplog, data, advice):
    client = await client_of(stack, {"outputs": [{"name": "p", "data": data}]})
    with pytest.raises(Refused) as refusal:
        await client.ask(TOOL, [picture()])
    assert refusal.value.reason is Reason.FAILED
    assert advice in caplog.text


@pytest.mark.parametrize("content", ["abc".encode("utf-16"), b"```\nabc\n```", b""])
def test_a_token_file_that_is_no_token_is_refused(tmp_path, content):
    (path := tmp_path / "token").write_text("abc\r\n", encoding="utf-8-sig")
    assert read_server_token(path) == "abc"
    path.write_bytes(content)
    with pytest.raises(FedsiloError, match="on one line and in UTF-8"):
        read_server_token(path)
