"""Leaving out the patients on a hospital's list."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedsilo.data.errors import BadImage, DataError
from fedsilo.data.images import read_image_file
from fedsilo.data.layout import list_images
from fedsilo.data.patients import ROUNDED, plain_id
from fedsilo.data.sample import Sample
from fedsilo.data.source import DataSource
from fedsilo.data.table import clean
from fedsilo.data.words import Vocabulary

# A BreakHis slide, such as 14-22549AB, stands for its patient.
_SLIDE = re.compile(r"(\d+-\d+)[a-z]+")
_CELL = re.compile(r' *=?"[^"]*"|[^,;|\t]+')
_DELIMITER = re.compile(r"[,;|\t]")
_THOUSANDS = re.compile(r"\d{1,3}([,.'\u2019\s]\d{3})+")


@dataclass(frozen=True)
class Exclusion:
    ids: frozenset[str]
    paths: frozenset[str]
    digests: frozenset[str]
    """Of the files at those paths: the check may have kept a copy that is under another id."""

    unmatched: tuple[str, ...]
    """Entries that are no patient here: a header, a remark, or a typing error."""

    def apply(self, samples: Sequence[Sample]) -> list[Sample]:
        """Ids that were joined into one patient go together."""
        patients = {s.patient for s in samples if s.path in self.paths or s.digest in self.digests}
        # By id as well, for a job that still lists a patient who is gone from the source.
        patients |= {sample.patient for sample in samples if plain_id(sample.patient) in self.ids}
        return [sample for sample in samples if sample.patient not in patients]


def read_exclusion(path: Path, source: DataSource, classes: Sequence[str] | None) -> Exclusion:
    """Every cell counts as an id, whatever its case or leading zeros: in doubt, leave out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    entries = list_images(source, Vocabulary(classes, source.labels)).entries
    known = {plain_id(entry.patient) for entry in entries} - {""}
    cells = set(_cells(path, text, known)) - {""}
    if cells and not known:
        raise DataError(f"{source.path} has no patient ids, so nobody in {path} can be excluded.")
    ids = frozenset(reading for cell in cells for reading in _readings(cell))
    paths = frozenset(entry.path for entry in entries if plain_id(entry.patient) in ids)
    return Exclusion(
        ids,
        paths,
        frozenset(_digests(paths)),
        tuple(sorted(cell for cell in cells if not _readings(cell) & known)),
    )


def _digests(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        with suppress(BadImage):
            yield hashlib.sha256(read_image_file(path)).hexdigest()


def _cells(path: Path, text: str, known: set[str]) -> Iterator[str]:
    for number, line in enumerate(text.split("\n"), start=1):
        if any(plain_id(found[0]) not in known for found in ROUNDED.finditer(line)):
            raise DataError(
                f"{path}, line {number}: a spreadsheet has shortened a number, as in 1.23E+11. "
                "Export the list again with its columns formatted as text."
            )
        # An id may hold a comma, and a typed list has no quotation marks.
        is_one_id = _spellings(_bare(line)) & known
        yield from map(_bare, [line] if is_one_id else _CELL.findall(line))


def _bare(cell: str) -> str:
    return clean(cell).strip("\"'=")


def _readings(cell: str) -> set[str]:
    parts = [_bare(part) for part in _DELIMITER.split(cell)]
    words = {cell, *parts, *(word for part in parts for word in part.split())} - {""}
    return {spelling for word in words for spelling in _spellings(word)}


def _spellings(word: str) -> set[str]:
    found = {plain := plain_id(word)}
    if slide := _SLIDE.fullmatch(plain):
        found.add(slide[1])
    if _THOUSANDS.fullmatch(word):
        found.add(plain_id(re.sub(r"\D", "", word)))
    return found
