import numpy as np
import pytest
import torch

from fedsilo.errors import ReportableError
from fedsilo.learning import backbone, prebuilt
from fedsilo.learning.features import feature_matrix
from fedsilo.learning.loading import ImageLoader
from fedsilo.learning.network import Network
from fedsilo.secure_sum.charter import offer, read_terms
from fedsilo.tensor_files import save_tensors
from jobs import TINY, make_terms


class WithoutOnnx(torch.nn.Module):
    def forward(self, images):
        return torch.special.erfcx(images.abs())


def frozen(name="test_resnet", exports=True):
    network = Network(make_terms(model=TINY | {"name": name, "train": "head"}))
    if not exports:
        network.model.act1 = WithoutOnnx()
    return network


def features(network, samples, cache, view=0):
    loader = ImageLoader(network.config, network.device)
    return feature_matrix(network, samples, cache, loader.in_order, view)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("name", "exports"), [("test_resnet", True), ("test_vit", True), ("test_resnet", False)]
)
def test_features_are_plain_timms_whatever_the_batch(tmp_path, samples, threads, name, exports):
    network = frozen(name, exports)
    together = features(network, samples, tmp_path / "all")
    uses_onnx = network.backbone(network.backbone_digest())._session is not None
    assert uses_onnx == (exports and network.device.type == "cpu")
    if uses_onnx:
        threads(3)
    for number, part in enumerate([slice(0, 1), slice(3, None, 2), slice(None, None, -1)]):
        apart = features(network, samples[part], tmp_path / str(number))
        np.testing.assert_array_equal(apart, together[part])

    images = torch.cat(list(ImageLoader(network.config, network.device).in_order(samples))).cpu()
    model = network.model.cpu()
    plain = model.forward_head(model.forward_features(images), pre_logits=True)
    np.testing.assert_allclose(together, plain, rtol=1e-4, atol=1e-5)


def test_nothing_is_set_up_when_every_feature_is_cached(tmp_path, samples, monkeypatch):
    first = features(frozen(), samples, tmp_path)
    monkeypatch.delattr(backbone.Backbone, "rows")
    np.testing.assert_array_equal(features(frozen(), samples, tmp_path), first)


def test_a_backbone_that_was_trained_gives_new_features(tmp_path, samples):
    network = Network(make_terms())
    before = features(network, samples[:2], tmp_path)
    network.load({"conv1.0.weight": -network.whole()["conv1.0.weight"]})
    assert not np.allclose(features(network, samples[:2], tmp_path), before)


def test_a_damaged_cache_says_what_to_do(tmp_path, samples):
    features(frozen(), samples[:2], tmp_path)
    next(tmp_path.glob("*.sqlite")).write_bytes(b"no database" * 100)
    with pytest.raises(ReportableError, match="safe to delete"):
        features(frozen(), samples[:2], tmp_path)


def test_a_prebuilt_network_serves_once_and_only_its_own_job(tmp_path):
    terms = make_terms(model=TINY | {"train": "head", "weights": "pretrained"})
    save_tensors(weights := tmp_path / "weights.safetensors", frozen().whole())
    (link := tmp_path / "link.safetensors").symlink_to(weights)
    prebuilt.prebuild(terms, weights)
    (built,) = prebuilt._WAITING.values()
    as_a_silo_reads_them = read_terms(offer("job-1", "study", terms))
    jobs = [terms.model_copy(update={"rounds": 9}), as_a_silo_reads_them, terms]
    networks = [prebuilt.pretrained_network(job, link) for job in jobs]
    assert [network is built for network in networks] == [False, True, False]
    assert networks[2].frozen_digest == built.frozen_digest
