import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score

from data.pictures import check, picture
from fedsilo.data.errors import DataError
from fedsilo.data.synthetic import generate_images, is_synthetic


def test_the_classes_can_be_learnt_but_not_perfectly(tmp_path):
    found = check(generate_images(tmp_path, size=64))
    assert found.problems == []
    assert found.summary()["classes"] == {"benign": 192, "malignant": 192}
    pixels = np.stack([np.asarray(Image.open(sample.path)) for sample in found.samples])
    shades = np.hstack(np.quantile(pixels, [0.02, 0.1, 0.25, 0.5, 0.75, 0.98], axis=(1, 2)))
    scores = cross_val_score(
        LogisticRegression(max_iter=1000),
        (shades - shades.mean(axis=0)) / shades.std(axis=0),
        [sample.label for sample in found.samples],
        groups=[sample.patient for sample in found.samples],
        cv=GroupKFold(4),
    )
    assert 0.8 < scores.mean() < 0.99


def test_the_seed_fixes_the_pictures_and_the_folder_can_move(tmp_path):
    def digests(name, seed):
        generate_images(tmp_path / "new", patients=2, images_per_patient=2, seed=seed)
        return [s.digest for s in check((tmp_path / "new").rename(tmp_path / name)).samples]

    first = digests("a", 1)
    assert len(first) == 4
    assert first == digests("b", 1) != digests("c", 2)
    assert is_synthetic(tmp_path / "a") and is_synthetic(tmp_path / "a/manifest.csv")


def test_a_folder_of_real_data_is_left_alone(tmp_path):
    picture(tmp_path / "benign/1.png")
    with pytest.raises(DataError, match="holds other files"):
        generate_images(tmp_path)
    assert not is_synthetic(tmp_path)
