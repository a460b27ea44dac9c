"""These run on a GPU where there is one."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.nn import functional

from fedsilo.data.sample import Split
from fedsilo.errors import ReportableError
from fedsilo.learning import precision, replay
from fedsilo.learning.backprop import Backprop
from fedsilo.learning.depthwise import WideDepthwise
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.precision import relative_gap
from fedsilo.learning.replay import Replayed
from jobs import TINY, make_terms
from plaintext import Table

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def training(**model):
    network = Network(make_terms(model=TINY | model))
    network.train_mode()
    return network


def batch(network, size=8):
    images = torch.randn(size, *network.config["pretrained_cfg"]["input_size"])
    return [each.to(network.device) for each in (images, torch.arange(size) % 2, torch.rand(2))]


def plain_gradient(network, images, labels, adjustment):
    loss = functional.cross_entropy(network.module(images) + adjustment, labels, reduction="sum")
    return joined(torch.autograd.grad(loss, list(network.parameters().values())))


def joined(tensors):
    return torch.cat([each.flatten() for each in tensors])


@pytest.fixture
def has_bfloat16(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: True)


@pytest.mark.parametrize(
    ("model", "is_bfloat16"),
    [
        ({}, False),
        ({"name": "convnext_atto"}, True),
        ({"name": "convnext_atto", "train": "lastBlocks"}, True),
        ({"name": "convnext_atto", "train": "head"}, False),
        ({"name": "mobilenetv2_100"}, False),
    ],
)
def test_precision_follows_the_model_and_the_gradient_is_plain_torchs(
    has_bfloat16, model, is_bfloat16
):
    network = training(**model, batchNorm="frozen")
    backprop, arguments = Backprop(network, 8), batch(network)
    if network.is_frozen:
        arguments[0] = network.head.features(network.model, arguments[0])[0].detach()
    modes, draws = [m.training for m in network.model.modules()], torch.get_rng_state()
    assert backprop.is_bfloat16 == is_bfloat16
    assert modes == [m.training for m in network.model.modules()]
    assert draws.equal(torch.get_rng_state())
    backprop(*arguments)
    gap = relative_gap(joined(backprop.flat.parts), plain_gradient(network, *arguments))
    assert 1e-4 < gap < 0.05 if is_bfloat16 else gap < 1e-3
    assert {each.dtype for each in network.model.parameters()} == {torch.float32}


@pytest.mark.parametrize("fault", [lambda x: x * torch.inf, torch.neg, torch.linalg.cholesky])
def test_a_model_that_bfloat16_spoils_trains_in_float32(has_bfloat16, fault):
    network = training(name="convnext_atto")
    network.model.stem[0].register_forward_hook(
        lambda _, __, output: fault(output) if output.dtype == torch.bfloat16 else output
    )
    assert not Backprop(network, 8).is_bfloat16


@pytest.mark.parametrize(
    ("side", "settings"),
    [
        (7, {}),
        (2, {}),
        (9, {"kernel_size": 5, "padding": 2, "bias": False}),
        (9, {"stride": 2}),
        (9, {"padding": 0}),
        (9, {"padding": "same"}),
        (9, {"out_channels": 12}),
    ],
)
def test_wide_depthwise_gradients_are_torchs_own(side, settings):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(
        6, **{"out_channels": 6, "kernel_size": 7, "padding": 3, "groups": 6} | settings
    )
    images = torch.randn(3, 6, side, side + 1, requires_grad=True)
    with WideDepthwise():
        ours = layer(images)
    assert (ours.dtype == torch.bfloat16) == (not settings or "bias" in settings)
    above, leaves = torch.randn(ours.shape), [images, *layer.parameters()]
    found, expected = (torch.autograd.grad(y, leaves, above) for y in (ours.float(), layer(images)))
    assert max(map(relative_gap, found, expected, strict=True)) < 0.02


def run_out_of_memory(network, most, when):
    """Late in a backward pass, most gradients are there already."""
    sizes = []

    def fail(*_):
        raise torch.OutOfMemoryError

    def limit(_, __, output):
        sizes.append(len(output))
        # The third piece fails as well, after two of its batch went through.
        if len(output) > most or len(sizes) == 4:
            output.register_hook(fail) if when == "backward" and output.requires_grad else fail()

    network.model.conv1.register_forward_hook(limit)
    return sizes


@pytest.mark.parametrize("when", ["forward", "backward"])
@pytest.mark.parametrize("strategy", ["fedavg", "fedsgd"])
@pytest.mark.usefixtures("without_tf32")
def test_a_batch_that_is_too_large_is_split_and_counts_once(tmp_path, samples, strategy, when):
    terms = make_terms(
        model=TINY | {"batchNorm": "frozen"},
        strategy={"name": strategy},
        training={"batchSize": 13, "localEpochs": 1, "optimiser": {"fedavg": "sgd"}.get(strategy)},
    )
    roomy, cramped = (Learner("a", Network(terms), terms, samples, tmp_path) for _ in range(2))
    sizes = run_out_of_memory(cramped.network, 7, when)
    expected, found = (
        (table.play(), joined(torch.tensor(v) for v in table.sent[0].values()))[1]
        for table in (Table([roomy]), Table([cramped]))
    )
    assert sizes[-1] <= 4
    assert cramped.fit.images == roomy.fit.images
    assert relative_gap(found[:-2], expected[:-2]) < 2e-3
    cramped.network.load(roomy.network.trained())
    np.testing.assert_allclose(cramped.logits(Split.TRAIN), roomy.logits(Split.TRAIN), atol=1e-3)


def test_batch_norm_is_never_left_one_image_and_too_little_memory_is_named():
    network = training()
    sizes = run_out_of_memory(network, 1, "forward")
    with pytest.raises(ReportableError, match="GPU's memory is too small"):
        Backprop(network, 8)(*batch(network, 9))
    assert sizes == [9, 5, 3, 3]


def run_again(work):
    work()
    return work


def repeat_results(work):
    results = [each.clone() for each in work()]
    return lambda: results


def refuse(work):
    work()
    raise RuntimeError


@pytest.mark.parametrize(
    ("record", "is_trusted"),
    [
        pytest.param(replay.record, True, marks=on_gpu),
        (run_again, True),
        (repeat_results, False),
        (refuse, False),
    ],
)
def test_a_graph_is_used_only_if_it_trains_like_plain_torch(monkeypatch, record, is_trusted):
    monkeypatch.setattr(replay, "record", record)
    models = []
    for has_graph in (False, True):
        network = training(dropout=0.3)
        backprop = Backprop(network, 8)
        backprop.replayed = Replayed(backprop._compute, network.module) if has_graph else None
        start = joined(network.model.state_dict().values())
        for size in (8, 8, 5, 8, 8):
            backprop(*batch(network, size))
            with torch.no_grad():
                torch._foreach_add_(backprop.parameters, backprop.flat.parts, alpha=-1e-3)
        models.append(
            (joined(backprop.flat.parts), joined(network.model.state_dict().values()) - start)
        )
    assert backprop.replayed.is_trusted == is_trusted
    assert max(map(relative_gap, *models, strict=True)) < 0.02


@contextmanager
def gpu_memory(size):
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + size
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@on_gpu
def test_a_gpu_that_really_runs_out_gives_the_same_gradient():
    network = training(name="convnext_atto", imageSize=224)
    backprop, arguments = Backprop(network, 128), batch(network, 128)
    expected = plain_gradient(network, *arguments)
    with gpu_memory(2**29):
        backprop(*arguments)
    assert backprop.replayed is None
    assert relative_gap(joined(backprop.flat.parts), expected) < 0.05
