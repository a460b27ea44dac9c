"""Turning the command line's data into silos, each with its own training and held-out patients."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from fedsilo.data.check import find_overlap
from fedsilo.data.errors import DataError
from fedsilo.data.hiding import keep_labels
from fedsilo.data.sample import Sample, Split
from fedsilo.data.split import deal_patients, group_by_site, split_patients
from fedsilo.learning.share import counted_images, counted_kind
from fedsilo.spec.terms import Terms

Silos = dict[str, list[Sample]]
# Takes a path and the column that names sites, and gives the usable images.
Read = Callable[[Path, str | None], list[Sample]]


@dataclass(frozen=True)
class DataOptions:
    data: Path | None
    silos: int
    silo_by: str | None
    named: Mapping[str, Path]
    test: Path | None
    hold_out: str | None = None
    labelled: float | None = None
    labelled_silos: int | None = None
    coordinator_data: Path | None = None


@dataclass(frozen=True)
class Holdings:
    silos: Silos
    coordinator: Sequence[Sample] = ()
    """The images of the job's coordinatorSet."""


def make_holdings(options: DataOptions, terms: Terms, read: Read) -> Holdings:
    groups, labelled = _divide(options, terms, read)
    tested = read(options.test, None) if options.test else []
    if options.hold_out:
        tested = groups.pop(_site_called(groups, options.hold_out))
        patients = {sample.patient for sample in tested}
        labelled = [sample for sample in labelled if sample.patient not in patients]
    silos = _named(groups)
    _share_out_test_set(silos, tested)
    for name, samples in silos.items():
        if not counted_images(samples, terms):
            raise DataError(f"The silo {name} has no {counted_kind(terms)} image.")
    if options.coordinator_data:
        labelled = read(options.coordinator_data, None)
    if not terms.coordinator_set:
        return Holdings(silos)
    held_out = [s for samples in silos.values() for s in samples if s.split is not Split.TRAIN]
    _require_apart(labelled, held_out if options.coordinator_data else tested)
    return Holdings(silos, labelled)


def _divide(options: DataOptions, terms: Terms, read: Read) -> tuple[Silos, list[Sample]]:
    """The silos by their sites' names, and the training images that --labelled left labelled."""
    seed, shares, own = terms.training.seed, terms.evaluation, terms.coordinator_set
    labelled: list[Sample] = []

    def split(samples: Sequence[Sample]) -> list[Sample]:
        if shares.test_on_all:
            return [replace(sample, split=Split.TEST) for sample in samples]
        test_share = 0 if options.test or options.hold_out else shares.test_share
        sides = split_patients(
            samples, validation_share=shares.validation_share, test_share=test_share, seed=seed
        )
        sides = [sample for sample in sides if not (options.test and sample.split is Split.TEST)]
        if options.labelled is None:
            return sides
        sides = keep_labels(sides, options.labelled, seed)
        labelled.extend(filter(_is_taught, sides))
        is_lent = own and own.shareable and not options.coordinator_data
        return [sample for sample in sides if not (is_lent and _is_taught(sample))]

    if options.data is None:
        groups = {name: split(read(path, None)) for name, path in options.named.items()}
        _require_distinct_images(groups)
    elif options.silo_by:
        groups = group_by_site(split(read(options.data, options.silo_by)))
    else:
        dealt = _deal(split(read(options.data, None)), options, seed)
        width = len(str(len(dealt)))
        groups = {f"silo-{n:0{width}}": samples for n, samples in enumerate(dealt, 1)}
    return groups, labelled


def _is_taught(sample: Sample) -> bool:
    return sample.split is Split.TRAIN and sample.label is not None


def _deal(samples: Sequence[Sample], options: DataOptions, seed: int) -> list[list[Sample]]:
    if not options.labelled_silos:
        return deal_patients(samples, options.silos, seed=seed)
    teachers = {sample.patient for sample in samples if _is_taught(sample)}
    first = [sample for sample in samples if sample.patient in teachers]
    rest = [sample for sample in samples if sample.patient not in teachers]
    return [
        *deal_patients(first, options.labelled_silos, seed=seed),
        *deal_patients(rest, options.silos - options.labelled_silos, seed=seed),
    ]


def _site_called(groups: Silos, wanted: str) -> str:
    for site in groups:
        if _stem(site) == _stem(wanted):
            return site
    raise DataError(f"--hold-out: there is no silo {wanted}. There are {', '.join(groups)}.")


def _require_distinct_images(groups: Silos) -> None:
    """Hospitals number their own patients, so the same id in two of them says nothing."""
    holders: dict[str, str] = {}
    for name, samples in groups.items():
        for sample in samples:
            if (other := holders.setdefault(sample.digest, name)) != name:
                raise DataError(f"The silos {other} and {name} both hold the image {sample.path}.")


def _named(groups: Silos) -> Silos:
    """Silo names are DNS labels, and sites are called anything."""
    silos: Silos = {}
    for site, samples in groups.items():
        stem = _stem(site)
        name = next(n for n in chain([stem], (f"{stem}-{i}" for i in count(2))) if n not in silos)
        silos[name] = samples
    return dict(sorted(silos.items()))


def _stem(site: str) -> str:
    plain = unicodedata.normalize("NFKD", site).encode("ascii", "ignore").decode().lower()
    return re.sub("[^a-z0-9]+", "-", plain)[:56].strip("-") or "silo"


def _share_out_test_set(silos: Silos, test: Sequence[Sample]) -> None:
    """Scores come from summed counts, so it does not matter which silo holds a test patient."""
    _require_apart([sample for samples in silos.values() for sample in samples], test)
    names = list(silos)
    holders: dict[str, str] = {}
    for sample in test:
        holder = holders.setdefault(sample.patient, names[len(holders) % len(names)])
        silos[holder].append(replace(sample, split=Split.TEST))


def _require_apart(training: Sequence[Sample], test: Sequence[Sample]) -> None:
    if test and (overlap := find_overlap(training, test)):
        cases = "; ".join(f"{problem.kind}, such as {problem.cases[0]}" for problem in overlap)
        raise DataError(f"The test set overlaps the training data: {cases}.")
