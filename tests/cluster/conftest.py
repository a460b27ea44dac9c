import pytest

from cluster.installation import Installation, definitions


@pytest.fixture(scope="session", autouse=True)
def crds():
    with definitions():
        yield


@pytest.fixture(scope="session")
def site(crds, tmp_path_factory):
    """An operator and a hub, and nothing that runs their pods."""
    with Installation(tmp_path_factory.mktemp("site")) as site:
        site.start_operator()
        site.start_hub()
        yield site
