"""Augmentation, views and the cache of decoded images. They run on a GPU where there is one."""

import errno
import os
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch

from fedsilo.data.errors import DataError
from fedsilo.data.sample import Split
from fedsilo.learning import decoded
from fedsilo.learning.augmentation import augment, view
from fedsilo.learning.decoded import DecodedImages
from fedsilo.learning.learner import Learner
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.network import Network, best_device
from fedsilo.learning.turn import NEVER
from fedsilo.spec.recipe import Augmentation
from jobs import TINY, make_terms

KINDS = get_args(Augmentation)


def copies(count, side=28):
    torch.manual_seed(0)
    return (0.2 + 0.6 * torch.rand(3, side, side, device=best_device())).repeat(count, 1, 1, 1)


def distinct(images):
    return {image.cpu().numpy().tobytes() for image in images}


@pytest.mark.parametrize("kinds", [*([kind] for kind in KINDS), KINDS])
def test_each_image_is_changed_by_itself_and_stays_an_image(kinds):
    images = copies(16, 33)
    others = images.clone()
    others[1::2], others[2] = 0, 1
    results = []
    for batch in (images, others):
        torch.manual_seed(1)
        results.append(changed := augment(batch, kinds))
        assert (changed.shape, changed.device) == (images.shape, images.device)
        assert 0 <= changed.min() <= changed.max() <= 1
    assert images.equal(copies(16, 33))
    assert len(distinct(results[0])) > 4
    assert results[0][4::2].equal(results[1][4::2])


def test_flips_are_the_eight_views():
    views = distinct(view(copies(1), number) for number in range(8))
    assert len(views) == 8
    assert distinct(augment(copies(100), ["flips"])) == views
    assert view(copies(1), 0).equal(augment(copies(1), []))


def test_shifts_are_by_whole_pixels_in_every_direction():
    image, offsets = copies(1)[0], range(5)
    windows = [image[:, y : y + 24, x : x + 24] for y in offsets for x in offsets]
    assert distinct(augment(copies(300), ["shift"])[..., 2:26, 2:26]) == distinct(windows)


@pytest.mark.parametrize("kind", ["colour", "stain"])
def test_colours_change_a_little_and_not_on_average(kind):
    change = augment(copies(400), [kind]) - copies(1)
    assert 0.01 < change.abs().mean() < 0.06
    assert change.mean(0).abs().max() < 0.01


@pytest.fixture
def loader(monkeypatch):
    network = Network(make_terms())
    loader = ImageLoader(network.config, network.device)
    loader.read, decode = [], loader.decode
    monkeypatch.setattr(loader, "decode", lambda s: loader.read.append(s) or decode(s))
    return loader


def decodes_in_a_second_epoch(loader, samples, folder):
    cache = DecodedImages(loader, folder)
    for epoch in (samples, samples[::-1]):
        expected = torch.cat(list(loader.fractions([epoch])))
        loader.read.clear()
        assert torch.cat(list(loader.fractions([epoch, epoch], cache)))[len(epoch) :].equal(
            expected
        )
    return len(set(loader.read))


def test_an_image_is_decoded_once_and_leaves_no_file(tmp_path, samples, loader):
    assert decodes_in_a_second_epoch(loader, samples, tmp_path) == 0
    assert not list(tmp_path.iterdir())


def test_images_beyond_a_quarter_of_the_free_disk_are_decoded_again(
    tmp_path, samples, loader, monkeypatch
):
    usage, pwrite, written = decoded.shutil.disk_usage(tmp_path), decoded.os.pwrite, []

    def write(*arguments):
        written.append(pwrite(*arguments))
        return written[-1]

    def small_disk(_):
        return usage._replace(free=4 * 10 * 3 * 32 * 32 - sum(written))

    monkeypatch.setattr(decoded.os, "pwrite", write)
    monkeypatch.setattr(decoded.shutil, "disk_usage", small_disk)
    assert decodes_in_a_second_epoch(loader, samples, tmp_path) == len(samples) - 10


@pytest.mark.parametrize("writes_a_part", [True, False])
def test_a_disk_that_fills_up_spoils_no_image(
    tmp_path, samples, loader, monkeypatch, writes_a_part
):
    def pwrite(file, content, offset, write=os.pwrite):
        if offset < 5 * len(content):
            return write(file, content, offset)
        if writes_a_part:
            return write(file, content[:100], offset)
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "pwrite", pwrite)
    assert decodes_in_a_second_epoch(loader, samples, tmp_path) == len(samples) - 5


def test_a_file_that_changed_is_not_kept(tmp_path, samples, loader):
    sample = replace(samples[0], path=str(tmp_path / "image"))
    cache = DecodedImages(loader, tmp_path)
    Path(sample.path).write_bytes(Path(samples[1].path).read_bytes())
    with pytest.raises(DataError):
        cache(sample)
    Path(sample.path).write_bytes(Path(samples[0].path).read_bytes())
    assert cache(sample).equal(loader.decode(samples[0]))


@pytest.mark.usefixtures("without_tf32")
def test_training_draws_among_an_images_views_and_scoring_takes_the_first(tmp_path, samples):
    terms = make_terms(model=TINY | {"train": "head"}, training={"views": 8})
    held = [*samples[:3], replace(samples[0], split=Split.TEST)]
    learner = Learner("a", network := Network(terms), terms, held, tmp_path)
    inputs = learner.inputs[Split.TRAIN]
    matrices, images = inputs.matrices(NEVER), next(learner.loader.in_order(samples[:3]))
    assert len(matrices) == 8
    for number, matrix in enumerate(matrices):
        expected = network.head.features(network.model, view(images, number))[0]
        np.testing.assert_allclose(matrix, expected.cpu(), atol=1e-3)

    (drawn,) = inputs.varied([np.tile([2, 0], 100)], NEVER)
    assert distinct(drawn[::2]) == {matrix[2].tobytes() for matrix in matrices}
    assert distinct(drawn[1::2]) == {matrix[0].tobytes() for matrix in matrices}
    np.testing.assert_array_equal(next(inputs.plain(NEVER)).cpu(), matrices[0])
    (only,) = learner.inputs[Split.TEST].matrices(NEVER)
    np.testing.assert_array_equal(only, matrices[0][:1])
