"""Writes a released model as an ONNX file that gives logits and class activation maps."""

import json
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
import timm
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from fedsilo.errors import FedsiloError
from fedsilo.files import write_file
from fedsilo.learning.onnx_graph import export_graph
from fedsilo_serving.model.release import HEAT_MAPS, LOGITS, SEAL_BYTES, SOURCE_KEY, Release


class WithHeatMaps(nn.Module):
    """Also puts each cell of the last feature map, or each patch token, through the head alone.

    Where the head is an average and a linear layer, that is the class activation map of Zhou et
    al. (2016), and its mean is the logit.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.model.forward_features(images)
        if features.ndim == 3:
            tokens, width = int(features.shape[1]), int(features.shape[2])
            prefix = getattr(self.model, "num_prefix_tokens", tokens - math.isqrt(tokens) ** 2)
            rows = columns = math.isqrt(tokens - prefix)
            # Each patch also stands in for the class token, which is all that many heads read.
            cells = features[:, prefix:].reshape(-1, 1, width).repeat(1, prefix + 1, 1)
        elif getattr(self.model, "output_fmt", None) == "NHWC":
            rows, columns, width = map(int, features.shape[1:])
            cells = features.reshape(-1, 1, 1, width)
        else:
            width, rows, columns = map(int, features.shape[1:])
            cells = features.permute(0, 2, 3, 1).reshape(-1, width, 1, 1)
        maps = self.model.forward_head(cells).reshape(-1, rows, columns, self.model.num_classes)
        return self.model.forward_head(features), maps.permute(0, 3, 1, 2)


def export_model(folder: Path, out: Path) -> None:
    release = Release.read(folder)
    try:
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        size = release.config["pretrained_cfg"]["input_size"]
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        raise FedsiloError(f"{folder} is damaged, or no fedsilo model: {error!r}") from None
    if Release.read(folder) != release:
        raise FedsiloError(f"{folder} changed while it was being read.")
    if _has_heat_maps(model, size):
        content = export_graph(WithHeatMaps(model), size, [LOGITS, HEAT_MAPS])
    else:
        content = export_graph(model, size, [LOGITS])
    # Protobuf merges messages that follow each other, so the last note's value ends the file.
    notes = onnx.ModelProto()
    values = {"config": json.dumps(release.config), SOURCE_KEY: "?" * SEAL_BYTES}
    onnx.helper.set_model_props(notes, values)
    content += notes.SerializeToString()[:-SEAL_BYTES]
    write_file(out, content + release.seal(content), mode=0o644)


def _has_heat_maps(model: nn.Module, size: list[int]) -> bool:
    """A few of timm's families end in something that is no grid."""
    images = torch.ones(1, *size)
    with torch.no_grad(), suppress(AssertionError, AttributeError, RuntimeError, ValueError):
        logits, maps = WithHeatMaps(model)(images)
        return len(maps) == 1 and torch.allclose(logits, model(images), atol=1e-5)
    return False


if __name__ == "__main__":
    try:
        export_model(Path(sys.argv[1]), Path(sys.argv[2]))
    except (FedsiloError, OSError) as error:
        sys.exit(str(error))
