"""Who gets in, and what is refused."""

import asyncio
import ssl
from datetime import timedelta

import pytest

from fedsilo.errors import FedsiloError
from fedsilo.identity.authority import Authority
from fedsilo.identity.principal import Role
from fedsilo_serving.portal import cases, main
from fedsilo_serving.portal.api import Api
from serving.portal.site import Caller
from serving.stack import TOOL, picture, until

SECRET = "0123456789abcdef" * 2
VOUCHED = {"X-Forwarded-Email": "Ann@example.org", "X-Fedsilo-Proxy-Secret": SECRET}


async def test_every_route_needs_a_good_token(site):
    wrong = [{}, VOUCHED, {"Authorization": "Bearer fedsilo_é"}, site.user("old", days=-1).headers]
    for route in Api(site.settings, None, None, None).routes():
        path = route.path.removeprefix("/api/v1/").replace("{tool}", TOOL)
        path = path.replace("{position:[0-9]{1,2}}", "0")
        for name in ("case", "upload"):
            path = path.replace(f"{{{name}:[0-9a-f]{{32}}}}", "0" * 32)
        for headers in wrong:
            await site.caller(headers)(route.method, path, expect=401)


async def test_the_proxys_word_counts_only_with_its_secret(site, tmp_path):
    (tmp_path / "proof").write_text(SECRET + "\n")
    await site.restart(proxy={"secretFile": tmp_path / "proof", "curators": ["ANN@example.org"]})
    ann = site.caller(VOUCHED | {"Authorization": "Bearer the-providers-own"})
    me = await ann("GET", "me")
    assert (me["user"], me["curator"]) == ("ann@example.org", True)
    for change in ({"X-Fedsilo-Proxy-Secret": SECRET[:-1]}, {"X-Forwarded-Email": " "}):
        await site.caller(VOUCHED | change)("GET", "me", expect=401)
    await site.caller({"X-Forwarded-Email": "ann@example.org"})("GET", "me", expect=401)
    twice = [("X-Forwarded-Email", "bob@example.org"), *VOUCHED.items()]
    async with site.session.get(f"{site.url}/api/v1/me", headers=twice) as response:
        assert response.status == 401
    # What a form on another site could make the user's browser send through the proxy.
    await ann.ask(picture(), expect=403)
    await ann.ask(picture(), headers={"X-Requested-With": "fedsilo"})
    assert not [name for name in ann.last.headers if name.lower().startswith("access-control")]
    (tmp_path / "proof").write_text("")
    with pytest.raises(FedsiloError, match="32 or more"):
        await site.restart(proxy={"secretFile": tmp_path / "proof"})


async def test_bad_requests_get_their_cause_and_make_no_case(site, caplog, recwarn):
    await site.restart(limits={"mostImages": 2, "mostMegabytes": 1})
    ann = site.user("ann")
    head = b'--b\r\nContent-Disposition: form-data; name="image"; filename="Jane"\r\n\r\n'
    form = {"Content-Type": "multipart/form-data; boundary=b"}

    async def with_no_length():
        yield head + bytes(2_000_000) + b"\r\n--b--\r\n"

    for images, options, status, cause in (
        ([picture(), b"%PDF-1.7"], {}, 422, "not a PNG"),
        ([b""], {}, 422, "empty"),
        (3 * [picture()], {}, 413, "at most 2 images"),
        ([bytes(1_000_001)], {}, 413, "over 1 MB"),
        ([], {"data": with_no_length(), "headers": form}, 413, "over 1 MB"),
        ([picture()], {"words": {"name": "Jane"}}, 400, "unknown field"),
        ([], {"data": picture()}, 415, "multipart/form-data"),
        ([], {"data": head + picture(), "headers": form}, 400, "cut short"),
        ([], {"data": head.replace(b'"Jane"', b"Jane D;;"), "headers": form}, 400, "unknown field"),
        ([], {"data": b"--b--\r\n", "headers": form}, 400, "no image"),
    ):
        assert cause in (await ann.ask(*images, expect=status, **options))["error"]
    await ann("POST", "tools/other/cases", picture(), expect=404)
    assert await ann("GET", "cases") == {"items": []}
    assert "Jane" not in caplog.text + "".join(str(warning.message) for warning in recwarn)

    case = await ann.ask(picture())
    given, path = case["answers"][0]["class"], f"cases/{case['id']}/feedback"
    for feedback in ({}, {"wrong": True, "label": given}, {"wrong": True, "label": "\0"}):
        await ann.mark(case, expect=400, **feedback)
    await ann.mark(case, wrong=True, answer=2, expect=404)
    await ann("PUT", path, data=b"[" * 4000, expect=400)
    await ann("PUT", path, data=b" " * 5000, expect=413)
    assert await ann("GET", f"cases/{case['id']}") == case


async def test_one_user_cannot_take_all_of_the_time_or_the_disk(site):
    await site.restart(limits={"requestsPerMinute": 3, "keptMegabytes": 0})
    ann, bob = site.user("ann"), site.user("bob")
    refusal = await ann.keep(await ann.ask(picture()), picture(), expect=413)
    assert "kept images" in refusal["error"]
    assert not site.kept_files()
    await ann("GET", "me")
    await ann("GET", "me", expect=429)
    assert 0 < int(ann.last.headers["Retry-After"]) <= 20
    await bob("GET", "me")


async def test_cases_come_in_pages(site, monkeypatch):
    monkeypatch.setattr(cases, "PAGE", 2)
    ann = site.user("ann")
    made = [(await ann.ask(picture()))["id"] for _ in range(3)]
    first, rest = await ann("GET", "cases"), await ann("GET", f"cases?before={made[1]}")
    assert [case["id"] for case in first["items"] + rest["items"]] == made[::-1]


async def test_with_no_container_users_are_told_and_keep_their_cases(site):
    ann = site.user("ann")
    case = await ann.ask(picture())
    await site.stack.stop(site.container)
    await site.stack.until_healthy(0)
    assert "not available" in (await ann.ask(picture(), expect=503))["error"]
    await ann.mark(case, wrong=True)


async def test_https_follows_a_renewed_certificate(site, tmp_path, monkeypatch):
    monkeypatch.setattr(main, "_TLS_SECONDS", 0.02)

    def renew():
        issued = Authority.create().issue(Role.HUB, "portal", timedelta(1), ["127.0.0.1"])
        issued.write(tmp_path / "tls")
        return ssl.create_default_context(cadata=issued.ca.decode())

    trust = renew()
    await site.restart(tls=tmp_path / "tls")
    ann = Caller(site.session, f"https://{site.listen}", site.user("ann").headers)
    await ann("GET", "me", ssl=trust)
    trust = renew()

    async def is_trusted():
        (answer,) = await asyncio.gather(ann("GET", "me", ssl=trust), return_exceptions=True)
        return isinstance(answer, dict)

    await until(is_trusted, 20)
