"""A faster gradient for the wide depthwise kernels of ConvNeXt and its like, on a CPU.

oneDNN has vectorised code for a depthwise kernel's gradient only up to 3 x 3, but it has it for
a forward pass with a kernel of any size. That gradient is itself such a pass.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class WideDepthwise(TorchFunctionMode):
    """Within it, such convolutions run in bfloat16. The modules stay as they are."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        arguments: Sequence[Any] = (),
        named: dict[str, Any] | None = None,
    ) -> Any:
        if function is torch.conv2d and len(arguments) == 7 and _is_wide(*arguments):
            images, kernels, bias = (t if t is None else t.bfloat16() for t in arguments[:3])
            return _Convolution.apply(images, kernels, bias)
        return function(*arguments, **(named or {}))


def _is_wide(images: Tensor, kernels: Tensor, bias: Tensor | None, *settings: Any) -> bool:
    channels, side = images.shape[1], kernels.shape[-1]
    keeps_size = ((1, 1), (side // 2, side // 2), (1, 1), channels)
    is_depthwise = kernels.shape == (channels, 1, side, side)
    return is_depthwise and side > 3 and side % 2 == 1 and settings == keeps_size


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(images, kernels)
        return functional.conv2d(images, kernels, bias, padding="same", groups=len(kernels))

    @staticmethod
    def backward(context: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        images, kernels = context.saved_tensors
        channels, margin = len(kernels), kernels.shape[-1] // 2
        for_images, for_kernels, for_bias = context.needs_input_grad
        gradients: list[Tensor | None] = [None, None, None]
        if for_images:
            gradients[0] = functional.conv2d(
                above, kernels.flip(2, 3), padding=margin, groups=channels
            )
        if for_kernels:
            tall, kernel = _stacked(images, margin, margin), _stacked(above, 0, margin)
            gradients[1] = functional.conv2d(
                tall, kernel.transpose(0, 1), padding=(margin, 0), groups=channels
            ).transpose(0, 1)
        if for_bias:
            gradients[2] = above.sum((0, 2, 3))
        return tuple(gradients)


def _stacked(batch: Tensor, beside: int, below: int) -> Tensor:
    """One tall image, with rows of zeros that keep the batch's images apart."""
    padded = functional.pad(batch.permute(0, 2, 3, 1), (0, 0, beside, beside, 0, below))
    return padded.flatten(0, 1)[None].permute(0, 3, 1, 2)
