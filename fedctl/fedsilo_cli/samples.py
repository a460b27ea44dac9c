"""Reading a command's data, and saying what was left out of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fedsilo.data.errors import DataError
from fedsilo_cli.data import check_with_progress
from fedsilo_cli.output import stderr

if TYPE_CHECKING:
    from fedsilo.data.sample import Sample
    from fedsilo.data.source import DataSource


def usable_samples(
    source: "DataSource", classes: Sequence[str], site_column: str | None = None
) -> list["Sample"]:
    check = check_with_progress(source, classes, site_column=site_column)
    for problem in check.problems:
        example = f" For example: {problem.cases[0]}" if problem.cases else ""
        line = f"{problem.kind} ({problem.count:,}): {problem.message}{example}"
        stderr.print(line, style="yellow", soft_wrap=True)
    if reason := check.refusal():
        command = f"fedctl data check {source.path} --classes {','.join(classes)}"
        raise DataError(f"{source.path} is not usable: {reason}. For the list: {command}")
    return check.samples
