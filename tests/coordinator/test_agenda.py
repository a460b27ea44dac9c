import asyncio
from datetime import UTC, datetime

import pytest

from fedsilo.cluster.api import Conflict
from fedsilo_operator.agenda import Agenda

SLOW, OTHER = ("Job", "slow"), ("Job", "other")


@pytest.fixture
async def running():
    tasks = []

    def start(reconcile):
        agenda = Agenda(reconcile)
        tasks.append(asyncio.create_task(agenda.work()))
        return agenda

    yield start
    for task in tasks:
        task.cancel()


async def test_changes_during_a_pass_make_one_more_and_hold_up_no_other_resource(running):
    began, release = asyncio.Queue(), asyncio.Event()

    async def reconcile(key):
        began.put_nowait(key)
        if key == SLOW:
            await release.wait()

    agenda = running(reconcile)
    agenda.add(SLOW)
    assert await began.get() == SLOW
    for key in (SLOW, SLOW, SLOW, OTHER):
        agenda.add(key)
    assert await began.get() == OTHER
    release.set()
    assert await began.get() == SLOW
    agenda.add(OTHER)
    assert await began.get() == OTHER
    assert began.empty()


async def test_a_conflict_a_bug_and_a_due_time_each_bring_another_pass(running, monkeypatch):
    monkeypatch.setattr("fedsilo_operator.agenda._LONGEST_RETRY_SECONDS", 0.1)
    outcomes, done = [Conflict("stale"), KeyError("bug"), datetime.now(UTC)], asyncio.Event()

    async def reconcile(key):
        if not outcomes:
            return done.set()
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    running(reconcile).add(SLOW)
    assert await asyncio.wait_for(done.wait(), 60)
