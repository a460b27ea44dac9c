import hashlib
import json
import shutil

import pytest
from typer.testing import CliRunner

from fedsilo.data.sample import Sample
from fedsilo.digests import digest
from fedsilo.files import write_file
from fedsilo.secure_sum.errors import OutOfRange
from fedsilo.spec.settings import AgentSettings
from fedsilo_agent.folder import JobFolder
from fedsilo_agent.ledger import DamagedLedger
from fedsilo_agent.spending import Account, OverCap, require_within_cap
from fedsilo_cli.main import app
from jobs import make_charter, make_signers, make_terms

SIGNERS = make_signers(3)
# Two such jobs come to 2.9, and three to 3.7.
JOB = {"privacy": {"epsilon": 2}, "training": {"localEpochs": 1}}


def images(*numbers):
    return [Sample(f"/{n}", "benign", f"p{n}", digest=digest(n).hex()) for n in numbers]


class Hospital:
    def __init__(self, folder):
        self.folder = folder
        self.paths = {"slides": folder / "slides", "skin": folder / "skin"}
        self.cap = {"maxEpsilon": 3}

    @property
    def settings(self):
        datasets = {name: {"path": path} for name, path in self.paths.items()}
        fields = {"state": self.folder / "state", "datasets": datasets, "privacy": self.cap}
        return AgentSettings.model_validate(fields | {"approval": {"everyJob": True}})

    def join(self, uid, samples=None, **job):
        charter = make_charter(SIGNERS, terms=make_terms(**JOB | job), uid=uid)
        JobFolder(self.settings.state, uid).read_journal()
        return Account(self.settings, charter, samples or images(1, 2))

    def end(self, uid):
        JobFolder(self.settings.state, uid).end()

    def run(self, uid, samples=None, **job):
        account = self.join(uid, samples, **job)
        for purpose, sums in account.budget.items():
            for _ in range(sums.count):
                account.pay(purpose)
        self.end(uid)

    def ledger(self, *options):
        (path := self.folder / "agent.yaml").write_text(self.settings.model_dump_json())
        ran = CliRunner().invoke(app, ["agent", "ledger", "--settings", path, *options])
        assert ran.exit_code == 0, ran.exception
        return " ".join(ran.stdout.split())

    def page(self):
        return {page["dataset"]: page for page in json.loads(self.ledger("-o", "json"))}["slides"]


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


def test_jobs_add_up_and_outlast_their_folders(hospital):
    hospital.run("first")
    assert hospital.page()["spent"] == pytest.approx(2, rel=0.01)
    shutil.rmtree(hospital.settings.state / "jobs")
    hospital.run("second")
    assert hospital.page()["spent"] == pytest.approx(2.94, abs=0.03)
    with pytest.raises(OverCap, match=r"caps epsilon at 3 .* on slides, .* bring it to 3\.7"):
        hospital.join("third")
    hospital.run("other", images(3, 4), dataset="skin")
    assert [job["name"] for job in hospital.page()["jobs"]] == ["study"] * 2


def test_an_open_job_holds_its_budget_and_gives_back_what_it_did_not_spend(hospital):
    hospital.cap = {"maxEpsilon": 2}
    hospital.join("first")
    assert (hospital.page()["spent"], round(hospital.page()["committed"], 1)) == (0, 2)
    with pytest.raises(OverCap):
        hospital.join("second")
    hospital.end("first")
    hospital.run("second")


@pytest.mark.parametrize("way", ["link", "copy", "moved"])
def test_another_name_for_the_same_images_has_no_budget_of_its_own(hospital, way):
    hospital.cap = {"maxEpsilon": 2.5}
    hospital.run("first")
    if way == "link":
        hospital.paths["skin"].symlink_to(hospital.paths["slides"])
    if way == "moved":
        hospital.paths["slides"] = hospital.folder / "elsewhere"
    with pytest.raises(OverCap):
        samples = images(2, 3) if way == "copy" else images(8, 9)
        hospital.join("second", samples, dataset="slides" if way == "moved" else "skin")


def test_a_repeated_sum_costs_again_even_after_a_restart(hospital):
    account = hospital.join("job")
    for purpose in ("counts", "gradients", "gradients"):
        account.pay(purpose)
    account = hospital.join("job")
    account.pay("counts")
    with pytest.raises(OutOfRange, match="spent the job's epsilon"):
        account.pay("gradients")
    assert 1.5 < hospital.page()["spent"] <= 2


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"privacy": None}, "only in jobs that set privacy"),
        ({"privacy": {"epsilon": 1, "unit": "image"}}, "unit: patient"),
        ({"privacy": {"epsilon": 3.1}}, "caps epsilon at 3"),
        ({"privacy": {"epsilon": 2.5, "delta": 0.01}}, "caps epsilon at 3"),
        ({"evaluation": {"testShare": 0.25}}, "at most 30%"),
    ],
)
def test_the_cap_is_applied_before_enlisting_and_again_after_approval(hospital, job, words):
    charter = make_charter(SIGNERS, terms=make_terms(**JOB | job))
    with pytest.raises(OverCap, match=words):
        require_within_cap(hospital.settings, charter.job, charter.terms)
    with pytest.raises(OverCap, match=words):
        hospital.join("job", **job)
    assert not hospital.page()["jobs"]


def test_jobs_that_no_epsilon_bounds_are_named(hospital):
    hospital.cap = None
    hospital.run("plain", privacy=None)
    hospital.run("by-image", privacy={"epsilon": 1, "unit": "image"})
    hospital.run("by-patient")
    page = hospital.page()
    # Hiding a patient at 2 hides one of their images only at about twice that.
    assert (page["unit"], len(page["uncounted"]), page["spent"] > 4) == ("image", 1, True)
    hospital.cap = {"maxEpsilon": 3}
    words = hospital.ledger()
    assert "slides: epsilon 2.00 is spent for each patient" in words
    assert "No epsilon bounds what study, study gave away" in words


@pytest.mark.parametrize("kind", ["entry", "images"])
@pytest.mark.parametrize("damage", ["gone", "empty", "changed"])
def test_a_damaged_ledger_lets_no_capped_job_run(hospital, kind, damage):
    hospital.run("first")
    (path,) = (hospital.settings.state / "ledger").glob(f"*.{kind}")
    whole = path.read_bytes()
    changed = whole.replace(b'"gradients":3', b'"gradients":1') if kind == "entry" else whole[:-8]
    path.unlink() if damage == "gone" else path.write_bytes(b"" if damage == "empty" else changed)
    with pytest.raises(DamagedLedger, match=path.stem[:16]):
        hospital.join("second")
    path.write_bytes(whole)
    hospital.join("second")


def test_an_entry_of_version_1_opens(hospital):
    stored = {
        "entry": b'{"formatVersion":1,"charter":"ab","uid":"u","job":"old","joined":'
        b'"2027-01-02T12:00:00Z","dataset":"slides","path":"/d","privacy":{"epsilon":3.0,'
        b'"delta":0.00001,"unit":"patient","clipNorm":0.5,"steps":1},"planned":{"gradients":'
        b'{"noise":7.462,"rate":1.0,"count":30}},"spent":{"gradients":4}}',
        "images": bytes(8),
    }
    for kind, content in stored.items():
        check = hashlib.sha256(content).hexdigest().encode()
        write_file(hospital.settings.state / "ledger" / f"ab.{kind}", check + b"\n" + content)
    assert hospital.page()["spent"] == pytest.approx(1, abs=0.01)
