import pytest

from serving.stack import Stack, make_model

# They need Java and a second venv, and run when their files are named.
collect_ignore = ["peers"]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Three versions of one small model, each with its ONNX file."""
    folder = tmp_path_factory.mktemp("models")
    return [make_model(folder / f"v{seed}", seed=seed) for seed in range(3)]


@pytest.fixture
async def stack(tmp_path):
    async with Stack(tmp_path) as started:
        yield started
