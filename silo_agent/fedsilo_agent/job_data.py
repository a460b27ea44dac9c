"""Choosing the images that a job uses at this silo."""

import json
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path

from fedsilo.data.check import check_data
from fedsilo.data.exclusion import read_exclusion
from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Sample, Split
from fedsilo.data.source import DataSource
from fedsilo.data.split import split_patients
from fedsilo.digests import digest
from fedsilo.errors import ReportableError
from fedsilo.files import is_present, write_file
from fedsilo.learning.share import counted_images, counted_kind
from fedsilo.privacy.units import require_ids, split_independently
from fedsilo.spec.settings import AgentSettings, Dataset
from fedsilo.spec.terms import Terms
from fedsilo_agent.earlier_sides import with_earlier_sides
from fedsilo_agent.folder import DataFacts, JobFolder


def offered_dataset(settings: AgentSettings, terms: Terms) -> Dataset:
    if terms.dataset not in settings.datasets:
        raise ReportableError(f"This silo offers no data set named {terms.dataset}.")
    return settings.datasets[terms.dataset]


def read_samples(
    dataset: Dataset, terms: Terms, folder: JobFolder, cache: Path, stop: threading.Event
) -> list[Sample]:
    """The job's images, each on its side of the split.

    The first reading is written down and used from then on, so that images added in mid-job
    cannot move a patient from the test side to training. The exclusion list is read every time.
    """

    def check_stop(_done: int, _total: int) -> None:
        if stop.is_set():
            raise CancelledError

    is_first = not is_present(folder.manifest)
    source = dataset if is_first else DataSource(path=folder.manifest)
    check = check_data(source, terms.classes, cache=cache, on_progress=check_stop)
    write_file(folder.problems, json.dumps(check.summary(), indent=1).encode(), durable=False)
    check.require_usable()
    samples = check.samples
    if dataset.exclude:
        samples = read_exclusion(dataset.exclude, dataset, terms.classes).apply(samples)
    if is_first:
        known: list[Sample] = []
        if earlier := terms.model.start_from:
            known, samples = with_earlier_sides(samples, folder.state, earlier, terms.dataset)
        samples = sorted([*known, *_split(samples, terms)], key=lambda s: (s.path, s.patient))
    if not counted_images(samples, terms):
        raise ReportableError(f"This silo has no {counted_kind(terms)} image.")
    if terms.privacy:
        require_ids(samples, terms.privacy.unit)
    if is_first:
        write_manifest(folder.manifest, samples)
    return samples


def _split(samples: Sequence[Sample], terms: Terms) -> list[Sample]:
    shares = terms.evaluation
    if shares.test_on_all:
        return [replace(sample, split=Split.TEST) for sample in samples]
    if terms.privacy:
        return split_independently(samples, shares)
    return split_patients(
        samples,
        validation_share=shares.validation_share,
        test_share=shares.test_share,
        seed=terms.training.seed,
    )


def facts_of(silo: str, samples: Sequence[Sample], terms: Terms) -> DataFacts:
    training = counted_images(samples, terms)
    version = digest(*sorted(digest(s.digest, str(s.label), str(s.split)) for s in samples))
    return DataFacts(
        silo=silo,
        images=len(training),
        patients=len({sample.patient for sample in training}),
        version=version.hex(),
    )
