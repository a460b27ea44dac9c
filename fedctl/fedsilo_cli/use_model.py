"""`fedctl evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli.data import ColumnOption, LabelOption, data_source
from fedsilo_cli.output import Format, OutputOption, print_data, stderr
from fedsilo_cli.samples import usable_samples

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from fedsilo.data.sample import Sample
    from fedsilo.learning.predictor import Predictor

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
    import numpy as np

    from fedsilo.learning.predictor import Predictor
    from fedsilo.learning.release import read_config
    from fedsilo.metrics.decision import Decision
    from fedsilo.metrics.evaluation import count_test, score_test
    from fedsilo_cli.score_tables import print_scores

    predictor = Predictor(model)
    decision = Decision.of(read_config(model))
    found = usable_samples(data_source(data, column, label), predictor.classes)
    samples = [sample for sample in found if sample.label]
    if not samples:
        raise FedsiloError(f"{data} has no labelled image. Use `fedctl predict` for those.")
    magnifications = sorted({sample.magnification for sample in samples if sample.magnification})
    logits = np.log(np.maximum(_predict(predictor, samples), np.finfo(float).smallest_subnormal))
    counts = count_test(logits, samples, predictor.classes, magnifications, decision)
    scores = score_test(counts, predictor.classes, magnifications, decision)
    if output is Format.TEXT:
        print_scores(scores)
    else:
        print_data(scores, output)


def _predict(predictor: "Predictor", samples: Sequence["Sample"]) -> "NDArray[np.float64]":
    from rich.progress import Progress

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Predicting", total=len(samples))
        return predictor.predict(samples, lambda images: bar.advance(task, images))
