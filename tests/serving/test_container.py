"""A model container, asked through the scheduler."""

import asyncio
import hashlib
import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from prometheus_client import REGISTRY

from fedsilo.cluster.stored_model import StoredModel
from fedsilo.data.sample import Sample
from fedsilo.learning.predictor import Predictor
from fedsilo_serving.answers import MAX_IMAGES, Reason, Refused
from fedsilo_serving.model.release import Release
from serving.stack import CLASSES, TOOL, make_model, picture, until


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"fedsilo_replica_{name}", {"tool": TOOL, **labels}) or 0


def shares(finding):
    return [finding.probabilities[name] for name in CLASSES]


def point(link, folder):
    link.with_suffix(".new").symlink_to(folder)
    link.with_suffix(".new").replace(link)


async def test_a_case_gets_pytorchs_probabilities_and_their_mean(stack, models, tmp_path):
    images = [picture(seed, (90 - 9 * seed, 70)) for seed in range(5)]
    for at, image in enumerate(images):
        (tmp_path / str(at)).write_bytes(image)
    samples = [Sample(str(tmp_path / str(at)), None, "") for at in range(5)]
    expected = Predictor(models[0]).predict(samples)
    assert np.ptp(expected, axis=0).max() > 1e-3
    client = await stack.scheduler([stack.container(models[0])])

    answer = await client.ask(TOOL, images, heat_maps=True)

    np.testing.assert_allclose([shares(image) for image in answer.images], expected, atol=1e-5)
    np.testing.assert_allclose(shares(answer.case), expected.mean(axis=0), atol=1e-5)
    assert answer.case.label == CLASSES[expected.mean(axis=0).argmax()]
    assert answer.model == await client.describe(TOOL) == Release.read(models[0]).served
    grid = np.array(answer.images[0].heat_map.rows)
    assert (grid.shape, grid.min(), grid.max()) == ((2, 2), 0, 1)
    assert (await client.ask(TOOL, images[:1])).images[0].heat_map is None


async def test_the_operating_point_decides_the_label(stack, models, tmp_path):
    usual = await (await stack.scheduler([stack.container(models[0])])).ask(TOOL, [picture()])
    rarest = CLASSES[np.argmin(shares(usual.case))]
    notes = {"operatingPoint": {"className": rarest, "targetSensitivity": 1, "margin": -50}}
    client = await stack.scheduler([stack.container(make_model(tmp_path / "m", notes=notes))])
    answer = await client.ask(TOOL, [picture()])
    assert answer.case.label == answer.images[0].label == rarest != usual.case.label


async def test_waiting_images_share_a_pass_and_a_bad_one_spoils_only_its_case(stack, models):
    client = await stack.scheduler([stack.container(models[0], threads=1)])
    cases = [[picture(4 * case + at) for at in range(4)] for case in range(6)]
    alone = [[shares((await client.ask(TOOL, [one])).case) for one in case] for case in cases]
    passes = metric("batch_images_count")

    bad = client.ask(TOOL, [picture(), b"%PDF-1.7 a referral letter"])
    asked = (client.ask(TOOL, case) for case in cases)
    refusal, *answers = await asyncio.gather(bad, *asked, return_exceptions=True)

    assert (refusal.reason, refusal.image) == (Reason.BAD_IMAGE, 1)
    assert "Image 2 cannot be used: damaged, or not a PNG" in str(refusal)
    np.testing.assert_allclose([list(map(shares, a.images)) for a in answers], alone, atol=1e-6)
    assert metric("batch_images_count") - passes < 25


@pytest.mark.parametrize(
    ("images", "words"),
    [
        ([], "at least one image"),
        ([b""], "empty"),
        ([picture()[:200]], "cut short"),
        ([picture(size=(30_000, 1))], "a strip"),
        ([picture()] * (MAX_IMAGES + 1), "32 images and 64 MiB"),
    ],
)
async def test_a_bad_case_is_refused_with_the_cause(stack, models, images, words):
    client = await stack.scheduler([stack.container(models[0])])
    with pytest.raises(Refused, match=words):
        await client.ask(TOOL, images)


async def test_a_swap_and_a_rollback_under_load_fail_no_request(stack, models, tmp_path):
    link = tmp_path / "current"
    point(link, models[0])
    old, new = (Release.read(model).served.version for model in models[:2])
    client = await stack.scheduler([stack.container(link), stack.container(link)])
    seen = []

    async def load():
        while True:
            answer = await client.ask(TOOL, [picture()] * 2)
            seen.extend((answer.model.version, round(shares(i)[0], 5)) for i in answer.images)

    async def settled_on(version):
        async def has_settled():
            return [served for served, _ in seen[-40:]] == [version] * 40

        await until(has_settled)

    async with asyncio.TaskGroup() as group:
        loads = [group.create_task(load()) for _ in range(4)]
        await settled_on(old)
        with pytest.raises(Refused) as refusal:
            await client.ask(TOOL, [picture()], version=new)
        assert refusal.value.reason is Reason.OTHER_VERSION
        point(link, models[1])
        await settled_on(new)
        assert (await client.ask(TOOL, [picture()], version=new)).model.version == new
        point(link, models[0])
        await settled_on(old)
        for task in loads:
            task.cancel()
    # No answer bore one version's name and the other's numbers.
    assert len(set(seen)) == len({share for _, share in seen}) == 2


async def test_it_waits_for_a_model_and_keeps_it_if_the_next_is_damaged(stack, models, tmp_path):
    folder = tmp_path / "model"
    client = await stack.scheduler([stack.container(folder)], healthy=0)
    with pytest.raises(Refused, match="not available"):
        await client.ask(TOOL, [picture()])
    shutil.copytree(models[0], folder)
    await stack.until_healthy(1)
    before, failures = await client.describe(TOOL), metric("model_loads_total", outcome="failed")

    (folder / "config.json").write_text("{")

    async def has_failed():
        return metric("model_loads_total", outcome="failed") > failures

    await until(has_failed)
    assert (await client.ask(TOOL, [picture()])).model == before


def test_a_stored_model_keeps_its_name_only_while_it_is_unchanged(models, tmp_path):
    folder = shutil.copytree(models[0], tmp_path / "model")
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    stored = StoredModel(
        job="study", version="v1", stored=datetime.now(UTC), architecture="", scores={}, files=files
    )
    (folder / "manifest.json").write_text(stored.model_dump_json())
    assert Release.read(folder).served.version == "study/v1"

    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"label_names": CLASSES[::-1]}))
    served = Release.read(folder).served
    assert served.version == served.digest[:12] != Release.read(models[0]).served.version
