"""Finding a manifest's header row and telling which column is which."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fedsilo.data.errors import DataError
from fedsilo.data.table import BadQuotes, Rows, clean
from fedsilo.data.words import fold

MAX_TITLE_ROWS = 50

# Headers by falling preference. Two from one group leave no safe choice.
_USUAL_HEADERS = {
    "path": (
        ("path",),
        ("filepath", "imagepath"),
        ("file", "filename", "imagefile"),
        ("image", "imageid", "imagename", "isicid"),
    ),
    "label": (("label",), ("class", "diagnosis", "dx")),
    "patient": (("patient",), ("patientid",)),
    # Stands in where there is no patient id, as in HAM10000 and much of the ISIC archive.
    "lesion": (("lesionid",),),
    "magnification": (("magnification",),),
    "split": (("split",),),
}


@dataclass(frozen=True)
class Header:
    row: int
    names: list[str]
    positions: dict[str, int]
    """By our name for the column."""

    def is_ham10000(self) -> bool:
        keys = {ours: _key(self.names[at]) for ours, at in self.positions.items()}
        return keys["path"] == "imageid" and keys.get("patient", keys.get("lesion")) == "lesionid"

    def listed(self) -> str:
        return ", ".join(filter(None, self.names))


def find_header(
    path: Path, ways: Mapping[str, Rows], columns: Mapping[str, str]
) -> tuple[Header, Rows]:
    """Choose the sheet or delimiter that shows a header, and return the rows below that."""
    groups = {**_USUAL_HEADERS, **{ours: ((_key(own),),) for ours, own in columns.items()}}
    path_keys = {key for group in groups["path"] for key in group}
    known_keys = {key for usual in groups.values() for group in usual for key in group}
    found: dict[str, tuple[int, list[str]]] = {}
    widest: list[str] = []
    bad_quotes = None
    for way, rows in ways.items():
        try:
            for number, cells in islice(rows, MAX_TITLE_ROWS + 1):
                names = [clean(cell) for cell in cells]
                keys = {_key(name) for name in names if name}
                widest = max(widest, [name for name in names if name], key=len)
                # A title such as 'File: export.csv' has neither a second known column nor
                # the several columns of one-hot labels.
                if keys & path_keys and (len(keys & known_keys) > 1 or len(keys) > 2):
                    found[way] = number, names
                    break
        except BadQuotes as error:
            bad_quotes = bad_quotes or error
    if len(found) > 1:
        raise DataError(
            f"{path} has a manifest in each of {', '.join(map(repr, found))}. Keep one, with a "
            "split column if they are training and test sets."
        )
    if not found:
        if bad_quotes and len(widest) < 2:
            raise bad_quotes
        raise DataError(
            f"{path} has no header row with the columns {columns.get('path', 'path')!r} and "
            f"{columns.get('label', 'label')!r}. Add one, or map your own column names to path "
            f"and label. The file has: {', '.join(widest)[:300] or 'nothing'}"
        )
    ((way, (number, names)),) = found.items()
    header = Header(number, names, {})
    # A column that the hospital has mapped is not also taken for what its name suggests.
    mapped = {_key(own) for ours, own in columns.items() if ours != "site"}
    for ours, usual in groups.items():
        for group in usual:
            wanted = set(group) if ours in columns else set(group) - mapped
            matches = [at for at, name in enumerate(names) if _key(name) in wanted]
            if len(matches) > 1:
                raise DataError(
                    f"{path}, row {number}: the columns "
                    f"{' and '.join(repr(names[at]) for at in matches)} could each be the {ours}. "
                    f"Rename one, or map {ours} to the right one."
                )
            if matches:
                header.positions[ours] = matches[0]
                break
        if ours not in header.positions and (ours in columns or ours == "path"):
            raise DataError(
                f"{path} has no column {columns.get(ours, ours)!r}. "
                f"Its columns are: {header.listed()}"
            )
    return header, ways[way]


def _key(name: str) -> str:
    # Some programs write the header as a comment.
    return fold(name).replace(" ", "").removeprefix("#")
