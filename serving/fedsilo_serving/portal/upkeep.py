"""What the portal does unasked: new answers to old cases, reports, and forgetting."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from http import HTTPStatus

from fedsilo.cluster.service_link import Counting, Report, send_report
from fedsilo.errors import FedsiloError
from fedsilo.monitoring import ERRORS
from fedsilo.spec.portal import OperatorAccess
from fedsilo_serving.portal.cases import Cases, has_classes
from fedsilo_serving.portal.datasets import Datasets
from fedsilo_serving.portal.metrics import NEW_ANSWERS
from fedsilo_serving.portal.refusals import Refusal
from fedsilo_serving.portal.tables import Case
from fedsilo_serving.portal.tools import Tools

log = logging.getLogger(__name__)

_PUT_OFF_SECONDS = 3600


async def repeat(chore: Callable[[], Awaitable[object]], seconds: float, kind: str) -> None:
    """A fault is logged once, and the chore is tried again."""
    said = None
    while True:
        try:
            await chore()
            said = None
        except Exception as error:
            ERRORS.labels(kind).inc()
            if said != str(error):
                expected = isinstance(error, FedsiloError | OSError)
                log.warning("%s: %s", kind, said := str(error), exc_info=not expected)
        await asyncio.sleep(seconds)


class Upkeep:
    def __init__(self, tools: Tools, cases: Cases, datasets: Datasets) -> None:
        self._tools = tools
        self._cases = cases
        self._datasets = datasets
        self._counting = Counting()
        self._put_off: dict[tuple[str, str], float] = {}
        self._answered_at: dict[str, object] = {}

    async def expire(self, days: int) -> None:
        await asyncio.to_thread(self._cases.expire, timedelta(days=days))

    async def follow(self, tool: str) -> None:
        await self._tools.refresh(tool)
        model = self._tools.models.get(tool)
        if model and not self._datasets.is_published(tool, model.classes):
            await asyncio.to_thread(self._datasets.set_classes, tool, model.classes)

    async def answer_again(self, tool: str) -> None:
        if tool not in self._tools.settled:
            return
        model, now = self._tools.model(tool), time.monotonic()
        self._put_off = {key: until for key, until in self._put_off.items() if until > now}
        # The search reads every kept case, so it is repeated only when it could find another.
        state = (model.version, self._cases.changes, set(self._put_off))
        if self._answered_at.get(tool) == state:
            return
        for case in await asyncio.to_thread(self._cases.awaiting, tool, model.version):
            if tool not in self._tools.settled:
                return
            if (case.id, model.version) in self._put_off or not has_classes(case, model.classes):
                continue
            try:
                images = await asyncio.to_thread(self._kept_images, case)
                answer = await self._tools.ask(tool, images, model.version)
                await asyncio.to_thread(self._cases.add_answer, case, answer)
                NEW_ANSWERS.labels(tool).inc()
            except (Refusal, FileNotFoundError) as error:
                if isinstance(error, Refusal) and error.status is HTTPStatus.SERVICE_UNAVAILABLE:
                    raise
                # It may be too large as PNG, or deleted. Its user can still send the originals.
                ERRORS.labels("upkeep").inc()
                log.warning("The case %s got no new answer: %s", case.id, error)
                self._put_off[case.id, model.version] = now + _PUT_OFF_SECONDS
        self._answered_at[tool] = state

    async def report(self, operator: OperatorAccess, tool: str) -> None:
        counting = self._counting
        wrong, users, latest = await asyncio.to_thread(
            self._cases.count_wrong, tool, counting.model, counting.since
        )
        report = Report(
            answering=self._tools.version(tool) if tool in self._tools.available else None,
            counting=counting,
            wrong_answers=wrong,
            users=users,
            latest=latest,
        )
        self._counting = await asyncio.to_thread(send_report, operator, report)
        self._tools.is_retraining = self._counting.is_retraining

    def _kept_images(self, case: Case) -> list[bytes]:
        return [self._datasets.path(image).read_bytes() for image in case.images]
