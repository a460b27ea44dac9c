"""The images of a batch. Unlike a data set for training, it needs no labels and drops nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fedsilo.data.errors import DataError
from fedsilo.data.header import MAX_TITLE_ROWS, find_header
from fedsilo.data.source import DataSource
from fedsilo.data.table import Rows, clean, readings
from fedsilo.data.tree import ImageFinder, NotFound, is_picture, tidy, walk
from fedsilo.data.words import fold


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    """The manifest's own cell, or the path within the folder."""

    path: str = ""
    error: str | None = None


def list_items(source: DataSource) -> list[Item]:
    path = Path(tidy(str(source.path.expanduser().absolute())))
    if path.is_dir() and source.columns:
        raise DataError(f"{path} is a folder, so it has no columns. Give the manifest's file.")
    if path.is_dir():
        files = sorted(filter(is_picture, walk(path)))
        items = [Item(file.removeprefix(f"{path}/"), file) for file in files]
    elif path.is_file() and not is_picture(path.name):
        finder = ImageFinder(path.parent)
        items = [_find(finder, cell) for cell in _path_cells(path, source.columns)]
    else:
        raise DataError(f"There is no folder or manifest at {path}.")
    if not items:
        raise DataError(f"{path} has no image.")
    return items


def _find(finder: ImageFinder, cell: str) -> Item:
    try:
        return Item(cell, finder.find(cell))
    except NotFound as error:
        return Item(cell, error=str(error))


def _path_cells(path: Path, columns: dict[str, str]) -> list[str]:
    with readings(path) as ways:
        try:
            header, rows = find_header(path, ways, columns)
        except DataError:
            pass
        else:
            return list(_column(rows, header.names, header.positions["path"]))
    # A bare list of paths, whose header is too short for a data set's.
    with readings(path) as ways:
        wanted = fold(columns.get("path", "path"))
        for rows in ways.values():
            for _, cells in islice(rows, MAX_TITLE_ROWS + 1):
                names = [clean(cell) for cell in cells]
                if wanted in (keys := list(map(fold, names))):
                    return list(_column(rows, names, keys.index(wanted)))
    raise DataError(
        f"{path} has no column {columns.get('path', 'path')!r}. "
        "Name the one with the images' paths: --column path=HEADER."
    )


def _column(rows: Rows, header: list[str], at: int) -> Iterator[str]:
    for number, cells in rows:
        cleaned = [clean(cell) for cell in cells]
        if any(cleaned[len(header) :]):
            raise DataError(
                f"Row {number} has more cells than the header. "
                "Put quotation marks around a cell that holds the delimiter."
            )
        cell = cleaned[at] if at < len(cleaned) else ""
        if "\n" in cell or "\r" in cell:
            raise DataError(
                f"Row {number}: the path runs over several lines. Is a quotation mark unclosed?"
            )
        # Two exports joined end to end repeat the header.
        if any(cleaned) and cell != header[at]:
            yield cell
