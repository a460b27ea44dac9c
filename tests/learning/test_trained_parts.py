"""Which tensors a round changes."""

import numpy as np
import pytest

from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from jobs import TINY, make_terms
from plaintext import Table


def changed_by_a_round(cache, samples, **model):
    terms = make_terms(model=TINY | model, training={"batchSize": 4, "localEpochs": 1})
    network = Network(terms)
    before = network.whole()
    # A silo that has only one class has nothing to learn.
    benign, malignant = ([s for s in samples if s.label == label] for label in terms.classes)
    silos = [
        Learner(str(n), network, terms, benign[n:4:2] + malignant[n:4:2], cache) for n in range(2)
    ]
    (findings,) = Table(silos).play()
    after = network.whole()
    assert np.isfinite(findings.train_loss)
    assert all(np.isfinite(tensor).all() for tensor in after.values())
    return network, {name for name in after if not np.array_equal(after[name], before[name])}


@pytest.mark.parametrize(
    "name", ["resnet152", "densenet201", "mobilenetv2_100", "tf_efficientnet_b7"]
)
def test_the_breakhis_papers_models_pass_a_round(tmp_path, samples, name):
    network, changed = changed_by_a_round(tmp_path, samples, name=name, train="head")
    assert changed
    assert changed <= set(network.last_layer)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("test_resnet", ["layer3.0", "layer4.0", "fc"]),
        ("test_vit", ["blocks.4", "blocks.5", "norm", "head"]),
        ("test_convnext", ["stages.3", "head"]),
        ("mobilenetv2_100", ["blocks.5.2", "blocks.6.0", "conv_head", "bn2", "classifier"]),
        (
            "densenet121",
            [f"features.denseblock4.denselayer{n}" for n in (15, 16)]
            + ["features.norm5", "classifier"],
        ),
    ],
)
def test_last_blocks_trains_them_and_leaves_the_rest_still(tmp_path, samples, name, parts):
    network, changed = changed_by_a_round(tmp_path, samples, name=name, train="lastBlocks")
    prefixes = tuple(f"{part}." for part in parts)
    assert network.trained().keys() == {n for n in network.whole() if n.startswith(prefixes)}
    assert changed <= network.trained().keys()
    assert changed >= set(network.statistics)
    assert all(any(name.startswith(prefix) for name in changed) for prefix in prefixes)


@pytest.mark.parametrize("train", ["all", "lastBlocks"])
def test_frozen_batch_norm_keeps_its_statistics_and_trains_its_scales(tmp_path, samples, train):
    network, changed = changed_by_a_round(tmp_path, samples, train=train, batchNorm="frozen")
    assert not network.statistics
    assert changed <= set(network.weights)
    assert any(name.startswith("layer4.0.bn") for name in changed)
