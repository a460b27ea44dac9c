"""Whether a model trains in bfloat16. Its weights, its gradients and its scores never do."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from fedsilo.learning.depthwise import WideDepthwise
from fedsilo.learning.network import Network

log = logging.getLogger(__name__)

# A smaller model trains quickly as it is.
_LEAST_PARAMETERS = 1_000_000
# Rounding alone moves a gradient by up to a fifth of its length.
_ALLOWED_GAP = 0.5


@contextmanager
def bfloat16(device: torch.device) -> Iterator[None]:
    # A CUDA graph would replay cached copies of the weights.
    autocast = torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
    with autocast, WideDepthwise() if device.type == "cpu" else nullcontext():
        yield


def suits_bfloat16(network: Network) -> bool:
    """By rule and not by timing, so that a job gives the same model each time."""
    layers = list(network.model.modules())
    # MobileNets and EfficientNets, whose gradients it blurs for no gain in speed.
    is_delicate = any(hasattr(layer, "running_mean") for layer in layers) and any(
        isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels for layer in layers
    )
    is_small = sum(each.numel() for each in network.model.parameters()) < _LEAST_PARAMETERS
    if network.is_frozen or is_small or is_delicate or not has_bfloat16(network.device):
        return False
    try:
        found, expected = _probe(network, bfloat16(network.device)), _probe(network, nullcontext())
        if relative_gap(found, expected) <= _ALLOWED_GAP:
            return True
    except RuntimeError:
        pass
    log.warning("This model fails a trial in bfloat16, so it trains in float32.")
    return False


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def relative_gap(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / expected.norm().clamp(min=1e-30))


def _probe(network: Network, precision: AbstractContextManager[None]) -> Tensor:
    """The backbone's gradient on fixed noise. It changes no statistics and no later draws."""
    generator, model = torch.Generator().manual_seed(0), network.model

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(network.device)

    images = noise(2, *network.config["pretrained_cfg"]["input_size"])
    parameters = network.parameters()
    # A last layer of zeros would pass no gradient on.
    last_layer = {name: noise(*parameters.pop(name).shape) for name in network.last_layer}
    modes = {layer: layer.training for layer in model.modules()}
    try:
        with torch.enable_grad(), precision:
            outputs = torch.func.functional_call(model.eval(), last_layer, images)
            total = outputs.sum()
    finally:
        for layer, mode in modes.items():
            layer.training = mode
    gradients = torch.autograd.grad(total, list(parameters.values()), materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in gradients])
