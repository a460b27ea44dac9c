from contextlib import ExitStack

import pytest

from jobs import make_terms
from live.harness import Live

NO_VALIDATION = {"validationShare": 0}


@pytest.fixture
def federation(tmp_path, slides):
    """Makes a Live, whose job has the fields in `job`."""
    with ExitStack() as stack:

        def make(silos=4, data=slides, job=None, **options):
            terms = make_terms(**{"evaluation": NO_VALIDATION, **(job or {})})
            return stack.enter_context(Live(tmp_path, data, terms, silos, **options))

        yield make
