"""Data without a manifest: a folder for each class, or BreakHis's file names."""

from collections.abc import Sequence
from pathlib import Path

from fedsilo.data import breakhis
from fedsilo.data.errors import DataError
from fedsilo.data.listing import Entry, Listing
from fedsilo.data.problems import Kind
from fedsilo.data.sample import Split
from fedsilo.data.words import Vocabulary, fold, split_named

_UNLABELLED = ("unlabelled", "unlabeled")


def read_folders(root: Path, pictures: Sequence[str], vocabulary: Vocabulary) -> Listing:
    start = len(str(root).rstrip("/")) + 1
    folders = {path: tuple(path[start:].split("/")[:-1]) for path in pictures}
    sides = {parts: _take_split(root, parts, vocabulary) for parts in set(folders.values())}
    names = [breakhis.parse_name(path) for path in pictures]
    is_breakhis = 2 * sum(name is not None for name in names) > len(names)
    listing = Listing("BreakHis file names" if is_breakhis else "a folder for each class")
    depth = _class_depth([parts for _, parts in sides.values()], vocabulary)
    for path, name in zip(pictures, names, strict=True):
        split, parts = sides[folders[path]]
        entry = Entry(path, split=split)
        if name:
            entry.patient, entry.magnification = name.patient, name.magnification
        if not is_breakhis:
            label = parts[depth].strip() if len(parts) > depth else ""
            entry.label = "" if fold(label) in _UNLABELLED else label
        elif name is None:
            listing.findings.add(Kind.UNKNOWN_LABEL, f"{path}: not a BreakHis file name")
            continue
        elif ({*map(fold, parts)} & {*breakhis.TUMOUR_CLASSES}) - {name.tumour_class}:
            listing.findings.add(Kind.TWO_LABELS, f"{path}: the name and the folder disagree")
            continue
        else:
            entry.label = name.subtype if vocabulary.asks_for(name.subtype) else name.tumour_class
        listing.entries.append(entry)
    return listing


def _take_split(
    root: Path, parts: tuple[str, ...], vocabulary: Vocabulary
) -> tuple[Split | None, tuple[str, ...]]:
    """The side that a path's folders name, and the other folders."""
    sides = {part: split_named(part) for part in parts if not vocabulary.asks_for(part)}
    named = set(sides.values()) - {None}
    if len(named) > 1:
        raise DataError(f"{root.joinpath(*parts)} lies in folders of two sides of a split.")
    return next(iter(named), None), tuple(part for part in parts if not sides.get(part))


def _class_depth(folders: Sequence[tuple[str, ...]], vocabulary: Vocabulary) -> int:
    """Skip the folders that wrap everything, as unpacking an archive leaves them."""
    depth = 0
    while True:
        inside = [parts for parts in folders if len(parts) > depth]
        names = {parts[depth] for parts in inside}
        if len(names) != 1 or vocabulary.asks_for(*names):
            return depth
        if any(len(parts) == depth + 1 for parts in inside):
            return depth
        depth += 1
