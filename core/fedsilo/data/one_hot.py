"""Labels given as a column of 0 and 1 for each class, as in ISIC's ground truth."""

from collections.abc import Sequence

from fedsilo.data.header import Header
from fedsilo.data.table import BadRow, clean
from fedsilo.data.words import fold

_MARKS = {"0": False, "1": True, "false": False, "true": True}


class OneHot:
    """Reads the columns that have no other use. One that never holds 0 or 1 is not a class."""

    def __init__(self, header: Header) -> None:
        taken = set(header.positions.values())
        self._names = {at: name for at, name in enumerate(header.names) if name and at not in taken}
        self._is_class: dict[int, bool] = {}
        self.advice = (
            f"no column is named 'label'. Rename one, or map label to one of: {header.listed()}"
        )

    def classes(self) -> list[str]:
        return [name for at, name in self._names.items() if self._is_class.get(at)]

    def label(self, cells: Sequence[str]) -> str:
        marks = {}
        for at, name in self._names.items():
            if word := fold(clean(cells[at])):
                if self._is_class.setdefault(at, word in _MARKS) != (word in _MARKS):
                    raise BadRow(
                        f"{name!r} mixes one-hot 0 or 1 with other values, and {self.advice}"
                    )
                if word in _MARKS:
                    marks[name] = _MARKS[word]
        marked = [name for name, mark in marks.items() if mark]
        # All zeros is a class without a column in ISIC 2017, so it is not taken as unlabelled.
        if marks and len(marked) != 1:
            raise BadRow(
                f"one-hot labels need one 1 in each row, this has {len(marked)}, and {self.advice}"
            )
        return marked[0] if marked else ""
