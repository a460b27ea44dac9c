from dataclasses import replace

import pytest

from fedsilo.data.check import check_data
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource


@pytest.fixture(scope="session")
def samples(slides):
    return [replace(s, split=Split.TRAIN) for s in check_data(DataSource(path=slides)).samples[::4]]
