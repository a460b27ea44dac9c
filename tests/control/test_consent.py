import json

from typer.testing import CliRunner

from fedsilo_agent.folder import DataFacts, JobFolder
from fedsilo_cli.main import app
from jobs import make_charter, make_signers


def test_a_damaged_job_does_not_keep_the_hospital_from_withdrawing_from_another(tmp_path):
    signers, settings = make_signers(3), tmp_path / "settings.yaml"
    settings.write_text(json.dumps({"state": str(tmp_path), "datasets": {}}))
    for uid in ("damaged", "sound"):
        folder = JobFolder(tmp_path, uid)
        folder.keep_charter(make_charter(signers, uid=uid))
        folder.write_facts(DataFacts(silo=signers[0].name, images=100, patients=20, version=""))
    (tmp_path / "jobs" / "damaged" / "charter.pb").write_bytes(b"\xff")

    def run(*words):
        return CliRunner().invoke(app, ["agent", *words, "--settings", str(settings)])

    assert "jobs/damaged" in run("reject", "study").stderr
    assert [job["decision"] for job in json.loads(run("jobs", "-o", "json").stdout)] == ["rejected"]
