"""`fedctl predict --service`: a client of the portal's API."""

import asyncio
import os
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from fedsilo.errors import FedsiloError
from fedsilo.wording import printable
from fedsilo_cli.output import Format, console, print_data, stderr

_TOKEN_VARIABLE = "FEDSILO_TOKEN"
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def ask(url: str, tool: str | None, images: list[Path], output: Format) -> None:
    """The images are one case."""
    case = asyncio.run(_open_case(_root(url), _token(), tool, images))
    if output is not Format.TEXT:
        return print_data(case, output)
    (answer,) = case["answers"]
    findings = list(zip(map(str, images), answer["images"], strict=True))
    for name, found in findings + [("The case", answer)] * (len(images) > 1):
        line = f"{name}: {found['class']} ({found['probabilities'][found['class']]:.1%})"
        console.print(printable(line), soft_wrap=True)
    facts = [f"Case {case['id']}, model {answer['modelVersion']}.", *answer["notes"]]
    for fact in (*facts, case["intendedUse"]):
        stderr.print(printable(fact), soft_wrap=True)
    return None


def _root(typed: str) -> URL:
    try:
        url = URL(typed.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user:
        raise FedsiloError("Give the portal's address, such as https://portal.example.org.")
    if url.scheme == "http" and url.host not in _THIS_MACHINE:
        raise FedsiloError(
            "Over http the token and the images would travel in the clear. Use https, or "
            "`kubectl port-forward` and http://localhost."
        )
    return url / "api/v1"


def _token() -> str:
    token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isidentifier()):
        raise FedsiloError(f"Put your token, and nothing else, in {_TOKEN_VARIABLE}.")
    return token


async def _open_case(root: URL, token: str, tool: str | None, images: list[Path]) -> Any:
    async def call(method: str, path: str, form: aiohttp.FormData | None = None) -> Any:
        async with session.request(method, root / path, data=form, allow_redirects=False) as got:
            if got.content_type != "application/json":
                raise FedsiloError(
                    f"{root.origin()} answered {got.status}, and not as a portal does. Check the "
                    "address, and that a proxy in front lets tokens and uploads through."
                )
            content = await got.json()
        if not got.ok:
            about = f"{images[content['image']]}: " if "image" in content else ""
            raise FedsiloError(printable(f"{about}{content.get('error', got.reason)}"))
        return content

    headers = {"Authorization": f"Bearer {token}"}
    try:
        # A proxy in the environment is for the way out, and must not get what is not encrypted.
        async with aiohttp.ClientSession(
            headers=headers, trust_env=root.scheme == "https"
        ) as session:
            names = [found["name"] for found in (await call("GET", "tools"))["items"]]
            if tool not in names and (tool or len(names) > 1):
                raise FedsiloError(printable(f"Choose with --tool one of: {', '.join(names)}."))
            most = (await call("GET", "me"))["limits"]["mostMegabytes"]
            if sum(image.stat().st_size for image in images) > most * 10**6:
                raise FedsiloError(f"The service takes {most} MB at once. Send fewer or smaller.")
            form = aiohttp.FormData()
            for image in images:
                # The file's own name may be a patient's, and stays here.
                form.add_field("image", image.read_bytes(), filename="image")
            return await call("POST", f"tools/{tool or names[0]}/cases", form)
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = str(error) or "it timed out"
        raise FedsiloError(f"Cannot reach {root.origin()}: {cause}") from None
