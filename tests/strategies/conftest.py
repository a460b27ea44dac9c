from dataclasses import replace

import pytest

from fedsilo.data.check import check_data
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from jobs import make_terms
from plaintext import Table


@pytest.fixture(scope="session")
def samples(slides):
    found = sorted(check_data(DataSource(path=slides)).samples, key=lambda sample: sample.digest)
    return [replace(sample, split=Split.TRAIN) for sample in found]


@pytest.fixture
def table(tmp_path):
    """Seats one silo for each list of samples, in a job with these fields."""

    def seat(*silos, **job):
        network = Network(terms := make_terms(**job))
        return Table([Learner(f"s{n}", network, terms, s, tmp_path) for n, s in enumerate(silos)])

    return seat
