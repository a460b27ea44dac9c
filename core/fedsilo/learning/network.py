"""A job's timm model, and the tensors of it that rounds change."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torch import nn

from fedsilo.digests import Tensors, tensors_digest
from fedsilo.errors import ReportableError
from fedsilo.learning.backbone import Backbone
from fedsilo.learning.head import Head
from fedsilo.learning.release import FORMAT_VERSION
from fedsilo.learning.weights import pretrained_config
from fedsilo.spec.base import SpecError
from fedsilo.spec.recipe import Model
from fedsilo.spec.terms import Terms

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
_KEPT_SETTINGS = ("interpolation", "mean", "std", "crop_pct", "crop_mode", "classifier")
_MOST_HEADER_BYTES = 1 << 20


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Network:
    """Give it timm's `pretrained` weights, or a whole `start` model, or neither for random."""

    def __init__(
        self, terms: Terms, *, pretrained: Path | None = None, start: Tensors | None = None
    ) -> None:
        self.config = model_config(terms)
        self.device = best_device()
        torch.manual_seed(terms.training.seed)
        # Some of cuDNN's kernels add in an order that changes, and a seed would not fix the model.
        torch.backends.cudnn.deterministic = True
        self.model = _create(terms, self.config, pretrained).eval()
        self.last_layers = _last_layers(self.model, len(terms.classes))
        self.head = Head(self.model, self.last_layers)
        self.is_frozen = terms.model.train == "head"
        # What training runs: on features if the backbone is frozen, and otherwise on images.
        self.module: nn.Module = self.head if self.is_frozen else self.model
        self._try_out(
            needs_head=self.is_frozen or terms.strategy.closed_form_start or terms.uses_unlabelled
        )
        if start is not None:
            self._load_whole(start)
        elif pretrained:
            # Zeros are the same on every machine, and random numbers are not.
            for parameter in self.head.parameters():
                nn.init.zeros_(parameter)
        _freeze(self.model, terms.model)
        self.head.requires_grad_(True)
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._tensors = self.model.state_dict()
        self._parameters = {n: p for n, p in self.model.named_parameters() if p.requires_grad}
        self.weights = list(self._parameters)
        self.last_layer = [n for n in self.weights if n.rpartition(".")[0] in self.last_layers]
        # Layers that keep statistics, and of those, the ones whose statistics go on changing.
        self._norms = {n: m for n, m in self.model.named_modules() if hasattr(m, "running_mean")}
        self.live_norms = [
            name
            for name, layer in self._norms.items()
            if terms.model.batch_norm != "frozen"
            and not self.is_frozen
            and all(parameter.requires_grad for parameter in layer.parameters())
        ]
        self.statistics = [
            name
            for name, _ in self.model.named_buffers()
            if name.endswith(_STATISTICS) and name.rpartition(".")[0] in self.live_norms
        ]
        self._frozen = self._tensors.keys() - {*self.weights, *self.statistics}
        self._backbones: dict[bytes, Backbone] = {}

    def parameters(self) -> dict[str, nn.Parameter]:
        """The trained ones."""
        return dict(self._parameters)

    def train_mode(self) -> None:
        self.module.train()
        if not self.is_frozen:
            for name in self._norms.keys() - self.live_norms:
                self._norms[name].eval()

    def trained(self) -> dict[str, NDArray[Any]]:
        return self.arrays([*self.weights, *self.statistics])

    def whole(self) -> dict[str, NDArray[Any]]:
        return self.arrays(self._tensors)

    def arrays(self, names: Iterable[str]) -> dict[str, NDArray[Any]]:
        return {name: self._tensors[name].cpu().numpy().copy(order="C") for name in names}

    def load(self, trained: Tensors) -> None:
        for name, value in trained.items():
            self._tensors[name].copy_(torch.from_numpy(np.require(value, requirements=["C", "W"])))

    @property
    def model_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._tensors.values())

    @cached_property
    def frozen_digest(self) -> bytes:
        return self._digest_of(self._frozen)

    def backbone_digest(self) -> bytes:
        if self.is_frozen:
            return self.frozen_digest
        return self._digest_of(self._tensors.keys() - self.last_layer)

    def backbone(self, digest: bytes) -> Backbone:
        """Kept for as long as the `backbone_digest` is the same, since it is slow to start."""
        if digest not in self._backbones:
            size = self.config["pretrained_cfg"]["input_size"]
            self._backbones = {digest: Backbone(self.model, self.head, size)}
        return self._backbones[digest]

    def _digest_of(self, names: Iterable[str]) -> bytes:
        return tensors_digest({name: self._tensors[name].cpu().numpy() for name in names})

    def _load_whole(self, tensors: Tensors) -> None:
        try:
            self.model.load_state_dict({name: torch.tensor(v) for name, v in tensors.items()})
        except RuntimeError:
            raise ReportableError(
                "The starting model does not fit the job's architecture and classes."
            ) from None

    def _try_out(self, *, needs_head: bool) -> None:
        images = torch.randn(1, *self.config["pretrained_cfg"]["input_size"])
        try:
            with torch.no_grad():
                self.head.verify(self.model, images) if needs_head else self.model(images)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise SpecError(
                f"spec.model.imageSize: this model cannot take {images.shape[-1]} px. "
                "Leave the field out."
            ) from error


def model_config(terms: Terms) -> dict[str, Any]:
    """The model's config.json. It alone fixes the architecture and the preprocessing."""
    published = pretrained_config(terms.model.name)
    side = terms.model.image_size
    size = [3, side, side] if side else list(published.input_size)
    settings = {name: getattr(published, name) for name in _KEPT_SETTINGS}
    return {
        "architecture": terms.model.name.partition(".")[0],
        "num_classes": len(terms.classes),
        "label_names": terms.classes,
        "model_args": {"img_size": side} if side and published.fixed_input_size else {},
        "pretrained_cfg": {
            **{name: list(v) if isinstance(v, tuple) else v for name, v in settings.items()},
            "input_size": size,
            "fixed_input_size": published.fixed_input_size,
        },
        "fedsilo": {"formatVersion": FORMAT_VERSION},
    }


def most_file_bytes(terms: Terms) -> int:
    """What a file with the job's whole model can weigh."""
    tensors = _create(terms, model_config(terms), None).state_dict()
    return sum(tensor.nbytes for tensor in tensors.values()) + _MOST_HEADER_BYTES


def _create(terms: Terms, config: dict[str, Any], pretrained: Path | None) -> nn.Module:
    dropout: dict[str, Any] = {"drop_rate": terms.model.dropout} if terms.model.dropout else {}
    try:
        model: nn.Module = timm.create_model(
            terms.model.name,
            pretrained=pretrained is not None,
            pretrained_cfg_overlay={"file": str(pretrained), "custom_load": False},
            num_classes=config["num_classes"],
            **config["model_args"],
            **dropout,
        )
    except Exception as error:
        raise ReportableError(
            f"timm cannot build {terms.model.name} from these weights at this image size "
            f"({type(error).__name__})."
        ) from error
    return model


def _freeze(network: Any, model: Model) -> None:
    """Leaves the last layer to the caller."""
    network.requires_grad_(model.train == "all")
    if model.train == "lastBlocks":
        groups = timm.models.group_parameters(network, network.group_matcher())
        # timm's last group is what follows the blocks.
        for number in sorted(groups)[-model.last_blocks - 1 :]:
            for name in groups[number]:
                network.get_parameter(name).requires_grad_(True)


def _last_layers(model: Any, classes: int) -> list[str]:
    """The layers whose size depends on the number of classes."""
    named = model.pretrained_cfg.get("classifier") or ()
    roots = (named,) if isinstance(named, str) else tuple(named)
    found = model.get_classifier()
    classifiers = {
        m for root in (found if isinstance(found, tuple) else [found]) for m in root.modules()
    }
    return [
        name
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and layer.weight.shape[0] == classes
        and (name in roots or layer in classifiers)
    ]
