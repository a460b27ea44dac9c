"""Cases, feedback and the data server, on SQLite and on PostgreSQL."""

import asyncio
import errno
import io
import os
import shutil
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from PIL import Image as Pillow
from sqlalchemy import text, update

from fedsilo.data.images import decode_image
from fedsilo.data.sample import Split
from fedsilo.errors import FedsiloError
from fedsilo_cli.data import data_source
from fedsilo_cli.samples import usable_samples
from fedsilo_serving.portal import datasets
from fedsilo_serving.portal.cases import Cases
from fedsilo_serving.portal.database import open_database
from fedsilo_serving.portal.tables import Base, Case, Image, now
from serving.stack import CLASSES, TOOL, make_model, picture, until


def another_class(case):
    return next(name for name in CLASSES if name != case["answers"][-1]["class"])


def offered(site):
    """As an agent would read the data set."""
    return usable_samples(data_source(site.dataset, None, None), CLASSES)


def change(site, statement):
    with open_database(site.settings) as database, database.begin() as session:
        session.execute(statement)


async def test_a_case_gets_the_containers_answer_and_leaves_no_image_or_name(either, caplog):
    ann, images = either.user("ann"), [picture(1), picture(2)]
    case = await ann.ask(*images)
    (answer,) = case["answers"]
    direct = await either.stack.client.ask(TOOL, images, heat_maps=True)
    assert (answer["class"], answer["modelVersion"]) == (direct.case.label, direct.model.version)
    assert answer["probabilities"] == pytest.approx(direct.case.probabilities, abs=1e-5)
    assert answer["images"][1]["heatMap"]["box"] == list(direct.images[1].heat_map.box)
    assert "not a medical device" in case["intendedUse"]
    await ann.mark(case, wrong=True, label=another_class(case))
    await either.restart()
    again = await ann("GET", f"cases/{case['id']}")
    assert again == case | {"label": another_class(case), "answers": [answer | {"wrong": True}]}
    stored = b"".join(path.read_bytes() for path in either.state.rglob("*") if path.is_file())
    for secret in (b"Jane", b"PNG", ann.headers["Authorization"][-40:].encode()):
        assert secret not in stored
    assert "Jane" not in caplog.text


async def test_nobody_sees_or_touches_anothers_case(either):
    ann, bob = either.user("ann"), either.user("bob", curator=True)
    case = await ann.keep(await ann.ask(picture()), picture())
    path = f"cases/{case['id']}"
    assert await bob("GET", "cases") == {"items": []}
    for method, part in (("GET", ""), ("DELETE", ""), ("GET", "/images/0"), ("DELETE", "/images")):
        await bob(method, path + part, expect=404)
    await bob("GET", f"cases?before={case['id']}", expect=404)
    await bob("POST", f"{path}/answers", picture(), expect=404)
    await bob.keep(case, picture(), expect=404)
    await bob.mark(case, wrong=True, expect=404)
    assert await ann("GET", path) == case


async def test_images_are_kept_only_with_consent_and_go_when_it_is_withdrawn(either):
    tagged, tags = io.BytesIO(), Pillow.Exif()
    tags.update({0x010E: "Jane Doe", 0x0112: 6})
    decode_image(picture(1)).save(tagged, "JPEG", exif=tags, comment=b"Jane Doe")
    ann, images = either.user("ann"), [tagged.getvalue(), picture(2)]
    case = await ann.ask(*images)
    await ann.keep(case, images[0], expect=409)
    await ann.keep(case, images[0], picture(3), expect=409)
    assert not either.kept_files()

    await asyncio.gather(ann.keep(case, *reversed(images)), ann.keep(case, *images))
    assert len(either.kept_files()) == 2
    kept = await ann("GET", f"cases/{case['id']}/images/0")
    assert decode_image(kept).tobytes() == decode_image(images[0]).tobytes()
    assert b"Jane" not in kept
    assert (await ann("GET", "datasets"))["items"][0]["images"] == 0
    await ann.mark(case, wrong=True, label=f" {another_class(case).upper()}")
    samples = [(s.label, s.patient, s.split) for s in offered(either)]
    assert samples == 2 * [(another_class(case), case["id"], "train")]

    await ann.mark(case, wrong=True)
    assert len(offered(either)) == 2
    assert (await ann.mark(case, wrong=True, label=""))["label"] is None
    await ann.mark(case, wrong=False)

    assert not (await ann("DELETE", f"cases/{case['id']}/images"))["imagesKept"]
    assert not either.kept_files()
    assert len((either.dataset / "manifest.csv").read_text().splitlines()) == 1


async def test_a_new_model_answers_a_kept_case_unasked_and_others_on_request(either, models):
    ann = either.user("ann")
    kept, unkept, happy = [await ann.ask(picture(seed)) for seed in range(3)]
    await ann.keep(kept, picture(0))
    await ann.keep(happy, picture(2))
    for case in (kept, unkept, happy):
        await ann.mark(case, wrong=case is not happy)

    async def versions(case):
        return [a["modelVersion"] for a in (await ann("GET", f"cases/{case['id']}"))["answers"]]

    async def has_answers(count):
        return len(await versions(kept)) == count

    (old,), new = await versions(kept), await either.serve(models[1])
    await until(lambda: has_answers(2))
    answer = (await ann("GET", f"cases/{kept['id']}"))["answers"][1]
    direct = await either.stack.client.ask(TOOL, [picture(0)])
    assert answer["probabilities"] == pytest.approx(direct.case.probabilities, abs=1e-5)
    assert await versions(unkept) == await versions(happy) == [old]
    await ann("POST", f"cases/{unkept['id']}/answers", picture(0), expect=409)
    for _ in range(2):
        await ann("POST", f"cases/{unkept['id']}/answers", picture(1))
    assert await versions(unkept) == [old, new]
    await either.serve(models[0])
    await until(lambda: has_answers(3))
    assert await versions(kept) == [old, new, old]


@pytest.mark.parametrize("last", ["mark", "keep"])
async def test_an_old_case_is_answered_again_once_it_is_wrong_and_kept(site, models, last):
    ann = site.user("ann")
    first, case = await ann.ask(picture()), await ann.ask(picture())
    steps = {"mark": partial(ann.mark, wrong=True), "keep": lambda case: ann.keep(case, picture())}

    async def is_answered(case):
        return len((await ann("GET", f"cases/{case['id']}"))["answers"]) == 2

    for name, step in steps.items():
        await step(first)
        if name != last:
            await step(case)
    await site.serve(models[1])
    await until(lambda: is_answered(first))
    await asyncio.sleep(0.1)
    await steps[last](case)
    await until(lambda: is_answered(case), 20)


async def test_a_label_that_met_a_full_disk_still_reaches_the_data_set(site, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "full")

    async def is_offered():
        return (await ann("GET", "datasets"))["items"][0]["images"] == 1

    ann = site.user("ann")
    case = await ann.keep(await ann.ask(picture()), picture())
    with monkeypatch.context() as patch:
        patch.setattr(datasets, "write_manifest", full)
        await ann.mark(case, wrong=False, expect=507)
    await until(is_offered, 20)
    assert [sample.label for sample in offered(site)] == [case["answers"][0]["class"]]


async def test_a_mark_counts_once_and_only_while_it_stands(either):
    ann, bob, version = either.user("ann"), either.user("bob"), either.tools.version(TOOL)
    first, second, third = [await user.ask(picture()) for user in (ann, ann, bob)]
    with open_database(either.settings) as database:
        count = Cases(database, None).count_wrong
        for user, case in ((ann, first), (ann, first), (ann, second), (bob, third)):
            await user.mark(case, wrong=True)
        cases, users, latest = count(TOOL, version, None)
        assert (cases, users) == (3, 2)
        assert abs(now() - latest) < timedelta(minutes=5)
        assert count(TOOL, "another", None) == (0, 0, None)
        assert (await bob.mark(third, wrong=False))["label"] == third["answers"][0]["class"]
        assert count(TOOL, version, None)[:2] == (2, 1)
        assert (await bob.mark(third, wrong=True))["label"] is None
        assert count(TOOL, version, latest) == (0, 0, None)


async def test_curators_uploads_become_a_data_set(either):
    cleo, ann = either.user("cleo", curator=True), either.user("ann")
    await ann.upload(picture(), label="benign", expect=403)
    assert "benign, mal" in (await cleo.upload(picture(), label="=1+1", expect=400))["error"]
    assert (await cleo.upload(picture(), b"text", label="other", expect=422))["image"] == 1
    assert not either.kept_files()
    await cleo.upload(picture(1), picture(2), label="benign", patient="MRN-007")
    await cleo.upload(picture(2), picture(3), label="Benign", patient="mrn-007 ")
    await cleo.upload(picture(4), picture(5), label="malignant")
    doubt = await cleo.upload(picture(5), label="other")
    (listed,) = (await ann("GET", "datasets"))["items"]
    assert listed["classes"] == {"benign": 3, "malignant": 1, "other": 0}
    assert len({sample.patient for sample in offered(either)}) == 2
    assert "mrn" not in (either.dataset / "manifest.csv").read_text().lower()
    uploads = f"datasets/{TOOL}/uploads"
    assert [found["images"] for found in (await cleo("GET", uploads))["items"]] == [1, 2, 2, 2]
    await ann("DELETE", f"{uploads}/{doubt['id']}", expect=404)
    await cleo("DELETE", f"{uploads}/{doubt['id']}")
    assert len(offered(either)) == 5


async def test_kept_cases_leave_every_upload_on_its_side(site):
    cleo = site.user("cleo", curator=True)
    await cleo.upload(picture(0), label="benign")
    (site.state / "pseudonym.key").write_bytes(b"fixed")
    for seed in range(1, 13):
        await cleo.upload(picture(seed), label="benign", patient=str(seed))
    before = offered(site)
    assert {"train", "test"} <= {sample.split for sample in before} <= set(Split)
    tested = next(sample for sample in before if sample.split == "test")
    for image in (Path(tested.path).read_bytes(), picture(99)):
        case = await cleo.keep(await cleo.ask(image), image)
        await cleo.mark(case, wrong=case["answers"][0]["class"] != "other", label="other")
    assert [(s.label, s.split) for s in set(offered(site)) ^ set(before)] == [("other", "train")]


async def test_a_model_for_another_task_takes_over_no_case_and_no_label(site, models, tmp_path):
    ann = site.user("ann")
    case = await ann.keep(await ann.ask(picture()), picture())
    await ann.mark(case, wrong=True, label=another_class(case))

    async def has_images(count):
        return (await ann("GET", "datasets"))["items"][0]["images"] == count

    await site.serve(make_model(tmp_path / "skin", classes=["naevus", "melanoma"]))
    await until(lambda: has_images(0))
    assert another_class(case) not in (site.dataset / "manifest.csv").read_text()
    await ann("POST", f"cases/{case['id']}/answers", picture(), expect=409)
    await asyncio.sleep(0.2)
    await site.serve(models[0])
    await until(lambda: has_images(1))
    assert len((await ann("GET", f"cases/{case['id']}"))["answers"]) == 1


async def test_no_case_is_answered_again_while_replicas_differ(site, models):
    ann = site.user("ann")
    await site.stack.scheduler([site.container, site.stack.container(models[1])])
    await site.restart()
    (tool,) = (await ann("GET", "tools"))["items"]
    assert (tool["available"], tool["settled"], tool["model"]["classes"]) == (True, False, CLASSES)
    cases = {}
    while len(cases) < 2:
        case = await ann.ask(picture())
        cases[case["answers"][0]["modelVersion"]] = case
    for case in cases.values():
        await ann.mark(await ann.keep(case, picture()), wrong=True)
        await ann("POST", f"cases/{case['id']}/answers", picture(), expect=503)
    await asyncio.sleep(0.2)
    assert {len(case["answers"]) for case in (await ann("GET", "cases"))["items"]} == {1}


async def test_a_case_that_cannot_be_answered_again_holds_up_no_other(site, models, caplog):
    ann = site.user("ann")
    older, spoilt = [await ann.keep(await ann.ask(picture(n)), picture(n)) for n in range(2)]
    os.truncate(max(site.kept_files(), key=lambda path: path.stat().st_mtime_ns), 65 << 20)
    for case in (older, spoilt):
        await ann.mark(case, wrong=True)
    await site.serve(models[1])

    async def is_answered():
        return len((await ann("GET", f"cases/{older['id']}"))["answers"]) == 2

    await until(is_answered)
    assert caplog.text.count(f"{spoilt['id']} got no new answer") == 1
    assert len((await ann("POST", f"cases/{spoilt['id']}/answers", picture(1)))["answers"]) == 2


async def test_a_database_that_does_not_know_the_images_is_refused(site, tmp_path):
    await site.user("cleo", curator=True).upload(picture(), label="benign")
    (site.state / "portal.sqlite").rename(tmp_path / "backup")
    with pytest.raises(FedsiloError, match="not in this database"):
        await site.restart()
    assert len(offered(site)) == 1
    (tmp_path / "backup").rename(site.state / "portal.sqlite")
    await site.restart()


async def test_images_leave_room_for_the_database(site, monkeypatch):
    monkeypatch.setattr(datasets, "_SPARE_BYTES", shutil.disk_usage(site.state).total)
    cleo = site.user("cleo", curator=True)
    await cleo.upload(picture(), label="benign", expect=507)
    await cleo.keep(await cleo.ask(picture()), picture(), expect=507)
    assert not site.kept_files()


async def test_old_cases_and_half_written_images_go_and_uploads_stay(either):
    cleo = either.user("cleo", curator=True)
    old, crashed, deleted = [
        await cleo.keep(await cleo.ask(picture(n)), picture(n)) for n in range(3)
    ]
    await cleo.upload(picture(9), label="benign")
    await cleo("DELETE", f"cases/{deleted['id']}")
    change(either, update(Case).where(Case.id == old["id"]).values(created=now() - timedelta(91)))
    change(either, update(Image).where(Image.case_id == crashed["id"]).values(is_whole=False))
    await either.restart()

    async def is_swept():
        return [case["id"] for case in (await cleo("GET", "cases"))["items"]] == [crashed["id"]]

    await until(is_swept)
    assert [str(path) for path in either.kept_files()] == [s.path for s in offered(either)]
    assert len(either.kept_files()) == 1


async def test_the_migrations_make_the_tables_and_a_newer_database_is_refused(either):
    with open_database(either.settings) as database, database() as session:
        context = MigrationContext.configure(session.connection())
        assert compare_metadata(context, Base.metadata) == []
    change(either, text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(FedsiloError, match="newer fedsilo"):
        await either.restart()
