"""The check that `fedctl data check` prints and that an agent runs before it joins a job."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fedsilo.data.errors import BadImage, UnusableData
from fedsilo.data.images import read_image_file, verify_image
from fedsilo.data.layout import list_images
from fedsilo.data.listing import Entry
from fedsilo.data.patients import join_patients, on_two_sides, plain_id
from fedsilo.data.problems import LEAKS, LOSSES, Findings, Kind, Problem
from fedsilo.data.sample import OWN_GROUP, Sample, Split
from fedsilo.data.source import DataSource
from fedsilo.data.verified import Verified
from fedsilo.data.words import Vocabulary, usual_spellings

MAX_LOST_SHARE = 0.05

_THREADS = 4
# Work is handed out in batches so that a million images are not a million futures.
_BATCH = 256
# Of copies on two sides the held-out one stays, so that a given test set keeps its size.
_KEEP_FIRST = (Split.TEST, Split.VALIDATION, Split.TRAIN, None)


@dataclass(frozen=True)
class DataCheck:
    samples: list[Sample]
    """The usable images, in order of path."""
    problems: list[Problem]
    layout: str
    classes: tuple[str, ...]

    def refusal(self) -> str | None:
        """Why the data must not be trained on, in counts and kinds only."""
        counts = Counter({problem.kind: problem.count for problem in self.problems})
        lost = sum(counts[kind] for kind in LOSSES)
        listed = len(self.samples) + counts[Kind.DUPLICATE] + lost

        def tally(kinds: Iterable[Kind]) -> str:
            return ", ".join(f"{kind}: {counts[kind]}" for kind in kinds if counts[kind])

        reasons = []
        if not self.samples:
            reasons.append("there is no usable image" + (f" ({tally(LOSSES)})" if lost else ""))
        elif lost > MAX_LOST_SHARE * listed:
            reasons.append(
                f"{lost} of {listed} images are left out, and the limit is "
                f"{MAX_LOST_SHARE:.0%} ({tally(LOSSES)})"
            )
        if leaks := tally(LEAKS):
            reasons.append(f"the sides of the split overlap ({leaks})")
        return "; ".join(reasons) or None

    def require_usable(self) -> None:
        if reason := self.refusal():
            raise UnusableData(
                f"The data is not usable: {reason}. Run `fedctl data check` on it for the list."
            )

    def summary(self) -> dict[str, Any]:
        labels = Counter(sample.label for sample in self.samples)
        zooms = Counter(sample.magnification for sample in self.samples if sample.magnification)
        splits = Counter(sample.split for sample in self.samples)
        return {
            "images": len(self.samples),
            "patients": len({sample.patient for sample in self.samples}),
            "classes": {name: labels[name] for name in self.classes},
            "unlabelled": labels[None],
            "magnifications": {str(zoom): zooms[zoom] for zoom in sorted(zooms)},
            "splits": {side.value: splits[side] for side in Split if splits[side]},
            "layout": self.layout,
            "usable": self.refusal() is None,
            "problems": [problem.summary() for problem in self.problems],
        }


def check_data(
    source: DataSource,
    classes: Sequence[str] | None = None,
    *,
    site_column: str | None = None,
    cache: Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> DataCheck:
    """Read the layout, hash every image, and decode those that `cache` does not know as sound."""
    vocabulary = Vocabulary(classes, source.labels)
    listing = list_images(source, vocabulary, site_column)
    findings = listing.findings
    entries = sorted(listing.entries, key=lambda entry: entry.path)
    entries = _open_images(entries, findings, Verified(cache) if cache else None, on_progress)
    patients = join_patients(entries, findings)
    entries = _drop_copies(_translate_labels(entries, vocabulary, findings), findings)

    sites = usual_spellings(entry.site for entry in entries)
    samples = [
        Sample(
            entry.path,
            entry.label or None,
            patients.get(entry.patient) or OWN_GROUP + entry.digest,
            entry.magnification,
            entry.split,
            sites[entry.site] or None,
            entry.digest,
        )
        for entry in entries
    ]
    present = {entry.label for entry in entries} - {""}
    classes = sorted(present) if classes is None else classes
    findings.add(Kind.PATIENT_ON_TWO_SIDES, *on_two_sides(samples))
    findings.add(Kind.NO_PATIENT_ID, *(entry.place for entry in entries if not entry.patient))
    findings.add(Kind.UNLABELLED, *(entry.place for entry in entries if not entry.label))
    findings.add(Kind.ABSENT_CLASS, *(name for name in classes if name not in present))
    return DataCheck(samples, findings.problems(), listing.layout, tuple(classes))


def find_overlap(training: Sequence[Sample], test: Sequence[Sample]) -> list[Problem]:
    """The patients and images of a separate test set that are also in the training data."""
    findings = Findings()
    paths = {sample.digest: sample.path for sample in training}
    patients = {plain_id(sample.patient) for sample in training}
    named = {sample.patient for sample in test if not sample.patient.startswith(OWN_GROUP)}
    findings.add(Kind.PATIENT_ON_TWO_SIDES, *sorted(p for p in named if plain_id(p) in patients))
    for sample in test:
        if sample.digest in paths:
            findings.add(Kind.IMAGE_ON_TWO_SIDES, f"{sample.path} is {paths[sample.digest]}")
    return findings.problems()


def _open_images(
    entries: Sequence[Entry],
    findings: Findings,
    verified: Verified | None,
    on_progress: Callable[[int, int], None],
) -> list[Entry]:
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="data-check") as pool:
        for start in range(0, len(entries), _BATCH):
            batch = entries[start : start + _BATCH]
            faults = pool.map(partial(_open_image, verified or ()), batch)
            for done, (entry, fault) in enumerate(zip(batch, faults, strict=True), start + 1):
                if fault:
                    findings.add(Kind.BROKEN_IMAGE, f"{entry.place}: {fault}")
                on_progress(done, len(entries))
            if verified:
                verified.add({entry.digest for entry in batch if entry.digest})
    return [entry for entry in entries if entry.digest]


def _open_image(verified: Container[str], entry: Entry) -> str | None:
    """Fill in the digest, or say what is wrong."""
    try:
        content = read_image_file(entry.path)
        digest = hashlib.sha256(content).hexdigest()
        if digest not in verified:
            verify_image(content)
    except BadImage as error:
        return str(error)
    entry.digest = digest
    return None


def _translate_labels(
    entries: Sequence[Entry], vocabulary: Vocabulary, findings: Findings
) -> list[Entry]:
    known = []
    for entry in entries:
        label = vocabulary.translate(entry.label)
        if label is None:
            findings.add(Kind.UNKNOWN_LABEL, f"{entry.place}: {entry.label!r}")
        else:
            entry.label = label
            known.append(entry)
    spellings = usual_spellings(entry.label for entry in known)
    for entry in known:
        entry.label = spellings[entry.label]
    return known


def _drop_copies(entries: Sequence[Entry], findings: Findings) -> list[Entry]:
    by_digest = defaultdict(list)
    for entry in entries:
        by_digest[entry.digest].append(entry)
    kept = []
    for copies in by_digest.values():
        labels = sorted({entry.label for entry in copies} - {""})
        if len(labels) > 1:
            both = " and ".join(map(repr, labels))
            findings.add(Kind.TWO_LABELS, *(f"{entry.place}: {both}" for entry in copies))
            continue
        best, *others = sorted(copies, key=_preference)
        best.patient = best.patient or max(entry.patient for entry in copies)
        findings.add(Kind.DUPLICATE, *(f"{entry.place} is {best.path}" for entry in others))
        kept.append(best)
    return sorted(kept, key=lambda entry: entry.path)


def _preference(entry: Entry) -> tuple[bool, bool, int, str, str, str, int]:
    """Keep the copy that says most. The rest of the key makes the order of rows irrelevant."""
    return (
        not entry.label,
        not entry.patient,
        _KEEP_FIRST.index(entry.split),
        entry.path,
        entry.patient,
        entry.site,
        -(entry.magnification or 0),
    )
