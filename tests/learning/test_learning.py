import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.numpy import save_file

from fedsilo.data.errors import DataError
from fedsilo.errors import ReportableError
from fedsilo.learning.features import feature_matrix
from fedsilo.learning.learner import Learner
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.network import Network
from fedsilo.learning.predictor import Predictor
from fedsilo.learning.release import write_model
from fedsilo.learning.scoring import logits
from fedsilo.learning.turn import Shared, Turn
from fedsilo.learning.weights import find_weights
from fedsilo.spec.settings import WeightsSource
from jobs import TINY, make_terms
from plaintext import Table

PLAIN = {"batchSize": 5, "learningRate": 0.003, "classBalance": False, "augment": []}


def trained(tmp_path, samples, rounds=1, **model):
    terms = make_terms(model=TINY | model, training=PLAIN)
    learner = Learner("a", network := Network(terms), terms, samples, tmp_path)
    before = network.whole()
    losses = [findings.train_loss for findings in Table([learner]).play(rounds)]
    changed = {k for k, v in network.whole().items() if not np.array_equal(v, before[k])}
    return learner, losses, changed


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("mobilenetv2_100", 32),
        ("densenet121", 32),
        ("convnext_atto", 32),
        ("test_vit", 48),
        ("dla34", 32),  # ends in a 1x1 convolution
        ("deit_tiny_distilled_patch16_224", 32),  # averages two layers
        ("levit_128s", 224),  # normalises inside its head
    ],
)
def test_a_trained_head_gives_plain_timm_the_same_predictions(tmp_path, samples, name, size):
    few = samples[::6]
    learner, _, changed = trained(tmp_path, few, name=name, train="head", imageSize=size)
    network = learner.network
    assert changed
    assert changed <= set(network.weights)
    assert len(network.weights) <= 4
    features = feature_matrix(
        network, few, tmp_path, ImageLoader(network.config, network.device).in_order
    )
    expected = network.head(torch.tensor(features, device=network.device)).softmax(1).detach().cpu()

    write_model(tmp_path / "model", network.whole(), network.config)
    assert timm.create_model(f"local-dir:{tmp_path}/model", pretrained=True).num_classes == 2
    np.testing.assert_allclose(Predictor(tmp_path / "model").predict(few), expected, atol=1e-3)


def test_training_the_whole_model_changes_all_of_it_and_learns(tmp_path, samples):
    # 36 images in batches of 5 leave one over, which BatchNorm could not take alone.
    assert len(samples) % 5 == 1
    learner, losses, changed = trained(tmp_path, samples, rounds=6)
    assert changed == learner.network.whole().keys()
    assert losses[-1] < losses[0]


def test_features_are_keyed_by_content_model_and_preprocessing(tmp_path, samples):
    def images_read(samples, seed=0, classes=("benign", "malignant"), **model):
        terms = make_terms(model=TINY | {"train": "head"} | model, classes=classes)
        weights = tmp_path / f"{seed}.safetensors"
        if not weights.exists():
            source = make_terms(training={"seed": seed}).model_copy(
                update={"classes": ["x"] * 1000}
            )
            save_file(Network(source).whole(), weights)
        network, read = Network(terms, pretrained=weights), []
        loader = ImageLoader(network.config, network.device)
        feature_matrix(
            network, samples, tmp_path, lambda new: read.extend(new) or loader.in_order(new)
        )
        return len(read)

    assert images_read(samples[:5]) == 5
    assert images_read(samples[:7]) == 2
    assert images_read([replace(sample, path="/moved") for sample in samples[:7]]) == 0
    assert images_read(samples[:7], classes=["a", "b", "c"]) == 0
    assert images_read(samples[:7], imageSize=48) == 7
    assert images_read(samples[:7], seed=1) == 7


def test_an_image_that_changed_after_the_check_is_not_cached_under_its_old_digest(
    tmp_path, samples
):
    with pytest.raises(DataError, match="changed after the data check"):
        trained(tmp_path, [replace(samples[0], path=samples[1].path)], train="head")


def test_images_are_read_a_few_batches_ahead_and_no_more(samples):
    network, asked = Network(make_terms()), []
    groups = (asked.append(n) or samples[:2] for n in range(1000))
    batches = ImageLoader(network.config, network.device).fractions(groups)
    assert next(batches).shape == (2, 3, 32, 32)
    assert len(asked) == 3


def test_training_stops_when_told(tmp_path, samples):
    learner, _, _ = trained(tmp_path, samples, rounds=0)
    (stop := threading.Event()).set()
    with pytest.raises(CancelledError):
        next(learner.steps(Turn(1, Shared({}), [1, 1], stop=stop), "own"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("efficientnet_b7", "publishes no weights for efficientnet_b7"),
        ("densenet201.tv_in2k", r"Did you mean densenet201.tv_in1k\?"),
        ("densenet201", "Put densenet201.safetensors in the weights folder"),
    ],
)
def test_weights_that_cannot_be_had(name, message):
    with pytest.raises(ReportableError, match=message):
        find_weights(name, WeightsSource(download=False))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_scores_as_a_cpu_does():
    network = Network(make_terms(model=TINY | {"name": "densenet121", "imageSize": 64}))
    images = torch.randn(8, 3, 64, 64)
    found = logits(network.model, [images.to(network.device)], 2)
    expected = logits(network.model.cpu(), [images], 2)
    assert np.linalg.norm(found - expected) < 2e-5 * np.linalg.norm(expected)
