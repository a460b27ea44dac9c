"""`fedctl evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from fedsilo_cli.data import ColumnOption, LabelOption, data_source
from fedsilo_cli.output import Format, OutputOption, print_data

ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL_DIR", help="A released model, such as DIR/model.")
]


def evaluate(
    model: ModelArgument,
    data: Annotated[Path, typer.Option(help="A folder or manifest. Every labelled image counts.")],
    column: ColumnOption = None,
    label: LabelOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Score a model on labelled images."""
    from fedsilo_cli.evaluation import evaluate_model
    from fedsilo_cli.score_tables import print_scores

    scores = evaluate_model(model, data_source(data, column, label))
    if output is Format.TEXT:
        print_scores(scores)
    else:
        print_data(scores, output)
