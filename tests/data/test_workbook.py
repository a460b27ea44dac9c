import openpyxl
import pytest

from data.pictures import check, labels, pictures
from fedsilo.data import workbook
from fedsilo.data.errors import DataError


@pytest.fixture
def book(tmp_path):
    pictures(tmp_path, "a.png", "b.png", "c.png")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Biopsies")
    for row in (["Biopsies of 2024"], [], ["Path", "Label", "Patient"]):
        sheet.append(row)
    for row in (["a.png", 0, 7], ["b.png", 1.0, None], ["c.png", 1, "012"]):
        sheet.append(row)
    return book


def check_book(book, folder):
    book.save(folder / "manifest.xlsx")
    return check(folder)


def test_cells_are_read_as_they_are_shown(book, tmp_path):
    book["Biopsies"]["C4"].number_format = "000"
    book["Biopsies"].merge_cells("C4:C5")
    found = check_book(book, tmp_path)
    assert labels(found) == {"a.png": "0", "b.png": "1", "c.png": "1"}
    assert [sample.patient for sample in found.samples] == ["007", "007", "012"]


def test_a_formula_without_a_result_is_not_an_empty_label(book, tmp_path):
    book["Biopsies"]["B5"] = "=B4"
    with pytest.raises(DataError, match="row 5: the formula in B5 has no saved result"):
        check_book(book, tmp_path)


def test_two_sheets_with_a_manifest_are_ambiguous(book, tmp_path):
    book.copy_worksheet(book["Biopsies"])
    with pytest.raises(DataError, match="'Biopsies', 'Biopsies Copy'"):
        check_book(book, tmp_path)


def test_a_workbook_past_the_limits_is_refused(book, tmp_path, monkeypatch):
    book["Biopsies"]["ZZ900000"] = "stray"
    with pytest.raises(DataError, match="cells"):
        check_book(book, tmp_path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(DataError, match="unpacks to over"):
        check(tmp_path)


@pytest.mark.parametrize(("name", "advice"), [("m.xlsx", "Save it again"), ("m.xls", "as xlsx")])
def test_other_files_get_advice(tmp_path, name, advice):
    (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.raises(DataError, match=advice):
        check(tmp_path / name)


def test_a_whole_sheet_merged_into_one_cell_is_refused_before_it_is_loaded(book, tmp_path):
    book.active.merged_cells.add("A1:XFD1048576")
    with pytest.raises(DataError, match="merged cells"):
        check_book(book, tmp_path)
