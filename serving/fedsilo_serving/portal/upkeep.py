"""What the portal does unasked: new answers to old cases, reports, and forgetting."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from http import HTTPStatus

from fedsilo.cluster.service_link import Counting, Report, send_report
from fedsilo.errors import FedsiloError
from fedsilo.monitoring import ERRORS
from fedsilo.spec.portal import OperatorAccess
from fedsilo_serving.portal.cases import Cases
from fedsilo_serving.portal.datasets import Datasets
from fedsilo_serving.portal.metrics import NEW_ANSWERS
from fedsilo_serving.portal.refusals import Refusal
from fedsilo_serving.portal.tables import Case
from fedsilo_serving.portal.tools import Tools

log = logging.getLogger(__name__)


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
        self._beyond: set[tuple[str, str]] = set()

    async def expire(self, days: int) -> None:
        await asyncio.to_thread(self._cases.expire, timedelta(days=days))

    async def answer_again(self, tool: str) -> None:
        version = self._tools.version(tool)
        if version is None or tool not in self._tools.available:
            return
        for case in await asyncio.to_thread(self._cases.awaiting, tool, version):
            if (case.id, version) in self._beyond:
                continue
            try:
                images = await asyncio.to_thread(self._kept_images, case)
                answer = await self._tools.ask(tool, images, version)
                await asyncio.to_thread(self._cases.add_answer, case, answer)
                NEW_ANSWERS.labels(tool).inc()
            except (Refusal, FileNotFoundError) as error:
                if isinstance(error, Refusal) and error.status > HTTPStatus.INTERNAL_SERVER_ERROR:
                    raise
                # Deleted meanwhile, or too large as PNG. Its user can still send the originals.
                self._beyond.add((case.id, version))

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
