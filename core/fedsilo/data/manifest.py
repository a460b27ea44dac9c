"""Manifests: tables with a row for each image. HAM10000's metadata and ISIC's are such tables."""

import csv
import io
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from fedsilo.data import breakhis
from fedsilo.data.errors import DataError
from fedsilo.data.header import Header, find_header
from fedsilo.data.listing import Entry, Listing
from fedsilo.data.one_hot import OneHot
from fedsilo.data.patients import settle_lesions
from fedsilo.data.problems import Kind
from fedsilo.data.sample import OWN_GROUP, Sample
from fedsilo.data.source import COLUMNS
from fedsilo.data.table import BadRow, as_text, clean, readings
from fedsilo.data.tree import ImageFinder, NotFound
from fedsilo.data.words import PLACEHOLDERS, fold, magnification_named, split_named
from fedsilo.files import write_file


def read_manifest(
    path: Path,
    columns: Mapping[str, str] | None = None,
    *,
    site_column: str | None = None,
    root: Path | None = None,
) -> Listing:
    """List a manifest's images, which lie under `root` or else under the manifest's folder."""
    columns = {**(columns or {}), **({} if site_column is None else {"site": site_column})}
    finder = ImageFinder((root or path.parent).absolute())
    listing = Listing(path.name)
    with readings(path) as ways:
        header, rows = find_header(path, ways, columns)
        one_hot = None if "label" in header.positions else OneHot(header)
        for number, cells in rows:
            try:
                entry = _read_row(number, cells, header, one_hot)
            except BadRow as error:
                raise DataError(f"{path}, row {number}: {error}") from None
            if entry is None:
                continue
            try:
                entry.path = finder.find(entry.path)
            except NotFound as error:
                listing.findings.add(Kind.MISSING_FILE, f"{entry.place}: {error}")
                continue
            if name := breakhis.parse_name(entry.path):
                entry.patient = entry.patient or name.patient
                entry.magnification = entry.magnification or name.magnification
            listing.entries.append(entry)
    used = [
        ours if header.names[at] == ours else f"{ours} from {header.names[at]!r}"
        for ours, at in header.positions.items()
    ]
    if one_hot:
        if len(one_hot.classes()) < 2:
            raise DataError(f"{path}: {one_hot.advice}")
        used.append(f"one-hot labels from {', '.join(one_hot.classes())}")
    listing.layout += f" ({', '.join(used)})"
    if site_column is not None and header.is_ham10000():
        settle_lesions(listing.entries, listing.findings)
    return listing


def _read_row(
    number: int, cells: list[str], header: Header, one_hot: OneHot | None
) -> Entry | None:
    width = len(header.names)
    if len(cells) > width and any(map(clean, cells[width:])):
        raise BadRow(
            f"it has {len(cells)} cells and the header has {width}. "
            "Put quotation marks around a cell that holds the delimiter."
        )
    cells += [""] * (width - len(cells))
    values = {ours: clean(cells[at]) for ours, at in header.positions.items()}
    if not any(values.values()):
        return None
    # Two exports joined end to end repeat the header.
    if values["path"] == header.names[header.positions["path"]]:
        if [clean(cell) for cell in cells[:width]] != header.names:
            raise BadRow("a second header has other columns than the first.")
        return None
    for ours, value in values.items():
        if "\n" in value or "\r" in value:
            raise BadRow(f"the {ours} runs over several lines. Is a quotation mark unclosed?")
    # Labels, sites and patients repeat, so a million rows share their strings.
    entry = Entry(
        values["path"],
        sys.intern(one_hot.label(cells) if one_hot else values["label"]),
        sys.intern(values.get("patient") or values.get("lesion", "")),
        site=sys.intern(values.get("site", "")),
        row=number,
    )
    if (word := values.get("magnification")) and fold(word) not in PLACEHOLDERS:
        entry.magnification = magnification_named(word)
        if entry.magnification is None:
            raise BadRow(f"the magnification {word!r} is not a whole number such as 40 or 40X.")
    if (word := values.get("split")) and fold(word) not in PLACEHOLDERS:
        entry.split = split_named(word)
        if entry.split is None:
            raise BadRow(f"the split {word!r} is not train, validation, test or empty.")
    return entry


def write_manifest(path: Path, samples: Iterable[Sample], *, mode: int = 0o600) -> None:
    """Write a CSV that reads back to the same samples. Sites, if any, go in a column 'site'."""
    samples = list(samples)
    columns = (*COLUMNS, "site") if any(sample.site for sample in samples) else COLUMNS
    folder = f"{path.parent.absolute()}/"
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for sample in samples:
        relative = sample.path.removeprefix(folder)
        cells = (
            relative if relative == clean(relative) else sample.path,
            sample.label,
            None if sample.patient == OWN_GROUP + sample.digest else sample.patient,
            sample.magnification,
            sample.split,
            sample.site,
        )
        writer.writerow([as_text(str(cell)) if cell else "" for cell in cells[: len(columns)]])
    try:
        content = text.getvalue().encode()
    except UnicodeEncodeError as error:
        row = error.object[: error.end].rpartition("\n")[2]
        raise DataError(f"Rename {row!a}...: a manifest holds only UTF-8 names.") from None
    write_file(path, content, mode=mode)
