"""A torch module as an ONNX graph, and a session that runs it. Only the export imports torch."""

import io
import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedsilo.errors import ReportableError

if TYPE_CHECKING:
    from torch import nn

INPUT = "images"

_OPSET = 20
_TOLERANCE = 1e-3


class NotExportable(ReportableError):
    """The module has no ONNX graph that computes the same."""


def export_graph(module: nn.Module, input_size: Sequence[int], outputs: Sequence[str]) -> bytes:
    """`module` is on the CPU, and takes any number of images of `input_size` (3, height, width).

    `outputs` names what it returns. The graph is checked against the module.
    """
    import torch

    images = torch.randn(3, *input_size, generator=torch.Generator().manual_seed(0))
    graph = io.BytesIO()
    module.eval()
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes a sixth of the time of the one on torch.export.
            torch.onnx.export(
                module,
                (images[:2],),
                graph,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=_OPSET,
                input_names=[INPUT],
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in (INPUT, *outputs)},
            )
            # Another image and another batch size, since a trace can take either for a constant.
            expected = module(images[2:])
        found = open_session(graph.getvalue(), 1).run(None, {INPUT: images[2:].numpy()})
    except Exception as error:  # The exporter and the runtime have no common type of error.
        raise NotExportable(
            f"This model cannot be exported to ONNX ({type(error).__name__})."
        ) from error
    for ours, tensor in zip(found, expected if len(outputs) > 1 else [expected], strict=True):
        theirs = tensor.numpy()
        allowed = _TOLERANCE * max(1, np.abs(theirs).max())
        if ours.shape != theirs.shape or not np.abs(ours - theirs).max() <= allowed:
            raise NotExportable("This model's outputs are not finite, or differ in ONNX.")
    return graph.getvalue()


def open_session(graph: bytes, threads: int) -> Any:
    """An ONNX Runtime session on the CPU. Several threads may run it at once."""
    # Read when the library loads. Nothing may call out from a hospital.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Idle threads would spin on the cores that decode the next images.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
