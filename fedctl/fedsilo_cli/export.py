"""`fedctl model export`."""

from pathlib import Path
from typing import Annotated

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli.use_model import ModelArgument


def export(
    model: ModelArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, MODEL_DIR/model.onnx.")
    ] = None,
) -> None:
    """Write a model as an ONNX file. This needs no cluster."""
    from fedsilo_serving.model.export import export_model
    from fedsilo_serving.model.release import ONNX_FILE

    out = out or model / ONNX_FILE
    if out.suffix.lower() != ".onnx":
        raise FedsiloError(f"--out must name a file that ends in .onnx, and {out} does not.")
    export_model(model, out)
    typer.echo(f"Wrote {out}")
