"""Drives the conductor: its clock, its record on disk, and the files that go with its state."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fedsilo.audit import AUDIT_FILE, AuditLog
from fedsilo.changes import Changes
from fedsilo.errors import ReportableError
from fedsilo.files import is_disk_full, replacing, write_file
from fedsilo.learning.release import CONFIG_FILE, RESULT_FILE, WEIGHTS_FILE
from fedsilo.monitoring import ERRORS
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.spec.progress import Phase, Progress
from fedsilo.spec.settings import AggregatorSettings
from fedsilo.tasks import in_background
from fedsilo.v1.federation_pb2 import Posting
from fedsilo.wire import blobs
from fedsilo_aggregator import metrics, progress
from fedsilo_aggregator.conductor import Conductor
from fedsilo_aggregator.models import LENT_FILE, START_FILE, accept_model, start_digest
from fedsilo_aggregator.record import Record
from fedsilo_aggregator.spool import Spool
from fedsilo_aggregator.supplies import Supplies, awaits_start, prepare

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
# Longer than a silo waits before it tries again.
_DISK_FAULT_SECONDS = 5
_ADD_AGAIN_SECONDS = 1


class NoSuchBlob(ReportableError):
    def __init__(self) -> None:
        super().__init__("that content is not, or no longer, part of the job")


class Job:
    def __init__(self, settings: AggregatorSettings) -> None:
        self._settings = settings
        self._folder = settings.state
        self._released = settings.state / "model"
        record = Record.load(self._folder, settings.uid)
        supplies = Supplies() if record.charter or record.failure else None
        self.conductor = Conductor(settings, record, supplies, time.monotonic())
        self._preparation: Future[Supplies] | None = None
        self.spool = Spool(self._folder / "spool")
        # Announced only once the record is on disk, which is when notices may go out.
        self.news = Changes()
        self._shown: object = None
        self._audit = AuditLog(self._folder)
        # Until when to report it, and what to say.
        self._disk_fault = 0.0, ""
        self._settled_at = time.monotonic()
        self._sums: dict[str, asyncio.Task[None]] = {}
        self._fault: BaseException | None = None
        self._prepare()

    async def keep_time(self) -> None:
        while self._fault is None:
            self.settle()
            await asyncio.sleep(_TICK_SECONDS)
        raise self._fault

    @property
    def is_saved(self) -> bool:
        return not self.conductor.unsaved

    def settle(self) -> None:
        conductor = self.conductor
        now = time.monotonic()
        if conductor.tally:
            spent = metrics.STAGE_SECONDS.labels(conductor.job.name, conductor.tally.stage)
            spent.inc(now - self._settled_at)
        self._settled_at = now
        self._prepare()
        conductor.tick(now)
        try:
            self._save()
        except OSError as error:
            # Nothing unsaved is shown to a silo, so the job just waits for room.
            self._tend_spool()
            return self._note_disk_fault(error)
        tally = conductor.tally
        errands = [
            (errand.blob, errand.assignments, errand.delivered) for errand in conductor.errands()
        ]
        record = conductor.record
        shown = (tally, tally and tally.stage, errands, len(record.charter), conductor.has_ended)
        if shown != self._shown:
            self._shown = shown
            self._tend_spool()
            self.news.announce()
        return None

    def progress(self) -> Progress | None:
        """None for the moment in which it would tell of something that is not on disk yet."""
        described = progress.describe(self.conductor, time.monotonic())
        if time.monotonic() < self._disk_fault[0]:
            update = {"phase": Phase.WAITING, "message": self._disk_fault[1]}
            return described.model_copy(update=update)
        return described if self.is_saved else None

    def store(self, silo: str, blob: str, offset: int, data: bytes) -> None:
        with self._noting_disk_faults():
            self.spool.write(blob, silo, offset, data)
        self.count_bytes(silo, up=len(data))

    async def post(self, silo: str, posting: Posting) -> None:
        self.count_bytes(silo, up=posting.ByteSize())
        try:
            if posting.HasField("delivered"):
                await self._take_delivery(silo, posting.delivered)
            elif not posting.attempt.HasField("contribution") or await self._is_whole(
                silo, posting
            ):
                self.conductor.post(silo, posting)
        except ProtocolViolation:
            ERRORS.labels("bad_message").inc()
            raise
        finally:
            self.settle()

    async def take_start(self, pieces: AsyncIterator[bytes]) -> None:
        if not awaits_start(self._settings):
            return
        upload = self._folder / "start.upload"
        with self._noting_disk_faults(), replacing(upload) as file:
            async for piece in pieces:
                file.write(piece)
        # What is no model is refused here.
        await asyncio.to_thread(start_digest, upload)
        upload.replace(self._folder / START_FILE)

    def count_bytes(self, silo: str, *, up: int = 0, down: int = 0) -> None:
        self.conductor.effort.bytes_up[silo] += up
        self.conductor.effort.bytes_down[silo] += down
        metrics.BYTES.labels(self.conductor.job.name, "up" if up else "down").inc(up or down)

    def room_for(self, silo: str, blob: str) -> int:
        """The most bytes that the silo may send under this name."""
        tally = self.conductor.tally
        if tally and blob == blobs.upload(tally.attempt.number) and tally.wants_upload(silo):
            return tally.attempt.upload_bytes
        for errand in self.conductor.errands():
            if (errand.blob, errand.runner, errand.delivered) == (blob, silo, False):
                return errand.most_bytes
        raise NoSuchBlob

    async def locate(self, silo: str, blob: str) -> Path:
        """Where the content is that the silo may fetch under this name."""
        awaited = self.conductor.snapshots.get(silo)
        if awaited and awaited.delivered and awaited.blob == blob:
            return self.spool.path(blob, awaited.runner or "")
        if blob in self._sums:
            await asyncio.wait([self._sums[blob]])
            return self.spool.path(blob)
        if blob == blobs.START:
            return self._folder / START_FILE
        if blob == blobs.LENT:
            return self._folder / LENT_FILE
        raise NoSuchBlob

    def released(self, name: str) -> Path:
        if name == AUDIT_FILE:
            return self._audit.path
        if name not in (WEIGHTS_FILE, CONFIG_FILE, RESULT_FILE):
            raise NoSuchBlob
        return self._released / name

    def _prepare(self) -> None:
        conductor = self.conductor
        if conductor.supplies or conductor.has_ended or awaits_start(self._settings):
            return
        if self._preparation is None:
            if time.monotonic() < self._disk_fault[0]:
                return
            conductor.preparing = "Preparing the starting model."
            tell = partial(setattr, conductor, "preparing")
            self._preparation = in_background(partial(prepare, self._settings, tell))
        if self._preparation.done():
            try:
                conductor.supplies = self._preparation.result()
            except ReportableError as error:
                conductor.fail(str(error))
            except Exception as error:
                if is_disk_full(error):
                    self._note_disk_fault(error)
                    self._preparation = None
                else:
                    # Its message may name a file, and a job's status is widely read.
                    conductor.fail(
                        f"The aggregator could not prepare the job ({type(error).__name__})."
                    )

    def _save(self) -> None:
        conductor = self.conductor
        while conductor.events:
            event, details = conductor.events[0]
            self._audit.record(event, **details)
            ERRORS.labels("attempt_failed").inc(event == "attempt-failed")
            del conductor.events[0]
        if conductor.unsaved:
            if conductor.has_ended and not conductor.record.failure:
                content = json.dumps(progress.result(conductor), indent=1).encode()
                write_file(self._released / RESULT_FILE, content)
            conductor.record.save(self._folder)
            conductor.unsaved = False

    @contextmanager
    def _noting_disk_faults(self) -> Iterator[None]:
        """The caller's call fails, and it asks again until there is room."""
        try:
            yield
        except OSError as error:
            self._note_disk_fault(error)
            raise

    def _note_disk_fault(self, error: OSError) -> None:
        tally, silos = self.conductor.tally, len(self.conductor.roll.members)
        need = (
            f" This step needs {(silos + 1) * tally.attempt.upload_bytes >> 20:,} MiB."
            if tally
            else ""
        )
        message = (
            f"Cannot write to the aggregator's volume, {self._folder}: {error.strerror}.{need}"
        )
        if time.monotonic() > self._disk_fault[0]:
            log.error(message)
        self._disk_fault = time.monotonic() + _DISK_FAULT_SECONDS, message

    async def _is_whole(self, silo: str, posting: Posting) -> bool:
        """False for a contribution that is late or repeated."""
        blob = blobs.upload(posting.attempt.attempt)
        try:
            if self.room_for(silo, blob) == self.spool.size(blob, silo):
                digest = await asyncio.to_thread(self.spool.digest, blob, silo)
                if digest == posting.attempt.contribution.upload_digest:
                    return True
        except NoSuchBlob, FileNotFoundError:
            return False
        raise ProtocolViolation("the upload is not whole")

    async def _take_delivery(self, silo: str, blob: str) -> None:
        conductor = self.conductor
        errand = next((e for e in conductor.errands() if (e.blob, e.runner) == (blob, silo)), None)
        if errand is None:
            return
        if errand is not conductor.model_errand:
            errand.delivered = True
            return
        assert conductor.record.census is not None
        upload, signed = self.spool.path(blob, silo), conductor.outcome.model_digest
        try:
            with self._noting_disk_faults():
                await asyncio.to_thread(
                    accept_model, upload, signed, conductor.record.census, self._released
                )
        except ProtocolViolation as violation:
            log.warning("From %s: %s", silo, violation)
            errand.dismiss_runner()
            raise
        if errand is conductor.model_errand:
            conductor.model_received()

    def _tend_spool(self) -> None:
        tally = self.conductor.tally
        wanted = {errand.blob for errand in self.conductor.errands()}
        if tally:
            upload, total = blobs.upload(tally.attempt.number), blobs.total(tally.attempt.number)
            wanted |= {upload, total}
            if tally.contributors and tally.attempt.holds_data and total not in self._sums:
                adding = self._add(upload, tally.contributors, total)
                self._sums[total] = asyncio.create_task(adding)
                self._sums[total].add_done_callback(self._check_sum)
        self._sums = {blob: adding for blob, adding in self._sums.items() if blob in wanted}
        self.spool.keep_only(wanted)

    async def _add(self, upload: str, silos: Sequence[str], total: str) -> None:
        while total in self._sums:
            try:
                return await asyncio.to_thread(self.spool.add, upload, silos, total)
            except OSError as error:
                if not is_disk_full(error):
                    raise
                self._note_disk_fault(error)
            await asyncio.sleep(_ADD_AGAIN_SECONDS)
        return None

    def _check_sum(self, adding: asyncio.Task[None]) -> None:
        """The uploads of a finished attempt may vanish first. Any other fault takes a restart."""
        fault = None if adding.cancelled() else adding.exception()
        if fault and adding in self._sums.values():
            self._fault = fault
