"""Scores as tables in the terminal."""

from collections.abc import Mapping
from itertools import batched
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from fedsilo.metrics.scores import Scores
from fedsilo_cli.output import console
from fedsilo_cli.report import tables, trust

# With "undefined" in every cell, five columns of magnifications would not fit 80 characters.
_MOST_COLUMNS = 4


def print_scores(scores: Scores) -> None:
    """One model's scores: overall, for each class and for each magnification."""
    if not scores.get("images"):
        console.print(tables.NO_SCORES)
        return
    _print(tables.side_by_side({"Overall": scores}))
    _print(tables.per_class(scores, tables.CLASS_RATES))
    for magnifications in batched(scores["perMagnification"].items(), _MOST_COLUMNS):
        _print(tables.side_by_side(dict(magnifications)))
    _print_trust({"Overall": scores}, {})
    _print_caveats({"federated": scores})


def print_comparison(scores: dict[str, Scores], spec: Mapping[str, Any] | None = None) -> None:
    """The federated run's scores, beside those of the other runs that are given."""
    runs = tables.scored_runs(scores)
    if not runs:
        console.print(tables.NO_SCORES)
        return
    _print(tables.comparison(runs))
    _print_trust(tables.titled(runs), spec or {})
    _print_caveats(runs)


def _print_trust(columns: dict[str, Scores], spec: Mapping[str, Any]) -> None:
    # Intervals are wide, so only the first run's fit.
    title, first = next(iter(columns.items()))
    for table in (
        trust.intervals({title: first}),
        trust.class_intervals(first, trust.RATES),
        trust.operating_table(columns),
        trust.calibration_table(columns),
    ):
        if table:
            _print(table)
    for note in filter(None, (trust.operating_note(first, spec), trust.calibration_note(first))):
        console.print(Text(note))


def _print(content: tables.TextTable) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    # Only names give way in a narrow terminal: a cut number would be a wrong number.
    table.add_column(content.header[0], overflow="fold")
    for heading in content.header[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in content.rows:
        table.add_row(*(Text(cell, "dim" if cell == tables.UNDEFINED else "") for cell in row))
    console.print(table)
    console.print()


def _print_caveats(runs: dict[str, Scores]) -> None:
    for note in tables.caveats(runs):
        console.print(note)
