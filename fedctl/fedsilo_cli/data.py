"""`fedctl data`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedsilo.data.errors import DataError
from fedsilo_cli.output import Format, OutputOption, console, print_data, stderr

if TYPE_CHECKING:
    from fedsilo.data.check import DataCheck
    from fedsilo.data.source import DataSource

app = typer.Typer(help="Check a data set, or generate one.", no_args_is_help=True)

_CASES_SHOWN = 5

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=HEADER",
        help="Your manifest's header for path, label, patient, magnification or split. Repeatable.",
    ),
]
LabelOption = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="WORD=CLASS", help="The class for a label word. Repeatable."),
]


def data_source(path: Path, columns: list[str] | None, labels: list[str] | None) -> DataSource:
    """Build a source from a PATH and the --column and --label options."""
    from pydantic import ValidationError

    from fedsilo.data.source import DataSource

    try:
        return DataSource(
            path=path, columns=pairs("--column", columns), labels=pairs("--label", labels)
        )
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise typer.BadParameter(reason, param_hint="--column") from None


def pairs(option: str, values: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for value in values or ():
        left, equals, right = (part.strip() for part in value.partition("="))
        if not equals:
            raise typer.BadParameter(f"{value!r} has no '='", param_hint=option)
        if found.setdefault(left, right) != right:
            raise typer.BadParameter(f"{left!r} is given twice", param_hint=option)
    return found


def check_with_progress(
    source: DataSource,
    classes: Sequence[str] | None,
    *,
    site_column: str | None = None,
    cache: Path | None = None,
) -> DataCheck:
    """Check the data, with a progress bar if stderr is a terminal."""
    from rich.progress import MofNCompleteColumn, Progress

    from fedsilo.data.check import check_data

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Checking images", total=None)
        return check_data(
            source,
            classes,
            site_column=site_column,
            cache=cache,
            on_progress=lambda done, total: bar.update(task, completed=done, total=total),
        )


@app.command()
def check(
    path: Annotated[
        Path, typer.Argument(help="A folder of images, or a CSV, TSV or xlsx manifest.")
    ],
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The job's classes. Other labels are reported."),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="A separate test set, to find patients and images in both.")
    ] = None,
    column: ColumnOption = None,
    label: LabelOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Open every image and report what would spoil training. Exits with 1 if it is not usable."""
    from fedsilo.data.check import find_overlap

    names = None if classes is None else [name.strip() for name in classes.split(",")]
    if names is not None and not all(names):
        raise typer.BadParameter("a class name is empty", param_hint="--classes")
    checks = {"data": check_with_progress(data_source(path, column, label), names)}
    if test is not None:
        data = checks["data"]
        checks["test"] = check_with_progress(data_source(test, column, label), names)
        overlap = find_overlap(data.samples, checks["test"].samples)
        checks["data"] = replace(data, problems=overlap + data.problems)

    refusals = {name: reason for name, found in checks.items() if (reason := found.refusal())}
    if output is Format.TEXT:
        _print_check(path, checks["data"])
        if test is not None:
            console.print()
            _print_check(test, checks["test"])
    else:
        summary = checks["data"].summary() | {"usable": not refusals}
        print_data(summary | ({"test": checks["test"].summary()} if test else {}), output)
    if refusals:
        what = {"data": "The data", "test": "The test set"}
        raise DataError(" ".join(f"{what[n]} is not usable: {why}." for n, why in refusals.items()))


def _print_check(path: Path, found: DataCheck) -> None:
    def line(text: str, style: str | None = None) -> None:
        console.print(text, style=style, soft_wrap=True)

    summary = found.summary()
    line(f"{path}: {summary['images']:,} usable images of {summary['patients']:,} patients", "bold")
    line(f"  {'Read as':<16}{found.layout}")
    for key in ("classes", "magnifications", "splits"):
        if counts := ", ".join(f"{name}: {count:,}" for name, count in summary[key].items()):
            line(f"  {key.capitalize():<16}{counts}")
    for problem in found.problems:
        line(f"\n{problem}", "yellow")
        for case in problem.cases[:_CASES_SHOWN]:
            line(f"  {case}")
        if problem.count > _CASES_SHOWN:
            line(f"  and {problem.count - _CASES_SHOWN:,} more; -o json lists them all")
    if found.samples and not found.problems:
        line("No problems found.", "green")


@app.command()
def generate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    patients: Annotated[int, typer.Option(help="Half are benign and half malignant.")] = 48,
    images_per_patient: Annotated[int, typer.Option(help="Pictures for each patient.")] = 8,
    size: Annotated[int, typer.Option(help="Width and height in pixels.")] = 128,
    seed: Annotated[int, typer.Option(help="The same seed gives the same pictures.")] = 0,
) -> None:
    """Write synthetic histology-like images and their manifest, to try fedsilo without data."""
    from fedsilo.data.synthetic import generate_images

    manifest = generate_images(
        folder, patients=patients, images_per_patient=images_per_patient, size=size, seed=seed
    )
    console.print(
        f"Wrote {patients * images_per_patient:,} synthetic images, listed in {manifest}",
        soft_wrap=True,
    )
