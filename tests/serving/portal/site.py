"""A real portal in front of a real scheduler and model container."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta

import aiohttp

from fedsilo.spec.portal import PortalSettings
from fedsilo_serving.portal.database import open_database
from fedsilo_serving.portal.main import running
from fedsilo_serving.portal.tokens import Tokens, User
from serving.stack import TOOL, free_address, until


class Caller:
    def __init__(self, session, url, headers):
        self.session, self.url, self.headers = session, url, headers

    async def __call__(self, method, path, *images, expect=None, words=(), **options):
        """The answer's content. `last` is then the response."""
        if images:
            options["data"] = form = aiohttp.FormData(dict(words))
            for image in images:
                form.add_field("image", image, filename="Doe-Jane-1961.png")
        headers = self.headers | options.pop("headers", {})
        url = f"{self.url}/api/v1/{path}"
        async with self.session.request(method, url, headers=headers, **options) as self.last:
            last = self.last
            content = await (last.json() if "json" in last.content_type else last.read())
        assert last.status == expect if expect else last.ok, (last.status, content)
        return content

    async def ask(self, *images, **options):
        return await self("POST", f"tools/{TOOL}/cases", *images, **options)

    async def mark(self, case, expect=None, **feedback):
        return await self("PUT", f"cases/{case['id']}/feedback", json=feedback, expect=expect)

    async def keep(self, case, *images, **options):
        return await self("PUT", f"cases/{case['id']}/images", *images, **options)

    async def upload(self, *images, expect=None, **words):
        return await self("POST", f"datasets/{TOOL}/uploads", *images, words=words, expect=expect)


class Site:
    def __init__(self, stack, database_url=None):
        self.stack, self.state = stack, stack.folder / "portal"
        self.listen = free_address()
        self.url = f"http://{self.listen}"
        self.dataset = self.state / "datasets" / TOOL
        self._link, self._portal = stack.folder / "served", AsyncExitStack()
        self._database = database_url and stack.folder / "url"
        if database_url:
            self._database.write_text(database_url + "\n")
        stack.push_async_callback(self._portal.aclose)

    async def start(self, model, **changes):
        self._link.symlink_to(model)
        self.container = self.stack.container(self._link)
        await self.stack.scheduler([self.container])
        self.session = await self.stack.enter_async_context(aiohttp.ClientSession())
        await self.restart(**changes)
        return self

    async def restart(self, **changes):
        await self._portal.aclose()
        shown = {"publicKey": self.stack.public, "title": "Breast histology"}
        usual = self.stack.listener(self.listen) | {
            "state": self.state,
            "scheduler": self.stack.url.removeprefix("http://"),
            "tools": {TOOL: shown},
            "poll_seconds": 0.02,
            "database_url_file": self._database,
        }
        self.settings = PortalSettings(**usual | changes)
        started = asyncio.Future()

        # In a task of its own, as fixtures start and end in different ones.
        async def serve():
            async with running(self.settings) as tools:
                started.set_result(tools)
                await asyncio.Future()

        task = asyncio.create_task(serve())
        await asyncio.wait([task, started], return_when=asyncio.FIRST_COMPLETED)
        self._portal.push_async_callback(asyncio.wait, [task])
        self._portal.callback(task.cancel)
        self.tools = started.result() if started.done() else task.result()
        await self._until(
            lambda: self.tools.version(TOOL) and (self.dataset / "manifest.csv").exists()
        )

    async def serve(self, model):
        """Returns the new version, once the portal knows of it."""
        old = self.tools.version(TOOL)
        (new := self._link.with_name("next")).symlink_to(model)
        new.replace(self._link)
        await self._until(lambda: self.tools.version(TOOL) != old and TOOL in self.tools.settled)
        return self.tools.version(TOOL)

    def token(self, name, curator=False, days=1):
        with open_database(self.settings) as database:
            return Tokens(database).issue(User(name, curator), timedelta(days=days))

    def user(self, name, **options):
        return self.caller({"Authorization": f"Bearer {self.token(name, **options)}"})

    def caller(self, headers):
        return Caller(self.session, self.url, headers)

    def kept_files(self):
        return sorted(self.dataset.glob("images/*"))

    async def _until(self, holds):
        async def probe():
            return holds()

        await until(probe)
