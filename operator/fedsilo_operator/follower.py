"""Follows one running aggregator: hears its progress, hands it a start, and stores its model."""

import asyncio
import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from io import BytesIO

from fedsilo.audit import AUDIT_FILE
from fedsilo.cluster.stored_model import StoredModel
from fedsilo.errors import FedsiloError
from fedsilo.identity.credentials import Credentials
from fedsilo.learning.release import CONFIG_FILE, RESULT_FILE, WEIGHTS_FILE
from fedsilo.monitoring import ERRORS
from fedsilo.spec.progress import Phase, Progress
from fedsilo.spec.status import now
from fedsilo.wire.clients import CoordinatorClient
from fedsilo.wire.connection import Backoff, Connection
from fedsilo_operator.diagnosis import Obstacle
from fedsilo_operator.model_card import CARD_FILE, model_card
from fedsilo_operator.store import ModelStore

log = logging.getLogger(__name__)

# Time for the silos to hear of the end before the hub withdraws the job.
_FAREWELL_SECONDS = 2


@dataclass(frozen=True)
class Target:
    job: str
    version: str
    address: str
    start_model: str | None


@dataclass(frozen=True)
class News:
    """What the follower knows. A final phase counts only once `is_over`."""

    target: Target
    progress: Progress | None = None
    obstacle: Obstacle | None = None
    model: str | None = None
    is_over: bool = False


class Follower:
    def __init__(
        self,
        target: Target,
        store: ModelStore,
        credentials: Callable[[], Credentials],
        on_news: Callable[[], None],
    ) -> None:
        self.news = News(target)
        self._target = target
        self._store = store
        self._on_news = on_news
        self._connection = Connection(target.address, credentials)
        self._client = CoordinatorClient(self._connection)
        self._task = asyncio.create_task(self._persevere())

    def stop(self) -> None:
        self._task.cancel()

    def _tell(self, news: News) -> None:
        self.news = news
        self._on_news()

    async def _persevere(self) -> None:
        backoff = Backoff(first=2, longest=60)
        try:
            while not self.news.is_over:
                try:
                    await self._follow()
                except Exception as error:
                    # The aggregator keeps the model meanwhile, so nothing is lost.
                    ERRORS.labels("store").inc()
                    expected = isinstance(error, FedsiloError | OSError)
                    log.warning("%s: %s", self._target.job, error, exc_info=not expected)
                    problem = f"A model could not be moved. Trying again. {error}"
                    self._tell(replace(self.news, obstacle=Obstacle("StoreFailed", problem)))
                    await backoff.wait()
        finally:
            await self._connection.close()

    async def _follow(self) -> None:
        def on_break(reason: str) -> None:
            log.debug("%s: %s", self._target.job, reason)
            self._tell(News(self._target))

        async with aclosing(self._client.watch(on_break)) as reports:
            async for progress in reports:
                failing = self.news.obstacle if progress == self.news.progress else None
                self._tell(News(self._target, progress, failing))
                if progress.needs_start and self._target.start_model:
                    await self._supply(self._target.start_model)
                if progress.phase.is_final:
                    break
        farewell = asyncio.create_task(asyncio.sleep(_FAREWELL_SECONDS))
        model = None if progress.phase is Phase.FAILED else await self._keep_model(progress)
        await farewell
        self._tell(News(self._target, progress, model=model, is_over=True))

    async def _supply(self, model_id: str) -> None:
        with tempfile.TemporaryFile() as copy:

            def fetch() -> None:
                with self._store.open(model_id, WEIGHTS_FILE) as stored:
                    shutil.copyfileobj(stored, copy)
                copy.flush()

            await asyncio.to_thread(fetch)
            await self._client.supply(copy)

    async def _keep_model(self, progress: Progress) -> str:
        model_id = f"{self._target.job}/{self._target.version}"
        small: dict[str, bytes] = {}
        for name in (CONFIG_FILE, RESULT_FILE, AUDIT_FILE):
            await self._client.fetch(name, content := BytesIO())
            small[name] = content.getvalue()
        config = json.loads(small[CONFIG_FILE])
        small[CARD_FILE] = model_card(json.loads(small[RESULT_FILE]), config).encode()
        with tempfile.TemporaryFile() as weights:
            await self._client.fetch(WEIGHTS_FILE, weights)
            files = {WEIGHTS_FILE: weights} | {name: BytesIO(data) for name, data in small.items()}
            digests = {
                name: await asyncio.to_thread(self._store.add_file, model_id, name, file)
                for name, file in files.items()
            }
        model = StoredModel(
            job=self._target.job,
            version=self._target.version,
            stored=now(),
            architecture=config["architecture"],
            scores=progress.test,
            files=digests,
        )
        await asyncio.to_thread(self._store.publish, model)
        return model_id
