"""Where the pods of services call: containers for their model, and portals with their counts."""

import asyncio
import ssl
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from hmac import compare_digest
from pathlib import Path
from typing import Literal

from aiohttp import web
from pydantic import ValidationError

from fedsilo.cluster.service_link import REPORT_PATH, Counting, Report
from fedsilo.cluster.stored_model import StoredModel
from fedsilo.identity.authority import Authority
from fedsilo.identity.principal import Role
from fedsilo_operator.settings import Services
from fedsilo_operator.signer import host_of
from fedsilo_operator.store import ModelStore
from fedsilo_operator.store_server import listening, store_routes

Caller = Literal["portal", "container"]

# Its key is made anew at each start, and kept only where the CA's own is.
_CERTIFICATE_LIFETIME = timedelta(days=3650)


@dataclass(frozen=True)
class Posting:
    tokens: dict[Caller, str]
    counting: Counting


class Desk:
    def __init__(self, store: ModelStore, on_report: Callable[[str], None]) -> None:
        """Reconcilers post and read from their threads."""
        self.reports: dict[str, Report] = {}
        self._postings: dict[str, Posting] = {}
        self._store = store
        self._on_report = on_report
        self._manifests: dict[str, StoredModel] = {}

    def post(self, service: str, posting: Posting) -> None:
        if self._postings.get(service, posting).tokens != posting.tokens:
            # It came from a namesake's portal.
            self.reports.pop(service, None)
        self._postings[service] = posting

    def forget(self, service: str) -> None:
        self._postings.pop(service, None)
        self.reports.pop(service, None)

    @asynccontextmanager
    async def open(self, settings: Services, authority: Authority) -> AsyncIterator[None]:
        # Silos check the host's name too, so this cannot pass for the hub.
        hosts = [host_of(settings.operator_address)]
        credentials = authority.issue(Role.HUB, "operator", _CERTIFICATE_LIFETIME, hosts)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        with tempfile.TemporaryDirectory() as folder:
            credentials.write(Path(folder))
            tls.load_cert_chain(Path(folder, "tls.crt"), Path(folder, "tls.key"))
        routes = [*store_routes(self._store, self._served), web.post(REPORT_PATH, self._report)]
        async with listening(routes, settings.listen, tls):
            yield

    def _caller(self, request: web.Request, role: Caller) -> tuple[str, Counting]:
        shown = request.headers.get("Authorization", "").encode(errors="replace")
        for service, posting in self._postings.copy().items():
            if compare_digest(shown, f"Bearer {posting.tokens[role]}".encode()):
                return service, posting.counting
        raise web.HTTPUnauthorized(text="The operator knows no such service, or not yet.")

    async def _served(self, request: web.Request, _: str | None) -> list[StoredModel]:
        """A container sees its service's model, and nothing else of the store."""
        wanted = self._caller(request, "container")[1].model
        if wanted and wanted not in self._manifests:
            found = await asyncio.to_thread(self._store.models, wanted.partition("/")[0])
            self._manifests |= {model.id: model for model in found}
        return [self._manifests[wanted]] if wanted in self._manifests else []

    async def _report(self, request: web.Request) -> web.Response:
        service, counting = self._caller(request, "portal")
        try:
            report = Report.model_validate_json(await request.read())
        except ValidationError:
            raise web.HTTPBadRequest(text="That is not a report.") from None
        if self.reports.get(service) != report:
            self.reports[service] = report
            self._on_report(service)
        return web.json_response(text=counting.model_dump_json())
