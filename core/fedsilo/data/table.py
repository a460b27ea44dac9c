"""Rows of text from a CSV, TSV or xlsx file."""

import csv
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from fedsilo.data.errors import DataError

Rows = Iterator[tuple[int, list[str]]]
"""Cells with their row's number, counted as a spreadsheet shows it."""

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm")
MAX_TABLE_BYTES = 2**30

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@]")
_FORCED_TEXT = re.compile(r'="([^"]*)"')
# Pasted from web pages and word processors, and invisible in a spreadsheet.
_BLANKS = "\0 \t\r\n\u00a0\u2007\u202f\u3000\u200b\u200e\u200f\ufeff"


class BadRow(DataError):
    """What is wrong with one row. The reader adds the file and the row's number."""


class BadQuotes(DataError):
    """The text does not parse with this delimiter, though it may with another."""


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula. Reading undoes it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def clean(cell: str) -> str:
    cell = cell.strip(_BLANKS)
    if cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    # Exports write ="007" to keep the zeros.
    if cell.startswith("=") and (forced := _FORCED_TEXT.fullmatch(cell)):
        return forced[1]
    return cell


@contextmanager
def readings(path: Path) -> Iterator[dict[str, Rows]]:
    """Each way to read the file, by name: a workbook's sheets, or text by each delimiter.

    The caller tells the right one by its header, so nothing is guessed from the data.
    """
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise DataError(f"{path}: save it as xlsx or as CSV UTF-8.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{path} is over {MAX_TABLE_BYTES >> 30} GiB, too large for a manifest.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        # openpyxl takes a while to import, and most manifests are text.
        from fedsilo.data.workbook import read_sheets

        yield read_sheets(path)
        return
    ways = {delimiter: _text_rows(path, delimiter) for delimiter in _DELIMITERS}
    try:
        yield dict(ways)
    finally:
        for rows in ways.values():
            rows.close()


def _text_rows(path: Path, delimiter: str) -> Generator[tuple[int, list[str]]]:
    number = 0
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for number, cells in enumerate(reader, start=1):
                yield number, cells
        except UnicodeDecodeError:
            raise DataError(
                f"{path} is not UTF-8 text. In Excel, save it as 'CSV UTF-8' or as xlsx."
            ) from None
        except csv.Error as error:
            raise BadQuotes(
                f"{path}, row {number + 1}: a quotation mark is unclosed or out of place ({error})."
            ) from None
