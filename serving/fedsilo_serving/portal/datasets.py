"""The data server's files: a folder for each tool, which a silo agent can offer as it is."""

import hashlib
import math
import secrets
import shutil
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from sqlalchemy import ColumnElement, delete, func, select, update

from fedsilo.data.manifest import write_manifest
from fedsilo.digests import digest
from fedsilo.errors import FedsiloError
from fedsilo.files import is_present, write_file
from fedsilo.spec.portal import DATASETS_FOLDER, PortalSettings
from fedsilo_serving.portal.database import Database
from fedsilo_serving.portal.metrics import DATASET_IMAGES
from fedsilo_serving.portal.pictures import bare_png
from fedsilo_serving.portal.refusals import Refusal, missing
from fedsilo_serving.portal.selection import offered
from fedsilo_serving.portal.tables import Case, Image, now

# Left free for the database, so that answers and deletions go on.
_SPARE_BYTES = 500 * 10**6


@dataclass(frozen=True)
class Upload:
    id: str
    created: datetime
    label: str | None
    images: int


class Datasets:
    def __init__(self, database: Database, settings: PortalSettings) -> None:
        # Held by whoever changes files or labels.
        self.lock = threading.RLock()
        self.class_counts: dict[str, dict[str, int]] = {}
        self._classes: dict[str, list[str]] = {}
        # Those whose manifest says what the database does.
        self._published: set[str] = set()
        self._database = database
        self._settings = settings
        self._root = settings.state.absolute() / DATASETS_FOLDER

    def path(self, image: Image) -> Path:
        return Path(self._file(image.dataset, image.id))

    def require_all_known(self) -> None:
        """With another database, images could never be deleted, and would lose their labels."""
        with self._database() as session:
            known = set(session.scalars(select(Image.id)))
        if strays := [f for f in self._root.glob("*/images/*.png") if f.stem not in known]:
            raise FedsiloError(
                f"{len(strays)} image(s) in {self._root} are not in this database, such as "
                f"{strays[0]}. Go back to the database that they were kept with, or move the "
                "folder away and delete it: it holds images that users agreed to only for a time."
            )

    def is_published(self, dataset: str, classes: list[str]) -> bool:
        return dataset in self._published and self._classes.get(dataset) == classes

    def set_classes(self, dataset: str, classes: list[str]) -> None:
        """Images with another label stay, and are not offered."""
        with self.lock:
            self._classes[dataset] = classes
            self.publish(dataset)

    def room_of(self, owner: str) -> int:
        """The bytes left for the images of this user's cases."""
        theirs = select(func.sum(Image.size)).where(Image.owner == owner, Image.upload_id.is_(None))
        with self._database() as session:
            return self._settings.limits.kept_megabytes * 10**6 - (session.scalar(theirs) or 0)

    @contextmanager
    def converted(self, images: Sequence[bytes], room: float) -> Iterator[list[IO[bytes]]]:
        """As PNG, in files with no name. This is slow, so it is done before the lock is taken."""
        with ExitStack() as stack:
            files: list[IO[bytes]] = []
            free = shutil.disk_usage(self._settings.state).free - _SPARE_BYTES
            for position, image in enumerate(images):
                files.append(stack.enter_context(TemporaryFile(dir=self._settings.state)))
                png = bare_png(image, position)
                # For a moment it is on the disk twice.
                if (free := free - 2 * len(png)) < 0:
                    problem = "The service has no room for more images. Tell its administrator."
                    raise Refusal(HTTPStatus.INSUFFICIENT_STORAGE, problem)
                if (room := room - files[-1].write(png)) < 0:
                    raise Refusal(
                        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                        f"Your kept images would be over {self._settings.limits.kept_megabytes} "
                        "MB. Remove those of some earlier cases.",
                    )
            yield files

    def keep(self, case: Case, files: Sequence[IO[bytes]]) -> None:
        fields = {"dataset": case.tool, "case_id": case.id, "owner": case.owner, "patient": case.id}
        self._add(files, fields, is_labelled=case.label is not None)

    def upload(
        self, dataset: str, owner: str, images: Sequence[bytes], label: str, patient: str
    ) -> Upload:
        upload = Upload(secrets.token_hex(16), now(), label, len(images))
        with self.converted(images, math.inf) as files, self.lock:
            group = self._pseudonym(patient) if patient else upload.id
            fields = {"upload_id": upload.id, "owner": owner, "patient": group, "label": label}
            self._add(files, fields | {"dataset": dataset}, is_labelled=True)
        return upload

    def uploads(self, dataset: str, owner: str) -> list[Upload]:
        """Newest first."""
        created = func.min(Image.created)
        theirs = (
            select(Image.upload_id, created, Image.label, func.count())
            .where(Image.dataset == dataset, Image.owner == owner, Image.case_id.is_(None))
            .where(Image.is_whole)
            .group_by(Image.upload_id, Image.label)
            .order_by(created.desc())
        )
        with self._database() as session:
            return [Upload(str(row[0]), row[1], row[2], row[3]) for row in session.execute(theirs)]

    def remove_upload(self, dataset: str, owner: str, upload: str) -> None:
        if not self.remove(
            Image.dataset == dataset, Image.owner == owner, Image.upload_id == upload
        ):
            raise missing("upload")

    def remove(self, *which: ColumnElement[bool]) -> int:
        """Returns how many images went. What a crash left half done goes with them."""
        with self.lock:
            with self._database.begin() as session:
                session.execute(update(Image).where(*which).values(is_whole=False))
                going = session.scalars(select(Image).where(~Image.is_whole)).all()
            # First, so that a full disk can be freed.
            for image in going:
                self.path(image).unlink(missing_ok=True)
            for dataset in {image.dataset for image in going}:
                self.publish(dataset)
            with self._database.begin() as session:
                session.execute(delete(Image).where(~Image.is_whole))
        return len(going)

    def publish(self, dataset: str) -> None:
        """It takes time for each image of the data set, so call it only for labelled changes."""
        with self.lock:
            self._published.discard(dataset)
            path_of = partial(self._file, dataset)
            samples = offered(self._database, dataset, self._classes.get(dataset), path_of)
            write_manifest(self._root / dataset / "manifest.csv", samples, mode=0o640)
            self._published.add(dataset)
            self.class_counts[dataset] = Counter(str(sample.label) for sample in samples)
        DATASET_IMAGES.labels(dataset).set(len(samples))

    def _file(self, dataset: str, image: str) -> str:
        # As text, since making a Path would be half the work of publishing.
        return f"{self._root}/{dataset}/images/{image}.png"

    def _add(
        self, files: Sequence[IO[bytes]], fields: dict[str, str], *, is_labelled: bool
    ) -> None:
        added = []
        try:
            for position, file in enumerate(files):
                file.seek(0)
                content = file.read()
                image = Image(
                    id=secrets.token_hex(16),
                    position=position,
                    created=now(),
                    digest=hashlib.sha256(content).hexdigest(),
                    size=len(content),
                    is_whole=False,
                    **fields,
                )
                with self._database.begin() as session:
                    session.add(image)
                added.append(image.id)
                write_file(self.path(image), content, mode=0o640)
            with self._database.begin() as session:
                session.execute(update(Image).where(Image.id.in_(added)).values(is_whole=True))
            if is_labelled:
                self.publish(fields["dataset"])
        except Exception:
            self.remove(Image.id.in_(added))
            raise

    def _pseudonym(self, patient: str) -> str:
        """Keyed, since patient ids are few enough to guess. The key is outside the data sets."""
        key = self._settings.state / "pseudonym.key"
        if not is_present(key):
            write_file(key, secrets.token_bytes(32))
        return digest(key.read_bytes(), patient.casefold()).hex()[:32]
