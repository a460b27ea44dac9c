"""Disks that fill up: real ones, where the tests may mount a small tmpfs."""

import subprocess
from contextlib import suppress

import pytest

from fedsilo.strategies.checkpoint import Checkpoint


@pytest.fixture
def small_disk():
    mounted = []

    def mount(folder):
        folder.mkdir(parents=True, exist_ok=True)
        command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("cannot mount a tmpfs")
        mounted.append(folder)
        return folder

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError), (folder / "ballast").open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 16))
    return folder / "ballast"


def test_a_silos_disk_fills_during_a_checkpoint(federation, small_disk):
    live = federation(3, job={"rounds": 2})
    disk = small_disk(live.workspace.silo("silo-2") / "jobs")
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    live.wait(lambda: [s.state for s in live.progress.silos] == ["Working", "Ready", "Ready"])
    ballast = fill(disk)
    gate.touch()
    message = live.wait_for_state("silo-2", "Blocked").message
    assert "disk that holds the agent's state folder is full" in message
    assert Checkpoint.load(live.job_folder("silo-2").checkpoint).notes.round == 1
    ballast.unlink()
    assert live.finish()["modelRound"] == 2
    live.assert_sound()


def test_the_aggregators_disk_fills(federation, small_disk):
    live = federation(3, job={"rounds": 2})
    disk = small_disk(live.workspace.aggregator)
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    ballast = fill(disk)
    gate.touch()
    live.wait(lambda: f"{disk}: No space left on device" in live.progress.message)
    assert len(live.record().rounds) == 1
    ballast.unlink()
    assert live.finish()["modelRound"] == 2
    live.assert_sound()
