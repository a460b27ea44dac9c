"""The feedback loop with real programs. Each test starts where the last one ended.

Pale pictures are benign. The data set `muddled` says the opposite of its training patients, so a
model that learns from it is sure to be bad on the test patients.
"""

import json
import ssl
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from cluster.installation import BIN, Installation, eventually, run
from cluster.pod_runner import PodRunner
from cluster.portal_user import PortalUser
from cluster.remote import approve, remote_agent
from fedsilo.cluster import kinds, service_link
from fedsilo.errors import FedsiloError
from fedsilo.identity.authority import Authority
from fedsilo.spec.portal import OperatorAccess

NAME = "breast"
CLASSES = ["benign", "malignant"]
TEMPLATE = {"dataset": "slides", "classes": CLASSES, "model": {"name": "test_resnet"}}


def picture(kind, seed):
    shades = np.random.default_rng([kind, seed]).normal((210, 60)[kind], 15, (32, 32, 3))
    Image.fromarray(shades.clip(0, 255).astype(np.uint8)).save(file := BytesIO(), "PNG")
    return file.getvalue()


def lay_out(folder, first_seed):
    folder.mkdir()
    rows = {name: ["path,label,patient,split"] for name in ("slides", "muddled")}
    for seed, side in enumerate(6 * ["train"] + 2 * ["validation", "test"], first_seed):
        for kind in range(2):
            name = f"{kind}-{seed}"
            (folder / f"{name}.png").write_bytes(picture(kind, seed))
            rows["slides"].append(f"{name}.png,{CLASSES[kind]},{name},{side}")
            rows["muddled"].append(f"{name}.png,{CLASSES[kind ^ (side != 'test')]},{name},{side}")
    for name, lines in rows.items():
        (folder / f"{name}.csv").write_text("\n".join(lines))


def edit(site, **spec):
    site.api.merge(kinds.MODEL_SERVICE, NAME, {"spec": spec})


def outlook(site):
    return next(one for one in site.service(NAME).conditions if one.type == "Retraining")


def retrain(site):
    """Lets the hospital approve the job that is due, and returns how it ended."""
    job = eventually(lambda: site.service(NAME).retraining).job
    eventually(lambda: "remote (AwaitingApproval)" in outlook(site).message, 120)
    approve(site, job)
    return site.until(site.service, NAME, 120, retraining=None).history[-1]


def serving(site, model):
    return site.until(site.service, NAME, 120, answering=model, model=model, reason="Serving")


@pytest.fixture(scope="module")
def loop(crds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    for number, name in enumerate(("north", "south", "remote")):
        lay_out(folder / name, 100 * number)
    claims = {name: folder / name for name in ("north", "south")}
    with Installation(folder) as site, PodRunner(site, claims):
        site.start_operator()
        site.start_hub()
        for name in claims:
            datasets = {d: {"claimName": name, "path": f"{d}.csv"} for d in ("slides", "muddled")}
            site.add_silo(name, "loop", managed={"datasets": datasets})
        own = {name: folder / "remote" / f"{name}.csv" for name in ("slides", "muddled")}
        with remote_agent(site, "loop", **own):
            model = TEMPLATE["model"] | {"weights": "random", "imageSize": 32}
            site.add_job("first", "loop", dataset="muddled", model=model, rounds=None)
            retraining = {"wrongAnswers": 2, "pauseSeconds": 0, "template": TEMPLATE}
            spec = {"model": {"job": "first"}, "replicas": 1, "retraining": retraining}
            # A real node would take these pods too, and report that it lacks their image.
            spec["nodeSelector"] = {"fedsilo.dev/node": "none"}
            site.apply(kinds.MODEL_SERVICE.new({"name": NAME}, spec=spec))
            site.until(site.service, NAME, reason="WaitingForJob")
            approve(site, "first")
            serving(site, site.until(site.job, "first", 120, phase="Succeeded").model)
            yield site


@pytest.fixture(scope="module")
def users(loop):
    (settings,) = loop.folder.glob(f"{NAME}-portal-*/settings.yaml")
    url = f"http://127.0.0.1:{loop.ports[f'{NAME}-portal']}"
    return [
        PortalUser(url, run(BIN / "fedctl", "token", "add", name, "--settings", settings).stdout)
        for name in ("ann", "bob")
    ]


@pytest.fixture(scope="module")
def cases(users):
    return [users[0].correct(NAME, picture(kind, 900), CLASSES[kind]) for kind in range(2)]


def test_one_user_alone_starts_nothing(loop, cases):
    eventually(lambda: outlook(loop).message == "2 of 2 wrong answers, from 1 of 2 users.")
    assert list(map(kinds.name_of, loop.api.all(kinds.JOB))) == ["first"]


def test_feedback_leads_to_a_better_model_and_a_new_answer(loop, users, cases):
    (ann, bob), first = users, loop.job("first").model
    kept = {"claimName": f"{NAME}-portal", "path": f"state/datasets/{NAME}"}
    loop.add_silo("kept", "kept", managed={"datasets": {"slides": kept}})
    bob.correct(NAME, picture(1, 901), "malignant")
    ended = retrain(loop)
    assert (ended.outcome, ended.start_model) == ("Promoted", first)
    assert "balancedAccuracy 1.0000 against 0.0000" in ended.message
    assert {silo.name: silo.images for silo in loop.job(ended.job).silos}["kept"] == 3
    # Unset in the template, so they are the job's own defaults.
    assert json.loads(loop.job(ended.job).terms)["strategy"]["name"] == "closed-form"
    status = serving(loop, ended.model)
    eventually(lambda: all(len(ann.answers(case)) == 2 for case in cases))
    assert ann.answers(cases[0]) == [(first, "malignant"), (ended.model, "benign")]
    assert ann.answers(cases[1]) == [(first, "benign"), (ended.model, "malignant")]
    assert (status.feedback.wrong_answers, status.retrainings) == (0, 1)


def test_a_worse_model_is_not_promoted(loop, users):
    good, study = loop.service(NAME).model, {"selector": {"matchLabels": {"study": "loop"}}}
    template = {"dataset": "muddled", "silos": study, "ttlSecondsAfterFinished": 0}
    edit(loop, retraining={"pauseSeconds": 3600, "template": template})
    eventually(lambda: loop.service(NAME).observed_generation == 2)
    for user in users:
        user.correct(NAME, picture(0, 902))
    eventually(lambda: outlook(loop).reason == "Pausing")
    loop.operator.kill()
    assert users[0].ask(NAME, picture(0, 903))["answers"][0]["modelVersion"] == good
    edit(loop, retraining={"pauseSeconds": 0})
    loop.start_operator()
    ended = retrain(loop)
    assert (ended.outcome, ended.start_model) == ("Worse", good)
    assert ended.model in [model.id for model in loop.store.models()]
    eventually(lambda: outlook(loop).message.startswith("0 of 2"))
    assert serving(loop, good).retrainings == 2
    assert users[0].ask(NAME, picture(0, 903))["answers"][0]["class"] == "benign"
    assert "0.0000 against 1.0000" in loop.fedctl("service", "status", NAME).stdout


def test_a_rollback_serves_the_earlier_model_and_starts_no_job(loop, users):
    loop.fedctl("service", "rollback", NAME)
    status = serving(loop, first := loop.job("first").model)
    assert users[0].ask(NAME, picture(0, 903))["answers"][0]["modelVersion"] == first
    assert (status.retraining, status.feedback.wrong_answers) == (None, 0)
    assert "no earlier model" in loop.fedctl("service", "rollback", NAME, check=False).stderr


def test_a_pods_token_opens_only_what_that_pod_needs(loop, tmp_path):
    def access(part, **replaced):
        selector = f"{kinds.SERVICE_LABEL}={NAME},fedsilo.dev/part={part}"
        (secret,) = loop.api.all(kinds.SECRET, labelSelector=selector)
        for name, content in (kinds.secret_files(secret) | replaced).items():
            (tmp_path / name).write_bytes(content)
        return OperatorAccess(address=f"127.0.0.1:{loop.ports['desk']}", secret=tmp_path)

    container, status = service_link.client(access("model")), loop.service(NAME)
    assert [model.id for model in container.models()] == [status.model]
    (other,) = loop.store.models(status.history[0].job)
    with pytest.raises(FedsiloError, match="no such file"):
        container.pull(other, tmp_path / "other")
    report = service_link.Report(counting=service_link.Counting(), wrong_answers=9, users=9)
    with pytest.raises(FedsiloError, match="no such service"):
        service_link.send_report(access("model"), report)
    with pytest.raises(FedsiloError, match="no such service"):
        service_link.client(access("portal")).models()
    with pytest.raises(ssl.SSLCertVerificationError):
        stranger = {"ca.crt": Authority.create().certificate_pem}
        service_link.client(access("model", **stranger)).models()


def test_a_template_that_does_not_fit_is_named_at_once(loop, users):
    edit(loop, retraining={"template": {"model": {"imageSize": 64}}})
    assert "Write 32" in loop.until(loop.service, NAME, reason="InvalidSpec").message
    assert users[0].ask(NAME, picture(0, 903))["answers"]
    edit(loop, retraining=None)
    loop.until(loop.service, NAME, reason="Serving")


def test_a_third_partys_tool_comes_and_goes_and_users_data_outlives_the_service(loop):
    def adapters():
        selector = f"{kinds.COMPONENT_LABEL}=adapter"
        every = (kinds.DEPLOYMENT, kinds.SERVICE, kinds.SECRET, kinds.CONFIG_MAP)
        return [found for kind in every for found in loop.api.all(kind, labelSelector=selector)]

    url = f"http://127.0.0.1:{loop.ports['absent']}"
    tool = {"url": url, "model": "skin", "classes": [0, 1], "outputKind": "logits"}
    edit(loop, thirdParty={"skin": tool | {"tokenSecret": "absent"}})
    eventually(lambda: len(adapters()) == 4)
    edit(loop, thirdParty={"skin": None})
    eventually(lambda: not adapters())
    loop.kubectl("delete", "modelservice", NAME)
    assert "ownerReferences" not in loop.api.find(kinds.CLAIM, f"{NAME}-portal")["metadata"]
