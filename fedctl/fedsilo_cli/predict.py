"""`fedctl predict`: a few images here, a case at a service, or a whole batch."""

from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from fedsilo.errors import FedsiloError
from fedsilo_cli.data import ColumnOption, data_source
from fedsilo_cli.output import Format, OutputOption, console, print_data, stderr


def predict(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL_DIR IMAGE...",
            help="With --service, only one case's images. With --batch, only models.",
            exists=True,
        ),
    ],
    service: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Ask this portal, with the token in FEDSILO_TOKEN."),
    ] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the portal's tools.")
    ] = None,
    batch: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Score every image of this folder or manifest."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The batch's .csv or .parquet file.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it is there.")] = False,
    spark: Annotated[
        str | None,
        typer.Option(metavar="MASTER", help="Run the batch on Spark, such as on 'local[4]'."),
    ] = None,
    column: ColumnOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Give each image's class and the probability of every class."""
    if service and batch:
        raise typer.BadParameter("give --service or --batch, not both.")
    if tool and not service:
        raise typer.BadParameter("--tool needs --service.")
    if (out or force or spark or column) and not batch:
        raise typer.BadParameter("--out, --force, --spark and --column need --batch.")
    if batch:
        if out is None:
            raise typer.BadParameter("--batch needs --out FILE.")
        if out.exists() and not force:
            raise FedsiloError(f"{out} is there already. Give another --out, or --force.")
        return _predict_batch(paths, batch, column, out, spark, output)
    images = paths if service else paths[1:]
    if not images:
        raise typer.BadParameter("give the model's folder, and then at least one image.")
    if folders := [image for image in images if image.is_dir()]:
        raise typer.BadParameter(f"{folders[0]} is a folder and no image. See --batch.")
    if service:
        from fedsilo_cli.ask_service import ask

        return ask(service, tool, images, output)
    return _predict_here(paths[0], images, output)


def _predict_here(model: Path, images: list[Path], output: Format) -> None:
    from fedsilo.data.sample import Sample
    from fedsilo.metrics.decision import decide
    from fedsilo_cli.probabilities import probabilities_of
    from fedsilo_serving.model.release import Release

    release = Release.read(model)
    rows = probabilities_of(release, [Sample(str(image), None, str(image)) for image in images])
    classes, chosen = release.served.classes, decide(rows, release.config)
    answers = [
        {
            "image": str(image),
            "class": classes[at],
            "probabilities": dict(zip(classes, row.tolist(), strict=True)),
        }
        for image, row, at in zip(images, rows, chosen, strict=True)
    ]
    if output is not Format.TEXT:
        return print_data(answers, output)
    for image, row, at in zip(images, rows, chosen, strict=True):
        note = "" if row[at] == row.max() else ", by the model's threshold"
        console.print(f"{image}: {classes[at]} ({row[at]:.1%}{note})", soft_wrap=True)
    return None


def _predict_batch(
    models: list[Path],
    data: Path,
    columns: list[str] | None,
    out: Path,
    spark: str | None,
    output: Format,
) -> None:
    from fedsilo_serving.batch.run import run_batch

    source = data_source(data, columns, None)
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Predicting", total=None)
        scored, failed = run_batch(
            models, source, out, spark, lambda done, of: bar.update(task, completed=done, total=of)
        )
    if output is Format.TEXT:
        console.print(f"Wrote {out}: {scored:,} images scored.", soft_wrap=True)
    else:
        print_data({"out": str(out), "scored": scored, "failed": failed}, output)
    if failed:
        stderr.print(f"Not scored: {failed:,}. The error column says why.", style="yellow")
    if not scored:
        raise typer.Exit(1)
