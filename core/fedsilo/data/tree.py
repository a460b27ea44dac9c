"""Finding files in folders as archives, Windows and macOS leave them."""

# Paths are text here because pathlib costs several times as much for each of a million files.
# ruff: noqa: PTH112, PTH113, PTH118, PTH119, PTH122

import filecmp
import os
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PureWindowsPath

from fedsilo.data.errors import DataError
from fedsilo.data.images import IMAGE_SUFFIXES, UNSUPPORTED_SUFFIXES

_CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def is_picture(path: str) -> bool:
    """Whether the file is meant as an image, even one that cannot be decoded."""
    suffix = suffix_of(path)
    return suffix in IMAGE_SUFFIXES or suffix in UNSUPPORTED_SUFFIXES


def tidy(path: str) -> str:
    """Remove '.' and '..'. By text alone, '..' goes astray where a folder is a link."""
    if "/../" in f"{path}/":
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
    return os.path.normpath(path)


def visible(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as children:
        kept = [
            child
            for child in children
            if not child.name.startswith((".", "~$")) and child.name.lower() not in _CLUTTER
        ]
    return sorted(kept, key=lambda child: child.name)


def walk(root: Path) -> Iterator[str]:
    """Yield every visible file, following links but entering each folder once."""
    # A link back to the root's parent would otherwise bring in everything beside the root.
    seen = {os.path.realpath(parent) for parent in root.resolve().parents}
    folders = deque([str(root)])
    while folders:
        folder = folders.popleft()
        real = os.path.realpath(folder)
        if real in seen:
            continue
        seen.add(real)
        try:
            children = visible(folder)
        except OSError as error:
            raise DataError(f"Cannot read the folder {folder}: {error.strerror}.") from None
        for child in children:
            if not child.is_symlink() and child.is_dir():
                # Real folders go first, so that files are known by their own path.
                folders.appendleft(child.path)
            elif child.is_symlink() and os.path.isdir(child.path):
                folders.append(child.path)
            else:
                yield child.path


class NotFound(DataError):
    """No single file answers to what a manifest's cell says."""


class ImageFinder:
    """Finds the file that a manifest's cell means: a path, or an id such as ISIC_0024306."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._children: dict[str, dict[str, list[str]]] = {}

    def find(self, cell: str) -> str:
        if not cell:
            raise NotFound("the path is empty")
        forward = cell.replace("\\", "/")
        for spelling in (cell, forward):
            path = os.path.join(self._root, spelling)
            if os.path.isfile(path):
                return tidy(path)
        if PureWindowsPath(cell).drive:
            raise NotFound("a Windows drive or share; write paths relative to the manifest")
        if "/" in forward or (is_picture(cell) and self._root_holds_pictures):
            matches = self._ignoring_case(forward)
        else:
            matches = self._by_name.get(_caseless(cell), [])
        if not matches:
            raise NotFound(f"no such file, looking from {self._root}")
        # Some downloads of HAM10000 hold every image twice.
        for other in matches[1:]:
            if not filecmp.cmp(matches[0], other, shallow=False):
                raise NotFound(f"could be {matches[0]} or {other}; write the whole path")
        return matches[0]

    @cached_property
    def _root_holds_pictures(self) -> bool:
        return any(map(is_picture, self._names_in(self._root)))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in sorted(filter(is_picture, walk(Path(self._root)))):
            name = _caseless(os.path.basename(path))
            index[name].append(path)
            index[os.path.splitext(name)[0]].append(path)
        return index

    def _ignoring_case(self, path: str) -> list[str]:
        """A path that was typed on Windows or macOS works there in any letter case."""
        matches = ["/" if path.startswith("/") else self._root]
        for part in filter(None, os.path.normpath(path).split("/")):
            matches = [
                os.path.join(folder, name)
                for folder in matches
                for name in (
                    [part] if part == ".." else self._names_in(folder).get(_caseless(part), [])
                )
            ]
        return [tidy(match) for match in matches if os.path.isfile(match)]

    def _names_in(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._children:
            names = self._children[folder] = {}
            if os.path.isdir(folder) and os.access(folder, os.R_OK):
                for child in visible(folder):
                    names.setdefault(_caseless(child.name), []).append(child.name)
        return self._children[folder]


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
