"""A timm model as a frozen backbone and a last layer, whatever its family."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedsilo.spec.base import SpecError


class Head(nn.Module):
    """Computes the model's logits from features. Shares its parameters with the model.

    Most models end in one Linear. Some end in a 1x1 convolution, and distilled ones average two
    layers.
    """

    def __init__(self, model: nn.Module, layer_names: list[str]) -> None:
        super().__init__()
        self.layers = [model.get_submodule(name) for name in layer_names]
        self._registered = nn.ModuleList(self.layers)

    def forward(self, features: Tensor) -> Tensor:
        weights = [layer.get_parameter("weight").flatten(1) for layer in self.layers]
        if len(self.layers) == 1:
            return functional.linear(features, weights[0], getattr(self.layers[0], "bias", None))
        inputs = features.split([weight.shape[1] for weight in weights], dim=1)
        logits = [
            functional.linear(part, weight, getattr(layer, "bias", None))
            for part, weight, layer in zip(inputs, weights, self.layers, strict=True)
        ]
        return torch.stack(logits).mean(0)

    def features(self, model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        """What the last layers receive, and the model's own output."""
        seen: dict[nn.Module, Tensor] = {}

        def keep(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            is_map = isinstance(layer, nn.Conv2d)
            seen[layer] = inputs[0].mean((2, 3)) if is_map else inputs[0].flatten(1)

        hooks = [layer.register_forward_pre_hook(keep) for layer in self.layers]
        try:
            output = model(images)
        finally:
            for hook in hooks:
                hook.remove()
        return torch.cat([seen[layer] for layer in self.layers], dim=1), output

    @torch.no_grad()
    def verify(self, model: nn.Module, images: Tensor) -> None:
        """Make sure that training this head trains what the whole model would compute."""
        kept = [parameter.clone() for parameter in self.parameters()]
        for parameter in self.parameters():
            parameter.normal_()
        try:
            features, output = self.features(model, images)
            gap = (self(features) - output).abs().max()
            agrees = bool(gap <= 1e-2 * output.abs().max())
        except KeyError, RuntimeError:
            agrees = False
        for parameter, value in zip(self.parameters(), kept, strict=True):
            parameter.copy_(value)
        if not agrees:
            raise SpecError(
                "spec.model.train: this model does not end in a linear layer. Use train: all, "
                "without closedFormStart."
            )
