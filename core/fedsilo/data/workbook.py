"""An xlsx workbook's sheets as rows of text, the way a person sees them."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import openpyxl
from openpyxl.cell.cell import Cell, MergedCell
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.worksheet import Worksheet

from fedsilo.data.errors import DataError

# The whole workbook is held in memory, since a streamed sheet does not show merged cells.
MAX_UNPACKED_BYTES = 100 * 2**20
MAX_CELLS = 5_000_000

_ZERO_PADDED = re.compile(r"0+")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([^"']+)""")


def read_sheets(path: Path) -> dict[str, Iterator[tuple[int, list[str]]]]:
    # Loaded a second time only if it has formulas, for the results that were saved with them.
    results = cache(lambda: _load(path, data_only=True))
    return {
        sheet.title: _rows(path, sheet, results)
        for sheet in _load(path, data_only=False).worksheets
        if sheet.sheet_state == "visible"
    }


def _load(path: Path, *, data_only: bool) -> openpyxl.Workbook:
    try:
        with zipfile.ZipFile(path) as archive:
            excess = _excess(archive)
        if not excess:
            return openpyxl.load_workbook(path, data_only=data_only, keep_links=False)
    except OSError:
        raise
    except Exception:  # A damaged workbook raises whatever its zip or XML parser does.
        raise DataError(
            f"{path} is damaged, has a password or is not an xlsx workbook. Save it again."
        ) from None
    raise DataError(f"{path} {excess}. Save it as CSV UTF-8.")


def _excess(archive: zipfile.ZipFile) -> str | None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        return f"unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB"
    # A merged range takes a few bytes here, and openpyxl makes an object for each of its cells.
    ranges = (found for name in archive.namelist() for found in _MERGED.findall(archive.read(name)))
    if sum(math.prod(CellRange(found.decode()).size.values()) for found in ranges) > MAX_CELLS:
        return f"has over {MAX_CELLS:,} merged cells"
    return None


def _rows(
    path: Path, sheet: Worksheet, results: Callable[[], openpyxl.Workbook]
) -> Iterator[tuple[int, list[str]]]:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise DataError(f"{path} has a sheet of over {MAX_CELLS:,} cells. Save it as CSV UTF-8.")
    # A patient's id is often written once, in a cell merged down over all of their images.
    merged_from = {
        (row, merged.min_col): merged.min_row
        for merged in sheet.merged_cells.ranges
        for row in range(merged.min_row + 1, merged.max_row + 1)
    }

    def text(row: int, column: int) -> str:
        row = merged_from.get((row, column), row)
        cell = sheet.cell(row, column)
        if cell.data_type == "f":
            cell = results()[sheet.title].cell(row, column)
            if cell.value is None and cell.data_type == "n":
                raise DataError(
                    f"{path}, row {row}: the formula in {cell.coordinate} has no saved result. "
                    "Open the workbook in a spreadsheet and save it."
                )
        return _shown(cell)

    columns = range(1, sheet.max_column + 1)
    for row in range(1, sheet.max_row + 1):
        yield row, [text(row, column) for column in columns]


def _shown(cell: Cell | MergedCell) -> str:
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        # The number 7 in the format 000 is the id 007.
        digits = len(cell.number_format) if _ZERO_PADDED.fullmatch(cell.number_format) else 1
        return f"{int(value):0{digits}}"
    return "" if value is None else str(value)
