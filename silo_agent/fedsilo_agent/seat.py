"""What the parts of an agent that work on one job share."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fedsilo.audit import AuditLog
from fedsilo.secure_sum.envelope import Signer
from fedsilo.spec.settings import AgentSettings
from fedsilo.v1.secure_sum_pb2 import Job
from fedsilo.wire.clients import JobClient
from fedsilo.wire.connection import Connection
from fedsilo_agent.board import Board
from fedsilo_agent.folder import JobFolder
from fedsilo_agent.trainer import Trainer
from fedsilo_agent.voice import Voice


class Seat:
    def __init__(
        self, job: Job, settings: AgentSettings, signer: Signer, hub: Connection, trainer: Trainer
    ) -> None:
        self.job = job
        self.settings = settings
        self.signer = signer
        self.folder = JobFolder(settings.state, job.uid)
        self.client = JobClient(hub, job.uid)
        self.board = Board()
        self.voice = Voice(job.name, self.client, self.board)
        self._trainer = trainer
        self._audit = AuditLog(settings.state)
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="writer")

    def audit(self, event: str, **details: object) -> None:
        """Call it before anything leaves, so that the log never says less than the truth."""
        self._audit.record(event, job=self.job.name, **details)

    @property
    def must_queue(self) -> bool:
        return self._trainer.is_busy_with_other_than(self.job.uid)

    async def compute[T](self, work: Callable[[threading.Event], T]) -> T:
        return await self._trainer.run(self.job.uid, work)

    async def write[T](self, work: Callable[[], T]) -> T:
        """In order, so that a write whose attempt was given up cannot land on a later one."""
        return await asyncio.get_running_loop().run_in_executor(self._writer, work)
