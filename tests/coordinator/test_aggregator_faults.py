"""Faults in the aggregator's own work, with no silo and no network."""

import asyncio
import errno
import os
from pathlib import Path

import numpy as np
import pytest

from fedsilo.learning.network import model_config
from fedsilo.learning.release import WEIGHTS_FILE, digest_of_model, write_weights
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.spec.settings import AggregatorSettings
from fedsilo.tensor_files import save_tensors
from fedsilo.wire import blobs
from fedsilo_aggregator.job import Job
from fedsilo_aggregator.models import START_FILE, accept_model
from fedsilo_aggregator.supplies import Supplies
from jobs import TINY, make_terms
from secure_sum.schedules import CENSUS, MOST_TICKS, World, use_cheap_cryptography

FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def job_in(folder, **terms):
    settings = AggregatorSettings(
        uid="job",
        name="job",
        terms=make_terms(**terms),
        members=["a", "b", "c"],
        state=folder,
        credentials=Path(),
        listen="host:1",
    )
    return Job(settings)


def failing_once(error, then):
    errors = [error]

    def work(*arguments):
        if errors:
            raise errors.pop()
        return then(*arguments)

    return work


async def until(job, condition):
    async with asyncio.timeout(30):
        while job.settle() or not condition():
            await asyncio.sleep(0.01)


async def test_a_fault_in_the_warm_up_fails_the_job_and_names_no_file(tmp_path, monkeypatch):
    gone = FileNotFoundError(errno.ENOENT, "No such file", "Doe-Jane.png")
    monkeypatch.setattr("fedsilo_aggregator.job.prepare", failing_once(gone, None))
    job = job_in(tmp_path)
    await until(job, lambda: job.conductor.has_ended)
    assert job.progress().phase == "Failed"
    assert "FileNotFoundError" in job.progress().message
    assert "Doe" not in job.progress().message


async def test_the_warm_up_waits_for_room(tmp_path, monkeypatch):
    monkeypatch.setattr("fedsilo_aggregator.job.prepare", failing_once(FULL, lambda *_: Supplies()))
    monkeypatch.setattr("fedsilo_aggregator.job._DISK_FAULT_SECONDS", 0.3)
    job = job_in(tmp_path)
    await until(job, lambda: "No space left" in job.progress().message)
    await until(job, lambda: job.progress().phase == "Enlisting")


async def test_a_starting_model_that_finds_no_room_is_noted(tmp_path):
    async def pieces():
        yield b"part"
        raise FULL

    job = job_in(tmp_path, model=TINY | {"startFrom": "earlier"})
    with pytest.raises(OSError):
        await job.take_start(pieces())
    assert "No space left" in job.progress().message


@pytest.mark.parametrize(("other", "phase"), [({}, "Enlisting"), ({"mean": [0, 0, 0]}, "Failed")])
async def test_a_starting_model_with_other_preprocessing_fails_the_job(tmp_path, other, phase):
    config = model_config(make_terms())
    config["pretrained_cfg"] |= other
    with (tmp_path / START_FILE).open("wb") as file:
        write_weights(file, {"weights": np.ones(2, "f4")}, config)
    job = job_in(tmp_path, model=TINY | {"startFrom": "earlier"})
    await until(job, lambda: job.progress().phase != "Pending")
    assert job.progress().phase == phase
    assert ("other preprocessing" in job.progress().message) == bool(other)


async def test_adding_uploads_waits_for_room(tmp_path, monkeypatch):
    use_cheap_cryptography(monkeypatch)
    monkeypatch.setattr("fedsilo_aggregator.job._ADD_AGAIN_SECONDS", 0)
    world = World(1)
    world.faults_from = MOST_TICKS
    while not ((tally := world.conductor.tally) and tally.contributors):
        for silo in world.silos:
            world._move(silo)
        world._settle()
    job = job_in(tmp_path, model=TINY | {"startFrom": "earlier"})
    job.conductor = world.conductor
    monkeypatch.setattr(job.conductor, "tick", lambda now: None)
    job.spool.add = failing_once(FULL, job.spool.add)
    number = tally.attempt.number
    for silo in tally.contributors:
        job.store(silo, blobs.upload(number), 0, world.uploads[number, silo].tobytes())
    job.settle()
    total = await job.locate("silo-0", blobs.total(number))
    assert total.stat().st_size == world.uploads[number, silo].nbytes
    assert "No space left" in job.progress().message


def test_a_model_that_names_other_preprocessing_is_not_released(tmp_path):
    def config(mean):
        names = ("interpolation", "std", "crop_pct", "crop_mode")
        return {"pretrained_cfg": dict.fromkeys(names) | {"mean": mean}, "fedsilo": {}}

    def accept(mean):
        census = CENSUS.model_copy(update={"config": config(mean)})
        accept_model(upload, digest_of_model(tensors, {"weights"}), census, tmp_path / "model")

    tensors, upload = {"weights": np.ones(2, "f4")}, tmp_path / "upload"
    with upload.open("wb") as file:
        write_weights(file, tensors, config([0.5]))
    with pytest.raises(ProtocolViolation, match="other preprocessing"):
        accept([0.4])
    assert not (tmp_path / "model" / WEIGHTS_FILE).exists()
    accept([0.5])
    # As a silo of release 0.2.0 sends it.
    save_tensors(upload, tensors)
    accept([0.4])
