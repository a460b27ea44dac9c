"""A private job among real processes."""

from dataclasses import replace

from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Split
from fedsilo_agent.ledger import Ledger
from jobs import TINY, make_terms
from live.harness import Live


def test_a_private_job_waits_for_the_cap_and_pays_for_a_lost_round(tmp_path, slides):
    terms = make_terms(model=TINY | {"train": "head"}, rounds=4, privacy={"epsilon": 3})
    with Live(tmp_path, slides, terms, 4, absence=60) as live:
        live.start_coordinator()
        # One hospital leaves the split to its agent.
        unsplit = [replace(sample, split=None) for sample in live.silos["silo-3"]]
        write_manifest(live.workspace.manifest("silo-3"), unsplit)
        live.configure("silo-1", privacy={"max_epsilon": 2})
        gate = live.hold("silo-4", 2)
        live.hooks["silo-2"].append(("die_after_work", 3))
        for name in live.names:
            live.start(name)
        assert "caps epsilon at 2" in live.wait_for_state("silo-1", "Blocked").message
        assert not live.audit("silo-1", "sent")
        live.kill("silo-1")
        live.configure("silo-1", privacy={"max_epsilon": 3})
        live.start("silo-1")

        folder = live.job_folder("silo-2").path
        (contribution,) = live.wait(lambda: list(folder.glob("contribution-3-*")))
        # The aggregator too, so that the round gets a new attempt.
        for name in ("silo-2", "aggregator"):
            live.kill(name)
        contribution.unlink()
        for name in ("silo-2", "aggregator"):
            live.start(name)
        live.wait(contribution.exists)
        gate.touch()
        result = live.finish()

        assert [len(each["contributors"]) for each in result["rounds"]] == [4, 4, 4, 3]
        assert "it has spent the job's epsilon" in live.log("silo-2")
        for name in live.names:
            (entry,) = Ledger(live.workspace.silo(name)).entries()
            assert entry.spent == {"counts": 1, "centre": 1, "gradients": 3}
        charter = live.job_folder("silo-1").read_charter()
        assert {member.weight for member in charter.members.values()} == {1}
        assert all(each["trainLoss"] is None for each in result["rounds"])
        assert Split.TEST in live.job_folder("silo-3").manifest.read_text()
        assert result["scores"]["federated"]["images"]
