"""One step's work at a silo, with no aggregator."""

import asyncio
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest

from fedsilo.secure_sum.journal import Journal
from fedsilo.secure_sum.plan import Kind
from fedsilo.v1.secure_sum_pb2 import Job
from fedsilo_agent import deliveries
from fedsilo_agent.board import Board
from fedsilo_agent.seat import Seat
from fedsilo_agent.steps import Steps
from fedsilo_agent.trainer import Trainer

FULL_DISK = Path("/dev/full")


async def test_a_round_that_queued_past_the_training_hours_waits_for_the_next(tmp_path):
    hours, trainer, other_job, worked = Mock(), Trainer(), threading.Event(), Mock()
    work = Mock(**{"contribution.return_value": {"weights": np.ones(2)}})
    settings = SimpleNamespace(state=tmp_path, training_hours=hours)
    seat = Seat(Job(uid="job", name="study"), settings, None, None, trainer)
    told = asyncio.Queue()
    seat.voice.stand = lambda state, message="": told.put_nowait(message)
    steps = Steps(seat, Mock(), work, Mock(base=b"base"), worked)
    async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
        tasks.create_task(trainer.run("other", lambda _: other_job.wait(30)))
        tasks.create_task(steps._values(Mock(kind=Kind.ROUND, number=1), Journal()))
        await told.get()
        hours.include.return_value = False
        other_job.set()
        assert "trains only from" in await told.get()
        assert not (work.contribution.called or worked.called)
        hours.include.return_value = True
    assert work.contribution.call_count == worked.call_count == 1


@pytest.mark.skipif(not FULL_DISK.exists(), reason="needs /dev/full")
async def test_a_full_disk_is_met_before_an_errands_upload(monkeypatch):
    async def prepare(*arguments):
        arguments[-1].write(b"the last bytes, still in the buffer")

    monkeypatch.setattr(deliveries, "_prepare", prepare)
    seat = Mock(board=Board(), client=AsyncMock())
    seat.folder.scratch = lambda: FULL_DISK.open("wb")
    with pytest.raises(OSError, match="No space left"):
        await deliveries.run_errands(seat, None, None, None, [Mock()])
    assert not seat.client.upload.called
