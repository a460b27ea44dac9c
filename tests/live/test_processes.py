"""kill -9 of each process, at each step."""

import shutil

import numpy as np
import pytest

from fedsilo_agent.folder import JobFolder

ROUND_2 = 3


@pytest.mark.parametrize(
    "posting", ["sealing_key", "upload", "contribution", "vote", "unlocks", "outcome"]
)
def test_a_silo_killed_at_any_step_is_left_behind_and_catches_up(federation, posting):
    live = federation(job={"rounds": 4})
    hook = ("die_in_upload", 50_000) if posting == "upload" else ("at_posting", posting, ROUND_2)
    live.hooks["silo-2"].append(hook)
    gate = live.hold("silo-1", 3)
    live.start_all().wait_at(gate)
    assert live.is_dead("silo-2")
    live.start("silo-2")
    live.wait(lambda: "finished round 2" in live.log("silo-2"))
    gate.touch()
    rounds = [done["contributors"] for done in live.finish()["rounds"]]
    assert ("silo-2" in rounds[1]) == (posting in ("vote", "unlocks", "outcome"))
    assert rounds[3] == live.names
    live.assert_sound()


@pytest.mark.parametrize("stage", ["open", "upload", "agree", "unlock", "report"])
def test_the_aggregator_killed_at_any_stage_goes_on(federation, stage):
    live = federation(absence=60)
    live.hooks["aggregator"].append(("die_at_stage", stage, ROUND_2))
    live.start_all().wait(lambda: live.is_dead("aggregator"))
    live.start("aggregator")
    assert [done["contributors"] for done in live.finish()["rounds"]] == [live.names] * 3
    live.assert_sound()


def test_the_hub_killed_in_mid_job_costs_nothing(federation):
    live = federation(absence=60)
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    live.kill("hub")
    gate.touch()
    live.start("hub")
    assert [done["attempts"] for done in live.finish()["rounds"]] == [1, 1, 1]
    live.assert_sound()


def test_with_too_few_silos_the_job_waits_says_for_whom_and_goes_on(federation):
    live = federation()
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    live.kill("silo-1")
    live.kill("silo-3")
    live.wait(lambda: "Waiting for silo-1 (Offline), silo-3 (Offline)" in live.progress.message)
    assert live.progress.phase == "Waiting"
    live.start("silo-3")
    assert live.finish()["rounds"][-1]["contributors"] == ["silo-2", "silo-3", "silo-4"]
    live.assert_sound()


def test_a_slow_silo_is_waited_for_until_the_deadline_and_a_dead_one_is_not(federation):
    live = federation(7, job={"secureSum": {"stepTimeoutSeconds": 6}})
    live.hooks["silo-7"].append(("at_posting", "sealing_key", 1))
    live.hold("silo-1", 2)
    rounds = live.start_all().finish()["rounds"]
    assert "silo-1" not in rounds[1]["contributors"]
    assert rounds[1]["seconds"] >= 6
    # It held shares all along, so it needs no snapshot to be back in the next round.
    assert rounds[2]["contributors"] == live.names[:6]
    assert "catching up" not in live.log("silo-1")


def test_a_job_ends_if_the_unlocked_contributors_cannot_return(federation):
    live = federation(job={"secureSum": {"stepTimeoutSeconds": 5}})
    live.hooks["aggregator"].append(("die_at_stage", "report", ROUND_2))
    live.start_all().wait(lambda: live.is_dead("aggregator"))
    live.kill(live.record().pinned[-1])
    live.start("aggregator")
    result = live.finish("EndedEarly")
    assert result["modelRound"] == 1
    assert "no other may be" in result["endedEarly"]


def test_a_silo_that_lost_its_job_folder_sits_out_the_open_step(federation):
    live = federation(5, absence=60)
    gate = live.hold("silo-2", 2)
    live.start_all().wait_at(gate)
    # The first by name, whom the aggregator would ask for a snapshot first.
    live.kill("silo-1")
    live.kill("aggregator")
    shutil.rmtree(live.job_folder("silo-1").path)
    gate.touch()
    live.start("aggregator")
    live.start("silo-1")
    rounds = live.finish()["rounds"]
    assert ["silo-1" in done["contributors"] for done in rounds] == [True, False, True]
    assert "lost its journal" in live.audit("silo-1", "refused")[0]["reason"]


def test_a_silo_restored_from_a_backup_of_its_identity_keeps_its_fingerprint(federation):
    live = federation(absence=60, job={"rounds": 4})
    gate = live.hold("silo-1", 1)
    live.start_all().wait_at(gate)
    state, backup = live.workspace.silo("silo-2"), live.folder / "backup"
    live.kill("silo-2")
    shutil.copytree(state / "identity", backup / "identity")
    data = shutil.copy(live.workspace.manifest("silo-2"), live.folder)
    shutil.rmtree(state)
    live.configure("silo-2", state=backup, invitation=None, datasets={"slides": {"path": data}})
    live.start("silo-2")
    live.wait(lambda: "finished census" in live.log("silo-2").rpartition("This is")[2])
    gate.touch()
    assert live.finish()["rounds"][-1]["contributors"] == live.names
    assert live.log("silo-2").count(live.progress.silos[1].fingerprint) == 2


def test_two_agents_cannot_share_a_journal(federation):
    live = federation()
    live.start_coordinator().start("silo-1")
    live.wait(lambda: "This is silo-1" in live.log("silo-1"))
    live.start("silo-1")
    with pytest.raises(Exception, match="Another fedsilo process is using"):
        live.running["silo-1"].hear()


def test_a_silo_that_lost_its_update_does_not_add_another_to_the_same_step(federation):
    live = federation(5, absence=60)
    live.hooks["aggregator"].append(("die_at_stage", "agree", ROUND_2))
    live.start_all().wait(lambda: live.is_dead("aggregator"))
    live.kill("silo-2")
    next(live.job_folder("silo-2").path.glob("contribution-3-*")).unlink()
    live.start("aggregator")
    live.start("silo-2")
    assert ["silo-2" in done["contributors"] for done in live.finish()["rounds"]] == [
        True,
        False,
        True,
    ]
    live.assert_sound()


def test_a_peer_that_sends_a_bad_snapshot_is_passed_over(federation):
    live = federation(job={"rounds": 2})
    live.hooks["silo-1"].append(("spoil_snapshots",))
    live.hooks["silo-4"].append(("at_posting", "sealing_key", 1, "garble"))
    assert live.start_all().finish()["rounds"][1]["contributors"] == live.names
    assert "a snapshot failed" in live.audit("silo-4", "refused")[-1]["reason"]


def test_what_is_left_of_a_job_that_is_over_is_cleared_away(federation):
    live = federation().start_coordinator()
    old = JobFolder(live.workspace.silo("silo-1"), "deleted-job")
    old.write_contribution(1, b"", {"weights": np.ones(3)})
    live.start("silo-1")
    live.wait(lambda: not any(old.path.glob("contribution-*")))
    assert old.has_ended
