"""How commands print: for people by default, for scripts with `-o`."""

import json
from enum import StrEnum
from typing import Annotated

import typer
import yaml
from rich.console import Console

# Markup is off so that a class or file name in square brackets stays text.
console = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


OutputOption = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]


def print_data(data: object, output: Format) -> None:
    if output is Format.YAML:
        typer.echo(yaml.safe_dump(data, sort_keys=False, allow_unicode=True), nl=False)
    else:
        typer.echo(json.dumps(data, indent=2, allow_nan=False))
