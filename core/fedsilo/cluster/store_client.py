"""Reads the operator's model store."""

import hashlib
import json
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlencode

from pydantic import ValidationError

from fedsilo.cluster import kinds
from fedsilo.cluster.stored_model import MODELS_PATH, STORE_PORT, StoredModel
from fedsilo.errors import FedsiloError
from fedsilo.files import replacing

if TYPE_CHECKING:
    from fedsilo.cluster.api import Api

_PATIENCE_SECONDS = 120


class StoreClient:
    def __init__(self, dial: Callable[[], socket.socket], token: str | None = None) -> None:
        self._dial = dial
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    @classmethod
    def through(cls, api: Api) -> Self:
        selector = f"{kinds.PART_OF_LABEL}=fedsilo,{kinds.COMPONENT_LABEL}=operator"
        for pod in api.all(kinds.POD, labelSelector=selector):
            is_ready = any(c["ready"] for c in pod["status"].get("containerStatuses", []))
            if is_ready and not pod["metadata"].get("deletionTimestamp"):
                return cls(partial(api.forward, kinds.name_of(pod), STORE_PORT))
        raise FedsiloError(f"The operator serves the models, and none runs in {api.namespace}.")

    def models(self, job: str | None = None) -> list[StoredModel]:
        """Oldest first."""
        with self.ask(f"{MODELS_PATH}?{urlencode({'job': job or ''})}") as response:
            content = response.read()
        try:
            return [StoredModel.model_validate(model) for model in json.loads(content)]
        except ValidationError:
            raise FedsiloError("The operator is newer than this program. Upgrade it.") from None

    def pull(self, model: StoredModel, out: Path) -> None:
        """No file appears in `out` until all are there and checked."""
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out, prefix=".pulling-") as staging:
            for name, expected in model.files.items():
                hasher = hashlib.sha256()
                with (
                    self.ask(f"{MODELS_PATH}/{model.id}/{name}") as response,
                    replacing(Path(staging, name), mode=0o644) as file,
                ):
                    while piece := response.read(1 << 20):
                        hasher.update(piece)
                        file.write(piece)
                if hasher.hexdigest() != expected:
                    raise FedsiloError(f"{name} of {model.id} is damaged, or was cut short.")
            for name in model.files:
                Path(staging, name).replace(out / name)

    @contextmanager
    def ask(self, path: str, body: bytes | None = None) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection("localhost")) as connection:
            connection.sock = self._dial()
            connection.sock.settimeout(_PATIENCE_SECONDS)
            try:
                connection.request("POST" if body else "GET", path, body, self._headers)
                response = connection.getresponse()
                if response.status != HTTPStatus.OK:
                    raise FedsiloError(response.read().decode(errors="replace"))
                yield response
            except HTTPException, ConnectionError, TimeoutError:
                raise FedsiloError("The connection to the operator broke. Try again.") from None
