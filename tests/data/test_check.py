import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from data.pictures import CLASSES, cases, check, labels, manifest, picture, pictures
from fedsilo.data import check as checking
from fedsilo.data.check import check_data
from fedsilo.data.errors import DataError, UnusableData
from fedsilo.data.exclusion import read_exclusion
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource


@pytest.fixture
def hundred(tmp_path):
    pictures(tmp_path, *(f"smith{n}.png" for n in range(100)))
    rows = "".join(f"smith{n}.png,{CLASSES[n % 2]},jones{n // 4}\n" for n in range(100))
    return manifest(tmp_path, "path,label,patient\n" + rows)


def test_a_few_bad_files_are_skipped_and_more_are_refused(hundred):
    folder = hundred.parent
    (folder / "smith0.png").write_bytes(b"")
    (folder / "smith1.png").write_bytes((folder / "smith1.png").read_bytes()[:45])
    for n in (2, 3, 4):
        (folder / f"smith{n}.png").unlink()
    found = check(hundred, CLASSES)
    found.require_usable()
    assert len(found.samples) == 95
    assert cases(found)["broken-image"][0] == f"row 2: {folder}/smith0.png: the file is empty"
    assert len(cases(found)["missing-file"]) == 3

    hundred.write_text(hundred.read_text().replace("smith6.png,benign", "smith6.png,sarcoma"))
    with pytest.raises(UnusableData, match="6 of 100 images") as refusal:
        check(hundred, CLASSES).require_usable()
    assert "missing-file: 3, broken-image: 2, unknown-label: 1" in str(refusal.value)
    assert not any(word in str(refusal.value) for word in ("smith", "jones", "sarcoma", "/"))


def test_row_order_does_not_matter_and_progress_reaches_the_end(hundred):
    before = check(hundred).samples
    header, *rows = hundred.read_text().splitlines()
    hundred.write_text("\n".join([header, *reversed(rows)]))
    steps = []
    after = check_data(DataSource(path=hundred), on_progress=lambda *step: steps.append(step))
    assert after.samples == before
    assert steps == [(done, 100) for done in range(1, 101)]
    content = (hundred.parent / "smith0.png").read_bytes()
    assert before[0].digest == hashlib.sha256(content).hexdigest()


def test_files_that_are_not_plain_images_get_advice(tmp_path):
    (tmp_path / "slide.svs").write_bytes(b"II*\0")
    (tmp_path / "scan.DCM").write_bytes(b"")
    (tmp_path / "link.png").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe.png")
    found = check(tmp_path)
    link, pipe, scan, slide = cases(found)["broken-image"]
    assert "broken link" in link and "not a plain file" in pipe
    assert "export it as PNG" in scan and "cut it into tiles" in slide
    with pytest.raises(UnusableData, match="no usable image"):
        found.require_usable()


def test_copies_are_dropped_and_join_their_patients(tmp_path):
    for name, look in zip("abcdefgh", "11223344", strict=True):
        picture(tmp_path / f"{name}.png", look)
    pictures(tmp_path, "i.png", "j.png")
    rows = "a,x,P1\nb,x,P2\nc,x,P2\nd,x,P3\ne,x,P4\nf,y,P4\ng,,P5\nh,y,\ni,x,P3\nj,y,p5\n"
    found = check(manifest(tmp_path, "path,label,patient\n" + rows))
    assert labels(found) == {"a.png": "x", "c.png": "x", "h.png": "y", "i.png": "x", "j.png": "y"}
    assert [sample.patient for sample in found.samples] == ["P1", "P1", "P5", "P1", "P5"]
    assert len(cases(found)["two-labels"]) == 2
    assert len(cases(found)["duplicate"]) == 3


@pytest.mark.parametrize("rows", ["a,x,P1,train\nc,x,P1,test", "a,x,P1,train\nb,x,P2,test"])
def test_a_patient_on_two_sides_is_refused(tmp_path, rows):
    picture(tmp_path / "a.png", "same")
    picture(tmp_path / "b.png", "same")
    pictures(tmp_path, "c.png", "d.png")
    found = check(manifest(tmp_path, f"path,label,patient,split\n{rows}\nd,x,P1,train\n"))
    assert cases(found)["patient-on-two-sides"] == ("P1: train and test",)
    with pytest.raises(UnusableData, match="patient-on-two-sides: 1") as refusal:
        found.require_usable()
    assert "P1" not in str(refusal.value)


def test_a_held_out_image_copied_into_training_stays_held_out(tmp_path):
    picture(tmp_path / "train/x/1.png", "same")
    picture(tmp_path / "val/x/1.png", "same")
    (sample,) = check(tmp_path).samples
    assert sample.split is Split.VALIDATION


def test_without_classes_the_usual_spelling_names_the_class(tmp_path):
    pictures(tmp_path, "a.png", "b.png", "c.png")
    found = check(manifest(tmp_path, "path,label\na,BENIGN\nb,Benign\nc,Benign\n"))
    assert found.summary()["classes"] == {"Benign": 3}


def test_ambiguous_settings_are_refused(tmp_path):
    with pytest.raises(DataError, match="differ by more than case"):
        check(tmp_path, ["benign", "Benign"])
    with pytest.raises(DataError, match="mapped to two classes"):
        check(tmp_path, labels={"ca": "benign", "CA": "malignant"})
    with pytest.raises(ValidationError, match="'MRN' is not one of path, label"):
        DataSource(path=tmp_path, columns={"MRN": "patient"})


def test_imports_stay_light():
    script = (
        "import sys, fedsilo.data.source, fedsilo_cli.data\n"
        "assert not {'numpy', 'PIL'} & set(sys.modules)\n"
        "import fedsilo.data.check, fedsilo.data.split, fedsilo.data.synthetic\n"
        "import fedsilo_cli.consent, fedsilo_cli.ledger, fedsilo_cli.evaluation\n"
        "assert not {'torch', 'timm', 'grpc'} & set(sys.modules)\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_one_patient_however_the_id_was_saved(tmp_path):
    ids = ["Zo\u00eb-1", "Zoe\u0308-1", "ZO\u00cb-1\0", "Zo\u00eb-\uff11"]
    pictures(tmp_path, *(f"{n}.png" for n in range(len(ids))))
    rows = "".join(f"{n}.png,benign,{patient}\n" for n, patient in enumerate(ids))
    found = check(manifest(tmp_path, "path,label,patient\n" + rows))
    assert (len(found.samples), found.summary()["patients"]) == (4, 1)


def test_with_a_cache_only_new_and_broken_files_are_decoded_again(hundred, monkeypatch):
    folder, cache, decoded = hundred.parent, hundred.parent / ".cache", []
    (folder / "smith0.png").write_bytes(b"broken")
    check_data(DataSource(path=hundred), cache=cache)
    (kept,) = cache.iterdir()
    kept.write_bytes(b"\xff\0 half a dig" + kept.read_bytes())
    picture(folder / "smith1.png", "another look")
    (folder / "smith2.png").write_bytes(b"spoilt since")
    expected, verify = check(hundred), checking.verify_image
    monkeypatch.setattr(checking, "verify_image", lambda c: (decoded.append(c), verify(c)))
    assert check_data(DataSource(path=hundred), cache=cache) == expected
    assert sorted(decoded) == sorted((folder / f"smith{n}.png").read_bytes() for n in range(3))


def test_an_excluded_patient_is_not_kept_through_a_copy_under_another_id(tmp_path):
    pictures(tmp_path, "a2.png", "c.png")
    for name in ("a1.png", "b1.png"):
        picture(tmp_path / name, "same")
    path = manifest(tmp_path, "path,label,patient\na1.png,x,A\na2.png,x,A\nb1.png,x,B\nc.png,x,C\n")
    exclusion = read_exclusion(manifest(tmp_path, "B", "list"), DataSource(path=path), None)
    assert [sample.patient for sample in exclusion.apply(check(path).samples)] == ["C"]


def excluded_by(folder, typed):
    ids = ["Doe, Jane", "1234067", "7000", "B", ""]
    for number in range(len(ids)):
        picture(folder / f"{number}.png", str(number))
    rows = "".join(f'{number}.png,x,"{patient}"\n' for number, patient in enumerate(ids))
    source = DataSource(path=manifest(folder, f"path,label,patient\n{rows}"))
    exclusion = read_exclusion(manifest(folder, typed, "list"), source, None)
    return [ids[int(Path(path).stem)] for path in sorted(exclusion.paths)], exclusion.unmatched


@pytest.mark.parametrize(
    "typed",
    [
        "Doe, Jane\n1,234,067\n7,000\n",
        '"Doe, Jane", "1,234,067","7,000",,\n',
        '"doe, jane";1.234.067;7.000\n',
        '"Doe, Jane"\t1\N{NARROW NO-BREAK SPACE}234 067\t7\'000\n',
        'Doe, Jane\n"1234067,,7000"\n',
    ],
)
def test_an_excluded_id_may_hold_a_comma_or_thousands_separators(tmp_path, typed):
    assert excluded_by(tmp_path, typed) == (["Doe, Jane", "1234067", "7000"], ())


@pytest.mark.parametrize("typed", ["B\n1.23E+06\n", "B;\n1,23e+06;\n"])
def test_a_list_with_a_shortened_number_is_refused(tmp_path, typed):
    with pytest.raises(DataError, match="line 2: a spreadsheet has shortened"):
        excluded_by(tmp_path, typed)
