"""Reading a command's data, and saying what was left out of it."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fedsilo.data.errors import DataError
from fedsilo_cli.data import check_with_progress
from fedsilo_cli.output import stderr

if TYPE_CHECKING:
    from fedsilo.data.sample import Sample
    from fedsilo.data.source import DataSource


def usable_samples(
    source: DataSource,
    classes: Sequence[str],
    site_column: str | None = None,
    cache: Path | None = None,
) -> list[Sample]:
    check = check_with_progress(source, classes, site_column=site_column, cache=cache)
    for problem in check.problems:
        line = f"{problem} For example: {problem.cases[0]}"
        stderr.print(line, style="yellow", soft_wrap=True)
    if reason := check.refusal():
        command = _check_command(source, classes)
        raise DataError(f"{source.path} is not usable: {reason}. For the list: {command}")
    return check.samples


def _check_command(source: DataSource, classes: Sequence[str]) -> str:
    words = ["fedctl", "data", "check", str(source.path), "--classes", ",".join(classes)]
    for option, mapping in (("--column", source.columns), ("--label", source.labels)):
        words += [word for pair in mapping.items() for word in (option, "=".join(pair))]
    return shlex.join(words)
