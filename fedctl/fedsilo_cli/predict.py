"""`fedctl predict`."""

from pathlib import Path
from typing import Annotated

import typer

from fedsilo_cli.output import Format, OutputOption, console, print_data
from fedsilo_cli.use_model import ModelArgument


def predict(
    model: ModelArgument,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", dir_okay=False, exists=True)],
    output: OutputOption = Format.TEXT,
) -> None:
    """Give each image's most likely class and the probability of every class."""
    from fedsilo.data.sample import Sample
    from fedsilo.learning.predictor import Predictor

    predictor = Predictor(model)
    rows = predictor.predict([Sample(str(image), None, str(image)) for image in images])
    answers = [
        {
            "image": str(image),
            "class": predictor.classes[row.argmax()],
            "probabilities": dict(zip(predictor.classes, row.tolist(), strict=True)),
        }
        for image, row in zip(images, rows, strict=True)
    ]
    if output is not Format.TEXT:
        return print_data(answers, output)
    for answer, row in zip(answers, rows, strict=True):
        console.print(f"{answer['image']}: {answer['class']} ({row.max():.1%})", soft_wrap=True)
    return None
