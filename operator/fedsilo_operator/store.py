"""The model store. Each run of a job has a folder of its own, JOB/VERSION, that nothing reuses."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from typing import IO, Protocol

from pydantic import ValidationError

from fedsilo.cluster.stored_model import MANIFEST_FILE, StoredModel
from fedsilo.errors import FedsiloError
from fedsilo.files import replacing
from fedsilo_operator.settings import Store

# When to look again for what waits on the store, which no watch covers.
STORE_RETRY = timedelta(seconds=30)


class StoreError(FedsiloError):
    """The volume or the bucket failed."""


class Shelf(Protocol):
    """Files by key. Every failure is a StoreError."""

    def put(self, key: str, file: IO[bytes]) -> None: ...

    def open(self, key: str) -> AbstractContextManager[IO[bytes]]: ...

    def keys(self, prefix: str) -> list[str]: ...


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, file: IO[bytes]) -> None:
        with self._reporting(), replacing(self._root / key, mode=0o640) as copy:
            shutil.copyfileobj(file, copy)

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        with self._reporting():
            file = (self._root / key).open("rb")
        with file:
            yield file

    def keys(self, prefix: str) -> list[str]:
        with self._reporting():
            found = (self._root / prefix).rglob("*")
            return [str(path.relative_to(self._root)) for path in found if path.is_file()]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"The model store's volume failed: {error}") from None


class ModelStore:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    @classmethod
    def at(cls, place: Store) -> ModelStore:
        if place.folder:
            return cls(Folder(place.folder))
        # boto3 takes memory that most installations need not spend.
        from fedsilo_operator.s3 import S3

        assert place.s3 is not None
        return cls(S3(place.s3))

    def add_file(self, model_id: str, name: str, file: IO[bytes]) -> str:
        """Returns its SHA-256."""
        file.seek(0)
        hasher = hashlib.sha256()
        while piece := file.read(1 << 20):
            hasher.update(piece)
        file.seek(0)
        self._shelf.put(f"{model_id}/{name}", file)
        return hasher.hexdigest()

    def publish(self, model: StoredModel) -> None:
        self._shelf.put(f"{model.id}/{MANIFEST_FILE}", BytesIO(model.model_dump_json().encode()))

    def models(self, job: str | None = None) -> list[StoredModel]:
        """Oldest first."""
        keys = self._shelf.keys(f"{job}/" if job else "")
        found = [self._manifest(key) for key in keys if key.endswith(f"/{MANIFEST_FILE}")]
        return sorted(found, key=lambda model: (model.stored, model.version))

    def open(self, model_id: str, name: str) -> AbstractContextManager[IO[bytes]]:
        return self._shelf.open(f"{model_id}/{name}")

    def _manifest(self, key: str) -> StoredModel:
        with self._shelf.open(key) as file:
            try:
                return StoredModel.model_validate_json(file.read())
            except ValidationError:
                raise StoreError(f"{key} is damaged, or comes from a newer fedsilo.") from None
