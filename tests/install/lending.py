"""Giving a new environment the libraries that fedsilo declares, without installing them again."""

from importlib.metadata import distribution

from packaging.requirements import Requirement

from docs.pages import PROJECT


def lend_libraries(site_packages):
    for library in _needed(map(Requirement, PROJECT["dependencies"])):
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (site_packages / top).exists():
                (site_packages / top).symlink_to(library.locate_file(top))


def _needed(requirements):
    pending, seen = list(requirements), set()
    while pending:
        wanted = pending.pop()
        for extra in {"", *wanted.extras}:
            if (wanted.name, extra) not in seen:
                seen.add((wanted.name, extra))
                yield (library := distribution(wanted.name))
                for need in map(Requirement, library.requires or []):
                    if not need.marker or need.marker.evaluate({"extra": extra}):
                        pending.append(need)
