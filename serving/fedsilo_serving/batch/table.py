"""A batch's results: a row for each image, and a few columns for each model."""

import codecs
import csv
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from fedsilo.data.table import as_text
from fedsilo.metrics.decision import decide
from fedsilo_serving.batch.listing import Item
from fedsilo_serving.batch.scoring import Outcome
from fedsilo_serving.model.release import Release


def make_table(
    models: Mapping[str, Release], items: Sequence[Item], outcomes: Sequence[Outcome]
) -> pyarrow.Table:
    columns = {
        "image": _text([item.name for item in items]),
        "error": _text([outcome.error for outcome in outcomes]),
    }
    for at, (name, release) in enumerate(models.items()):
        served = release.served
        rows = [each.probabilities[at] if each.probabilities else None for each in outcomes]
        scored = [row for row in rows if row]
        chosen = iter(decide(scored, release.config) if scored else ())
        columns[f"{name}:class"] = _text(
            [served.classes[next(chosen)] if r else None for r in rows]
        )
        for index, label in enumerate(served.classes):
            shares = [row[index] if row else None for row in rows]
            columns[f"{name}:p:{label}"] = pyarrow.array(shares, pyarrow.float64())
        columns[f"{name}:model"] = _text([f"{served.architecture} {served.version}"] * len(rows))
    return pyarrow.table({_encodable(name): column for name, column in columns.items()})


def _encodable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _text(cells: Sequence[str | None]) -> pyarrow.Array:
    return pyarrow.array([cell and _encodable(cell) for cell in cells], pyarrow.string())


def _write_csv(table: pyarrow.Table, file: IO[bytes]) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(as_text, table.column_names))
    for rows in table.to_batches(10_000):
        for row in rows.to_pylist():
            writer.writerow(as_text(c) if isinstance(c, str) else c for c in row.values())


WRITERS: dict[str, Callable[[Any, IO[bytes]], None]] = {
    ".csv": _write_csv,
    ".parquet": pyarrow.parquet.write_table,
}
