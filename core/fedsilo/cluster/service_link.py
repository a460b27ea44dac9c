"""What passes between the operator and the pods of a ModelService, which always dial.

Model containers fetch the version to serve. The portal reports counts, and never a case or a user.
"""

import asyncio
import logging
import secrets
import shutil
import socket
import ssl
from pathlib import Path

from pydantic import AwareDatetime, ConfigDict, Field

from fedsilo.addresses import host_and_port
from fedsilo.cluster.store_client import StoreClient
from fedsilo.cluster.stored_model import MANIFEST_FILE, StoredModel
from fedsilo.errors import FedsiloError
from fedsilo.files import write_file
from fedsilo.monitoring import ERRORS
from fedsilo.spec.base import Typed
from fedsilo.spec.portal import OperatorAccess

log = logging.getLogger(__name__)

REPORT_PATH = "/v1/report"
CA_FILE = "ca.crt"
TOKEN_FILE = "operator-token"

_CONNECT_SECONDS = 10
_RETRY_SECONDS = 5


class Counting(Typed):
    """Which marks count towards retraining: those on this model, after this moment."""

    # The operator is upgraded before the pods that it runs.
    model_config = ConfigDict(extra="ignore")

    model: str | None = None
    since: AwareDatetime | None = None
    is_retraining: bool = False


class Report(Typed):
    model_config = Counting.model_config

    answering: str | None = Field(default=None, max_length=200)
    """The last version that all healthy containers served at once. None if there are none."""

    counting: Counting
    wrong_answers: int = Field(ge=0)
    users: int = Field(ge=0)
    latest: AwareDatetime | None = None
    """When the last of those marks was made, by the portal's clock."""


def client(access: OperatorAccess) -> StoreClient:
    def dial() -> socket.socket:
        host, port = host_and_port(access.address)
        context = ssl.create_default_context(cafile=access.secret / CA_FILE)
        connection = socket.create_connection((host, port), _CONNECT_SECONDS)
        return context.wrap_socket(connection, server_hostname=host)

    return StoreClient(dial, (access.secret / TOKEN_FILE).read_text())


def send_report(access: OperatorAccess, report: Report) -> Counting:
    with client(access).ask(REPORT_PATH, report.model_dump_json().encode()) as response:
        return Counting.model_validate_json(response.read())


async def keep_fetching(access: OperatorAccess, model: Path) -> None:
    """Keep the link `model` pointing at the version to serve. An outage leaves it as it is."""
    said = None
    while True:
        try:
            await asyncio.to_thread(fetch, client(access), model)
            said = None
        except (FedsiloError, OSError) as error:
            ERRORS.labels("operator").inc()
            if said != str(error):
                log.warning("Cannot fetch the model from the operator: %s", said := str(error))
            await asyncio.sleep(_RETRY_SECONDS)
        await asyncio.sleep(access.poll_seconds)


def fetch(store: StoreClient, link: Path) -> None:
    """Versions lie beside the link. The last one stays, as it may still be being read."""
    last = link.resolve()
    for wanted in store.models():
        if link.exists() and _held(last) == wanted:
            return
        folder = last.with_name(f"version-{secrets.token_hex(8)}")
        for old in set(last.parent.glob("version-*")) - {last}:
            shutil.rmtree(old)
        store.pull(wanted, folder)
        write_file(folder / MANIFEST_FILE, wanted.model_dump_json().encode())
        (folder / "link").symlink_to(folder.name)
        (folder / "link").replace(link)
        log.info("Fetched %s.", wanted.id)


def _held(folder: Path) -> StoredModel:
    return StoredModel.model_validate_json((folder / MANIFEST_FILE).read_bytes())
