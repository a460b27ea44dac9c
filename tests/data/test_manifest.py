import csv
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.pictures import CLASSES, cases, check, labels, manifest, picture, pictures, quick
from fedsilo.data.errors import DataError
from fedsilo.data.manifest import read_manifest, write_manifest
from fedsilo.data.sample import Split

CLEAN = """path,label,patient,magnification,split
scans/a.png,benign,007,40,train
scans/b.png,malignant,NA,400,test
scans/c.png,,7,100,train
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    pictures(folder, "scans/a.png", "scans/b.png", "scans/c.png")
    return folder


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": '"Biopsies, 2024",,,,\nFile,export.csv\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "padding": CLEAN.replace(",", "\u00a0 , "),
    "upper case": CLEAN.upper(),
    "usual headers": CLEAN.replace("path,label,patient", "File Name,Diagnosis,Patient_ID"),
    "backslashes": CLEAN.replace("scans/", ".\\scans\\"),
    "names only": CLEAN.replace("scans/", ""),
    "ids only": CLEAN.replace("scans/", "").replace(".png", ""),
    "forced text": CLEAN.replace("007", '="007"'),
    "magnifications": CLEAN.replace("400", "4.0E+02").replace("40", "40X").replace("100", "100.0"),
    "two exports joined": CLEAN.replace("scans/b", CLEAN.splitlines()[0] + "\nscans/b"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_reads_alike(folder, way):
    found = check(manifest(folder, SAVED_AS[way]), CLASSES)
    assert [(s.path, s.label, s.patient, s.magnification, s.split) for s in found.samples] == [
        (str(folder / "scans/a.png"), "benign", "007", 40, Split.TRAIN),
        (str(folder / "scans/b.png"), "malignant", "NA", 400, Split.TEST),
        (str(folder / "scans/c.png"), None, "7", 100, Split.TRAIN),
    ]
    assert len(cases(found)["doubtful-patient-id"]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("scans/a.png,benign\n", "no header row"),
        ("Bild,Befund\nscans/a.png,benign\n", "The file has: Bild, Befund"),
        ("path,finding,patient\nscans/a.png,benign,1\n", "one of: path, finding, patient"),
        ("path,label,Label\n", "'label' and 'Label' could each be the label"),
        ("path,class,diagnosis\n", "could each be the label"),
        ("path,label\nscans/a.png,benign, mostly\n", "row 2: it has 3 cells"),
        ('path,label\nscans/a.png,"benign\nscans/b.png,benign\n', "row 2: a quotation mark"),
        ('path,label\nscans/a.png,"x\nscans/b.png,y"\n', "row 2: the label runs over"),
        ("path,label,patient\npath,patient,label\n", "row 2: a second header"),
        (CLEAN.replace("test", "fold 2"), "row 3: the split 'fold 2'"),
        (CLEAN.replace("400", "high"), "row 3: the magnification 'high'"),
        (CLEAN.replace("400", "1.000"), "row 3: the magnification '1.000'"),
        ("image,MEL,NV\na,1,1\n", "row 2: one-hot labels need one 1 in each row, this has 2"),
        ("image,MEL,NV\na,1,0\nb,0,0\n", "row 3: .* this has 0"),
        ("image,MEL,NV\na,1,0\nb,0.3,0.7\n", "row 3: 'MEL' mixes"),
        ("image,finding,included\na,benign,1\n", "no column is named 'label'"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(folder, text, message):
    with pytest.raises(DataError, match=message):
        check(manifest(folder, text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_told_how_to_save(tmp_path, encoding):
    (tmp_path / "manifest.csv").write_text("path,label\na.png,bösartig\n", encoding=encoding)
    with pytest.raises(DataError, match="save it as 'CSV UTF-8'"):
        check(tmp_path)


def test_a_hospital_maps_its_own_columns_and_words(folder):
    text = "Bild;label;Befund;Fall\na;x;Gutartig;1\nb;x;1,0;2\nc;x;unklar;3\n"
    found = check(
        manifest(folder, text),
        CLASSES,
        columns={"path": "bild", "label": "Befund", "patient": "Fall"},
        labels={"gutartig": "Benign", "1": "malignant", "unklar": ""},
    )
    assert labels(found) == {"a.png": "benign", "b.png": "malignant", "c.png": None}
    assert [sample.patient for sample in found.samples] == ["1", "2", "3"]


@pytest.mark.parametrize("asked", [{"site_column": "ward"}, {"columns": {"patient": "ward"}}])
def test_an_absent_column_lists_the_others(folder, asked):
    with pytest.raises(DataError, match=r"no column 'ward'\. Its columns are: path, label"):
        check(manifest(folder, CLEAN), **asked)


def test_labels_that_differ_in_a_sign_stay_apart(folder):
    text = "path,label\na,HER2+\nb,her2\u2013\nc,HER2\n"
    found = check(manifest(folder, text), ["HER2+", "HER2-"])
    assert labels(found) == {"a.png": "HER2+", "b.png": "HER2-"}


def test_one_hot_ground_truth_in_isics_folders(tmp_path):
    pictures(tmp_path, "Input/ISIC_1.jpg", "Input/ISIC_2.jpg", "Input/ISIC_3.jpg")
    (tmp_path / "Truth").mkdir()
    text = "image,MEL,NV,Remarks\nISIC_1,1.0,0.0,\nISIC_2,0E-01,1.0E+00,hair\nISIC_3,,,\n"
    manifest(tmp_path / "Truth", text, "ISIC2018_Task3_Training_GroundTruth.csv")
    found = check(tmp_path, ["mel", "nv"])
    assert labels(found) == {"ISIC_1.jpg": "mel", "ISIC_2.jpg": "nv", "ISIC_3.jpg": None}


def test_an_id_that_fits_two_different_files_is_not_guessed(tmp_path):
    pictures(tmp_path, "images/1.jpg", "masks/1.png")
    picture(tmp_path / "part1/2.jpg", "same")
    picture(tmp_path / "part2/2.jpg", "same")
    found = check(manifest(tmp_path, "image,label\n1,a\n2,b\nC:\\scans\\3.jpg,a\n"))
    assert labels(found) == {"2.jpg": "b"}
    ambiguous, on_windows = cases(found)["missing-file"]
    assert "row 2: 1: could be" in ambiguous
    assert "relative to the manifest" in on_windows


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    pictures(tmp_path, "1.png", "masks/2.png")
    assert labels(check(manifest(tmp_path, "path,label\n1.png,a\n2.png,b\n"))) == {"1.png": "a"}


def test_parent_paths_follow_a_linked_folder(tmp_path):
    pictures(tmp_path, "real/a.png", "a.png")
    (tmp_path / "real/lists").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real/lists")
    (sample,) = check(manifest(tmp_path / "link", "path,label\n../a.png,x\n")).samples
    assert sample.path == str(tmp_path / "real/a.png")


def test_lesion_ids_stand_in_where_patient_ids_are_empty(folder):
    text = "isic_id,diagnosis,patient_id,lesion_id\na,x,P1,L1\nb,x,,L2\nc,x,,L2\n"
    assert [s.patient for s in check(manifest(folder, text)).samples] == ["P1", "L2", "L2"]


words = st.text(st.sampled_from("ab0=+-@'\",;\t| é"), min_size=1, max_size=6).filter(
    lambda word: word == word.strip()
)


@quick
@given(label=words, patient=words, site=words, split=st.sampled_from([None, *Split]))
def test_written_manifests_read_back_and_hold_no_formula(folder, label, patient, site, split):
    first, second, _ = check(manifest(folder, CLEAN)).samples
    samples = [
        replace(first, label=label, patient=patient, site=site, split=split),
        replace(second, label=None, patient=f"image:{second.digest}", magnification=None),
    ]
    path = folder / "silo" / "manifest.csv"
    write_manifest(path, samples)
    assert check(path, site_column="site").samples == samples
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)


@quick
@given(st.text(st.sampled_from("ab/.\\\"',;\t\r\n\0 01"), max_size=40))
def test_any_text_is_read_or_refused(folder, text):
    try:
        listing = read_manifest(manifest(folder, "path,label,patient\n" + text))
    except DataError as error:
        assert "row" in str(error)
    else:
        assert all(Path(entry.path).is_file() for entry in listing.entries)
