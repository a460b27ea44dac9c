"""Deciding which images belong to one patient."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from fedsilo.data.listing import Entry
from fedsilo.data.problems import Findings, Kind
from fedsilo.data.sample import Sample, Split
from fedsilo.data.words import PLACEHOLDERS

_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)|\.0$")
ROUNDED = re.compile(r"\b\d([.,]\d+)?E\+\d+\b", re.IGNORECASE)


def join_patients(entries: Sequence[Entry], findings: Findings) -> dict[str, str]:
    """Give one id to patients that share an image, or whose ids differ only in case."""
    ids = sorted({entry.patient for entry in entries} - {""})
    leader = {patient: patient for patient in ids}

    def find(patient: str) -> str:
        while leader[patient] != patient:
            leader[patient] = patient = leader[leader[patient]]
        return patient

    def join_alike(keyed: Iterable[tuple[str, str]]) -> None:
        first: dict[str, str] = {}
        for key, patient in keyed:
            low, high = sorted((find(first.setdefault(key, patient)), find(patient)))
            leader[high] = low

    join_alike((_spelling(patient), patient) for patient in ids)
    join_alike((entry.digest, entry.patient) for entry in entries if entry.patient and entry.digest)
    joined = {patient: find(patient) for patient in ids}
    findings.add(
        Kind.JOINED_PATIENTS, *(f"{own} and {to}" for own, to in joined.items() if own != to)
    )
    findings.add(Kind.DOUBTFUL_PATIENT_ID, *_doubts(sorted(set(joined.values()))))
    return joined


def settle_lesions(entries: Sequence[Entry], findings: Findings) -> None:
    """Put each lesion under one site: HAM10000 has some that two of its sources photographed.

    This is not done for patient ids, where it would hide sites that each number from 1.
    """
    sites: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        if entry.patient and entry.site:
            sites[entry.patient][entry.site] += 1
    homes = {
        lesion: max(sorted(counts), key=counts.__getitem__)
        for lesion, counts in sites.items()
        if len(counts) > 1
    }
    findings.add(Kind.LESION_AT_TWO_SITES, *(f"{key}: {homes[key]}" for key in sorted(homes)))
    for entry in entries:
        entry.site = homes.get(entry.patient, entry.site)


def _doubts(ids: Sequence[str]) -> Iterable[str]:
    first: dict[str, str] = {}
    for patient in ids:
        if patient.casefold() in PLACEHOLDERS:
            yield f"{patient}: all of its images count as one patient"
        elif ROUNDED.fullmatch(patient):
            yield f"{patient}: a long number was rounded, so several patients may share it"
        elif (twin := first.setdefault(plain_id(patient), patient)) != patient:
            yield f"{twin} and {patient}: these count as two patients"


def _spelling(patient: str) -> str:
    """macOS writes an accent as two characters, and Windows as one."""
    return unicodedata.normalize("NFKC", patient).casefold()


def plain_id(patient: str) -> str:
    """What is left of an id that has been through a spreadsheet."""
    return _LEADING_ZEROS.sub("", _spelling(patient))


def sides_by_patient(samples: Iterable[Sample]) -> dict[str, set[Split]]:
    sides = defaultdict(set)
    for sample in samples:
        if sample.split is not None:
            sides[sample.patient].add(sample.split)
    return dict(sides)


def on_two_sides(samples: Iterable[Sample]) -> list[str]:
    return sorted(
        f"{patient}: {' and '.join(side for side in Split if side in sides)}"
        for patient, sides in sides_by_patient(samples).items()
        if len(sides) > 1
    )
