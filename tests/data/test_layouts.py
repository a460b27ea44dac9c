from collections import Counter

import pytest

from data.pictures import CLASSES, cases, check, labels, manifest, picture, pictures, real_data
from fedsilo.data.errors import DataError
from fedsilo.data.sample import Split
from fedsilo.data.split import deal_patients, group_by_site, split_patients


def test_classes_map_by_name_and_clutter_does_no_harm(tmp_path):
    root = tmp_path / "data"
    pictures(root, "B/1.PNG", "c/deep/2.jpeg", "d/3.png", "unlabelled/4.png")
    pictures(root, ".trash/5.png", "B/._1.PNG", "__MACOSX/B/1.PNG", "../beside/6.png")
    (root / "B/Thumbs.db").write_bytes(b"x")
    (root / "B/loop").symlink_to(root)
    (root / "B/up").symlink_to(tmp_path)
    (root / "B/self").symlink_to("self")
    (root / "alias").symlink_to(root / "c/deep")
    found = check(root, ["a", "b", "c"])
    assert labels(found) == {"1.PNG": "b", "2.jpeg": "c", "4.png": None}
    assert cases(found)["unknown-label"] == (f"{root}/d/3.png: 'd'",)
    assert cases(found)["absent-class"] == ("a",)
    assert len(cases(found)["no-patient-id"]) == 3


@pytest.mark.parametrize("pattern", ["{side}/{label}", "{label}/{side}", "unzipped/{side}/{label}"])
def test_folders_name_the_side(tmp_path, pattern):
    for side in ("Training", "val", "test_set"):
        for label in CLASSES:
            picture(tmp_path / pattern.format(side=side, label=label) / "1.png")
    found = {(sample.split, sample.label) for sample in check(tmp_path).samples}
    assert found == {(side, label) for side in Split for label in CLASSES}


def test_a_silo_may_hold_one_class_in_sub_folders(tmp_path):
    pictures(tmp_path, "benign/2023/1.png", "benign/2024/2.png")
    assert set(labels(check(tmp_path, CLASSES)).values()) == {"benign"}


def test_a_folder_beside_a_table_is_not_taken_for_a_class(tmp_path):
    pictures(tmp_path, "images/1.png")
    manifest(tmp_path, "path,label\nimages/1.png,benign\n", "labels.csv")
    with pytest.raises(DataError, match=r"labels\.csv is the manifest"):
        check(tmp_path)


def test_a_table_beside_class_folders_is_mentioned(tmp_path):
    pictures(tmp_path, "a/1.png", "b/2.png")
    table = manifest(tmp_path, "", "patients.csv")
    assert cases(check(tmp_path))["unread-table"] == (str(table),)


def test_paths_that_are_not_data_sets(tmp_path):
    with pytest.raises(DataError, match="no folder or manifest"):
        check(tmp_path / "absent")
    with pytest.raises(DataError, match="is one image"):
        check(picture(tmp_path / "a/1.png"))
    with pytest.raises(DataError, match="no manifest, so it has no column 'ward'"):
        check(tmp_path, site_column="ward")


def test_breakhis_names_give_label_patient_and_magnification(tmp_path):
    pictures(tmp_path, "SOB_B_A-14-22549AB-40-001.png", "SOB_B_A-14-22549G-400-001.png")
    pictures(tmp_path, "SOB_M_DC-14-13412-100-001.png", "SOB_M_LC-14-13412-200-001.png")
    assert [(s.label, s.patient, s.magnification) for s in check(tmp_path).samples] == [
        ("benign", "14-22549", 40),
        ("benign", "14-22549", 400),
        ("malignant", "14-13412", 100),
        ("malignant", "14-13412", 200),
    ]
    subtypes = check(tmp_path, ["Adenosis", "ductal carcinoma", "lobular-carcinoma"])
    assert subtypes.summary()["classes"] == {
        "Adenosis": 2,
        "ductal carcinoma": 1,
        "lobular-carcinoma": 1,
    }


def test_breakhis_strays_are_reported(tmp_path):
    pictures(tmp_path, "benign/SOB_M_DC-14-1-40-001.png", "benign/SOB_B_A-14-2-40-001.png", "x.png")
    found = check(tmp_path)
    assert len(found.samples) == 1
    assert cases(found).keys() == {"unknown-label", "two-labels"}


def test_ham10000_keeps_a_lesion_of_two_sources_at_one(tmp_path):
    pictures(tmp_path, "part_1/I_1.jpg", "part_2/I_2.jpg", "part_2/I_3.jpg", "part_2/I_4.jpg")
    text = "lesion_id,image_id,dx,dataset\nL1,I_1,nv,a\nL1,I_2,nv,b\nL1,I_3,nv,b\nL2,I_4,mel,a\n"
    manifest(tmp_path, text, "HAM10000_metadata")
    found = check(tmp_path, site_column="dataset")
    sites = group_by_site(found.samples)
    assert {site: [s.patient for s in sites[site]] for site in sites} == {
        "a": ["L2"],
        "b": ["L1"] * 3,
    }
    assert cases(found) == {"lesion-at-two-sites": ("L1: b",)}


def test_all_of_breakhis_by_name(tmp_path):
    pictures(tmp_path, *real_data("breakhis-all-names.txt").read_text().split())
    found = check(tmp_path, CLASSES)
    assert found.problems == []
    assert found.summary()["classes"] == {"benign": 2480, "malignant": 5429}
    assert found.summary()["magnifications"] == {"40": 1995, "100": 2081, "200": 2013, "400": 1820}
    for seed in range(5):
        samples = split_patients(found.samples, validation_share=0, test_share=0.3, seed=seed)
        homes = {
            (sample.path.rsplit("-", 3)[1].rstrip("ABCDEFG"), sample.split, silo)
            for silo, dealt in enumerate(deal_patients(samples, 11, seed=seed))
            for sample in dealt
        }
        assert len(homes) == len({case for case, _, _ in homes}) == found.summary()["patients"]
        for label in CLASSES:
            sides = Counter({s.patient: s.split for s in samples if s.label == label}.values())
            assert sides[Split.TEST] == pytest.approx(0.3 * sides.total(), abs=1)


def test_real_ham10000_makes_four_silos():
    found = check(real_data("ham10000"), site_column="dataset")
    assert len(found.samples) + len(cases(found)["duplicate"]) == 10_015
    assert found.summary()["patients"] == 7_470
    assert len(group_by_site(found.samples)) == 4
