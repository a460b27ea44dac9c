"""Turning the command line's data into silos, each with its own training and held-out patients."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from fedsilo.data.check import find_overlap
from fedsilo.data.errors import DataError
from fedsilo.data.hiding import keep_labels
from fedsilo.data.sample import OWN_GROUP, Sample, Split
from fedsilo.data.split import deal_patients, group_by_site, split_patients
from fedsilo.learning.share import counted_images, counted_kind
from fedsilo.spec.terms import Terms

_NO_STEM = "silo"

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

    def pooled(self) -> list[Sample]:
        """Hospitals number their own patients, so an id that two of them use is made to differ."""
        users = Counter(each for held in self.silos.values() for each in {s.patient for s in held})
        return [
            replace(s, patient=f"{silo}/{s.patient}") if users[s.patient] > 1 else s
            for silo, samples in self.silos.items()
            for s in samples
        ]


def make_holdings(options: DataOptions, terms: Terms, read: Read) -> Holdings:
    sources, tested = _read_sources(options, read)
    own, seed = terms.coordinator_set, terms.training.seed
    sides = {name: _split(samples, options, terms) for name, samples in sources.items()}
    labelled: list[Sample] = []
    if options.labelled is not None:
        sides = {name: keep_labels(each, options.labelled, seed) for name, each in sides.items()}
        labelled = [sample for each in sides.values() for sample in each if _is_taught(sample)]
    if options.coordinator_data:
        labelled = read(options.coordinator_data, None)
        held_out = [s for each in sides.values() for s in each if s.split is not Split.TRAIN]
        _require_apart(labelled, held_out + tested)
    if not options.hold_out:
        _require_apart([sample for each in sides.values() for sample in each], tested)
    if own and own.shareable and not options.coordinator_data:
        sides = {name: [s for s in each if not _is_taught(s)] for name, each in sides.items()}
    if options.data:
        sides = group_by_site(sides[""]) if options.silo_by else _deal(sides[""], options, seed)
    silos = _named(sides)
    _share_out_test_set(silos, tested)
    for name, samples in silos.items():
        if not counted_images(samples, terms):
            raise DataError(f"The silo {name} has no {counted_kind(terms)} image.")
    return Holdings(silos, labelled if own else ())


def _read_sources(options: DataOptions, read: Read) -> tuple[Silos, list[Sample]]:
    """Each body of images that is split by itself, and the test set that is apart from them."""
    tested = read(options.test, None) if options.test else []
    if options.data:
        samples = read(options.data, options.silo_by)
        sources = group_by_site(samples) if options.hold_out else {"": samples}
    else:
        sources = {name: read(path, None) for name, path in options.named.items()}
        _require_distinct_images(sources)
    if options.hold_out:
        site = _site_called(sources, options.hold_out)
        # Hospitals number their own patients, and these are about to join another's.
        tested = [
            s if s.patient.startswith(OWN_GROUP) else replace(s, patient=f"{site}/{s.patient}")
            for s in sources.pop(site)
        ]
    if options.data:
        sources = {"": [sample for each in sources.values() for sample in each]}
    return sources, tested


def _split(samples: Sequence[Sample], options: DataOptions, terms: Terms) -> list[Sample]:
    shares, is_tested_apart = terms.evaluation, options.test or options.hold_out
    if shares.test_on_all:
        sides = [replace(sample, split=Split.TEST) for sample in samples]
    else:
        sides = split_patients(
            samples,
            validation_share=shares.validation_share,
            test_share=0 if is_tested_apart else shares.test_share,
            seed=terms.training.seed,
        )
    return [sample for sample in sides if not (is_tested_apart and sample.split is Split.TEST)]


def _is_taught(sample: Sample) -> bool:
    return sample.split is Split.TRAIN and sample.label is not None


def _deal(samples: Sequence[Sample], options: DataOptions, seed: int) -> Silos:
    teachers = {s.patient for s in samples if _is_taught(s) and options.labelled_silos}
    first = [sample for sample in samples if sample.patient in teachers]
    rest = [sample for sample in samples if sample.patient not in teachers]
    dealt = (
        deal_patients(first, options.labelled_silos, seed=seed) if options.labelled_silos else []
    )
    dealt += deal_patients(rest, options.silos - len(dealt), seed=seed)
    width = len(str(len(dealt)))
    return {f"silo-{number:0{width}}": each for number, each in enumerate(dealt, 1)}


def _site_called(groups: Silos, wanted: str) -> str:
    if wanted in groups:
        return wanted
    # A name that is not in Latin letters leaves no stem of its own.
    alike = [site for site in groups if _stem(site) == _stem(wanted) != _NO_STEM]
    if len(alike) == 1:
        return alike[0]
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
    return re.sub("[^a-z0-9]+", "-", plain)[:56].strip("-") or _NO_STEM


def _share_out_test_set(silos: Silos, test: Sequence[Sample]) -> None:
    """Scores come from summed counts, so it does not matter which silo holds a test patient."""
    names = list(silos)
    holders: dict[str, str] = {}
    for sample in test:
        holder = holders.setdefault(sample.patient, names[len(holders) % len(names)])
        silos[holder].append(replace(sample, split=Split.TEST))


def _require_apart(training: Sequence[Sample], test: Sequence[Sample]) -> None:
    if test and (overlap := find_overlap(training, test)):
        cases = "; ".join(f"{problem.kind}, such as {problem.cases[0]}" for problem in overlap)
        raise DataError(f"The test set overlaps the training data: {cases}.")
