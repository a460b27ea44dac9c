import pytest

from fedsilo.data.synthetic import generate_images


@pytest.fixture(scope="session")
def slides(tmp_path_factory):
    """The manifest of a small synthetic data set."""
    folder = tmp_path_factory.mktemp("slides")
    return generate_images(folder, patients=48, images_per_patient=3, size=40)


@pytest.fixture
def without_tf32(monkeypatch):
    """For close comparisons of training, which a GPU would do with 10 bits."""
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)
