"""Dividing whole patients among the sides of a split, and among simulated silos."""

import hashlib
import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from fedsilo.data.errors import DataError
from fedsilo.data.patients import on_two_sides
from fedsilo.data.sample import Sample, Split


@dataclass(slots=True)
class _Patient:
    images: list[Sample]
    split: Split | None

    def main_label(self) -> str:
        labels = Counter(image.label for image in self.images if image.label)
        return min(labels, key=lambda label: (-labels[label], label), default="")


def _shuffled_patients(samples: Sequence[Sample], seed: int, purpose: str) -> list[_Patient]:
    if leaks := on_two_sides(samples):
        raise DataError(f"{len(leaks)} patient(s) stand on two sides of the split: {leaks[0]}.")
    patients: dict[str, _Patient] = {}
    for sample in samples:
        patient = patients.setdefault(sample.patient, _Patient([], None))
        patient.images.append(sample)
        patient.split = patient.split or sample.split

    # A hash keeps the order the same across Python versions and orders of input.
    def lot(name: str) -> bytes:
        return hashlib.sha256(f"{purpose}/{seed}/{name}".encode()).digest()

    return [patients[name] for name in sorted(patients, key=lot)]


def _in_order(samples: Iterable[Sample]) -> list[Sample]:
    return sorted(samples, key=lambda sample: (sample.path, sample.patient))


def split_patients(
    samples: Iterable[Sample], *, validation_share: float, test_share: float, seed: int
) -> list[Sample]:
    """Give every sample a side, in order of path.

    A side that the data names is kept, and a held-out side that it names gets no more patients.
    Patients without any label go to training.
    """
    if not (validation_share >= 0 and test_share >= 0 and validation_share + test_share < 1):
        raise DataError(
            f"The validation share ({validation_share}) and the test share ({test_share}) must "
            "not be negative, and must add up to less than 1."
        )
    patients = _shuffled_patients(list(samples), seed, "split")
    named = {patient.split for patient in patients}
    for side, share in ((Split.TEST, test_share), (Split.VALIDATION, validation_share)):
        if share and side not in named:
            _Draw(patients, side).fill(share, random.Random(f"{side}/{seed}"))
    return _in_order(
        replace(image, split=patient.split or Split.TRAIN)
        for patient in patients
        for image in patient.images
    )


class _Draw:
    """Moves patients that have no side yet to one held-out side."""

    def __init__(self, patients: Sequence[_Patient], side: Split) -> None:
        self._patients = patients
        self._side = side
        self._trainers: Counter[Hashable] = Counter()
        for patient in patients:
            if patient.split in (None, Split.TRAIN):
                self._trainers.update(self._needs(patient))

    def fill(self, share: float, lots: random.Random) -> None:
        classes = defaultdict(list)
        for patient in self._patients:
            if label := patient.main_label():
                classes[label].append(patient)
        drawn, wanted = 0, Fraction(share).limit_denominator()
        for _, patients in sorted(classes.items()):
            free = [patient for patient in patients if patient.split is None]
            # Drawing evenly along this order gives each site, and each size of patient, its share.
            ordered = sorted(
                free, key=lambda p: (min(i.site or "" for i in p.images), len(p.images))
            )
            chance = min(Fraction(1), wanted * len(patients) / max(1, len(free)))
            sample = list(_spread_sample(ordered, chance, lots))
            taken = 0
            # Others stand in for those whom training cannot spare.
            for patient in (*sample, *free):
                if taken < len(sample) and patient.split is None:
                    taken += self._take(patient)
            # Rounding to whole patients must not leave a class unscored that can spare one.
            drawn += taken or any(self._take(patient, leaving=2) for patient in free)
        if not drawn:
            any(self._take(patient) for patient in self._patients if patient.split is None)

    def _take(self, patient: _Patient, leaving: int = 1) -> bool:
        needs = self._needs(patient)
        if not needs or any(self._trainers[need] <= leaving for need in needs):
            return False
        self._trainers.subtract(needs)
        patient.split = self._side
        return True

    @staticmethod
    def _needs(patient: _Patient) -> set[Hashable]:
        """Training must keep a patient of each class, and one at each site."""
        return {
            need
            for image in patient.images
            if image.label is not None
            for need in (("class", image.label), ("site", image.site))
        }


def _spread_sample(
    patients: Sequence[_Patient], chance: Fraction, lots: random.Random
) -> Iterator[_Patient]:
    """Deville and Tillé's ordered pivotal method: every patient has the same chance, however many
    images they have, and any stretch of the order gives its share to within about one."""
    step, whole = chance.as_integer_ratio()
    candidate, held = None, 0
    for patient in patients:
        held += step
        if candidate is None or held < whole:
            candidate = patient if lots.random() * held < step else candidate
        elif lots.random() * (2 * whole - held) >= whole - step:
            candidate, patient = patient, candidate
        if held >= whole and candidate:
            yield candidate
            held -= whole
            candidate = patient if held else None
    if candidate and lots.random() * whole < held:
        yield candidate


def deal_patients(samples: Iterable[Sample], silos: int, *, seed: int) -> list[list[Sample]]:
    """Deal whole patients so that silos are alike in size and classes, on each side."""
    if silos < 1:
        raise DataError(f"There must be at least one silo, not {silos}.")
    sides = defaultdict(list)
    for patient in _shuffled_patients(list(samples), seed, "deal"):
        sides[patient.split or Split.TRAIN].append(patient)
    # Data that is all for testing has nothing else to deal.
    if (trainers := len(sides[Split.TRAIN] or sides[Split.TEST])) < silos:
        raise DataError(
            f"{silos} silos need a training patient each, and the data has {trainers}. "
            "Use fewer silos, or hold out less."
        )
    dealt: list[list[Sample]] = [[] for _ in range(silos)]
    for side in Split:
        _deal_side(sides[side], dealt)
    return [_in_order(images) for images in dealt]


def _deal_side(patients: Sequence[_Patient], dealt: Sequence[list[Sample]]) -> None:
    """Class by class, the largest patient left goes to the silo with least of that class."""
    classes = defaultdict(list)
    for patient in patients:
        classes[patient.main_label()].append(patient)
    before = [len(images) for images in dealt]
    for label in sorted(classes, key=lambda label: (not label, len(classes[label]), label)):
        queue = [
            (0, len(dealt[silo]) - before[silo], before[silo], silo) for silo in range(len(dealt))
        ]
        heapq.heapify(queue)
        for patient in sorted(classes[label], key=lambda patient: -len(patient.images)):
            of_class, of_side, earlier, silo = queue[0]
            dealt[silo].extend(patient.images)
            size = len(patient.images)
            heapq.heapreplace(queue, (of_class + size, of_side + size, earlier, silo))


def group_by_site(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """One silo for each site, in order of name."""
    sites = defaultdict(list)
    homes: dict[str, str] = {}
    for sample in _in_order(samples):
        if not sample.site:
            raise DataError(f"{sample.path} has no site. Fill in that column in every row.")
        if (home := homes.setdefault(sample.patient, sample.site)) != sample.site:
            raise DataError(
                f"Patient {sample.patient} is under two sites, {home} and {sample.site}. Put each "
                "patient under one. If sites number their own patients, add the site to the id."
            )
        sites[sample.site].append(sample)
    return dict(sorted(sites.items()))
