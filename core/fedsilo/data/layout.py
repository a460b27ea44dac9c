"""Telling how the data at a path is laid out."""

import re
from pathlib import Path

from fedsilo.data.errors import DataError
from fedsilo.data.folders import read_folders
from fedsilo.data.listing import Listing
from fedsilo.data.manifest import read_manifest
from fedsilo.data.problems import Kind
from fedsilo.data.source import DataSource
from fedsilo.data.table import TABLE_SUFFIXES
from fedsilo.data.tree import is_picture, suffix_of, tidy, visible, walk
from fedsilo.data.words import Vocabulary
from fedsilo.files import is_present

_SUFFIX = "|".join(map(re.escape, TABLE_SUFFIXES))
_MANIFEST = re.compile(rf"/manifest({_SUFFIX})$", re.IGNORECASE)
# Harvard Dataverse serves HAM10000's metadata without a suffix.
_HAM10000 = re.compile(rf"/HAM10000_metadata({_SUFFIX})?$", re.IGNORECASE)
_ISIC = re.compile(rf"/ISIC[^/]*GroundTruth[^/]*({_SUFFIX})$", re.IGNORECASE)


def list_images(
    source: DataSource, vocabulary: Vocabulary, site_column: str | None = None
) -> Listing:
    path = Path(tidy(str(source.path.expanduser().absolute())))

    def through(manifest: str | Path, root: Path | None = None) -> Listing:
        return read_manifest(Path(manifest), source.columns, site_column=site_column, root=root)

    if path.is_file():
        if is_picture(path.name):
            raise DataError(f"{path} is one image. Give a folder of images or a manifest.")
        return through(path)
    if not (is_present(path) and path.is_dir()):
        raise DataError(f"There is no folder or manifest at {path}.")
    if manifest := _only(_MANIFEST, [child.path for child in visible(path)]):
        return through(manifest)
    files = sorted(walk(path))
    if manifest := _only(_MANIFEST, files):
        # Only if it lies above every image, as in an archive unpacked into a folder of its own.
        folder = f"{Path(manifest).parent}/"
        if all(file.startswith(folder) for file in files if is_picture(file)):
            return through(manifest)
    if manifest := _only(_HAM10000, files) or _only(_ISIC, files):
        return through(manifest, root=path)

    tables = [file for file in files if suffix_of(file) in TABLE_SUFFIXES]
    hint = f" If {tables[0]} is the manifest, give that as the path." if tables else ""
    if site_column is not None or source.columns:
        column = site_column or next(iter(source.columns.values()))
        raise DataError(f"{path} has no manifest, so it has no column {column!r}.{hint}")
    listing = read_folders(path, [file for file in files if is_picture(file)], vocabulary)
    labels = {entry.label for entry in listing.entries if not entry.patient}
    # The folder 'images' beside a table of labels is not a class.
    if tables and len(labels) == 1 and not vocabulary.asks_for(*labels):
        raise DataError(f"{path} has neither a folder for each class nor a manifest.csv.{hint}")
    listing.findings.add(Kind.UNREAD_TABLE, *tables)
    return listing


def _only(pattern: re.Pattern[str], files: list[str]) -> str | None:
    matches = [file for file in files if pattern.search(file)]
    if len(matches) > 1:
        raise DataError(f"Both {matches[0]} and {matches[1]} are manifests. Give one as the path.")
    return matches[0] if matches else None
