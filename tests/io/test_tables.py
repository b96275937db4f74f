import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dosevox as dv
from dosevox.io.tables.files import (
    find_column,
    find_columns,
    guess_id_column,
    match_ids,
    patient_ids,
    read_written_table,
)

CLEAN = "patient_id,dose,centre,grade\n007,12.5,Zürich,1\n012,8.25,Malmö,0\n120,,Zürich,2\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "patient_id": ["007", "012", "120"],
        "dose": [12.5, 8.25, np.nan],
        "centre": ["Zürich", "Malmö", "Zürich"],
        "grade": [1, 0, 2],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return dv.read_table(path, **options)

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("12.5", '"12,5"').replace("8.25", '"8,25"'),
    "both marks": SEMICOLONS.replace("8,25", "8.25"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without its mark": CLEAN.encode("utf-16-le"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Lung study, export of 4 May\n\n" + CLEAN,
    "padded title": "Lung study;;;\nExported;2024;;\n;;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "group labels": ",Treatment,,Toxicity\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "units": CLEAN.replace("grade\n", "grade\n,Gy,,CTCAE\n"),
    "total and note": CLEAN + "Total,20.75,,3\n\n* graded at twelve months\n",
    "repeated header": CLEAN.replace("120", "patient_id,dose,centre,grade\n120"),
    "na": CLEAN.replace(",,", ",NA,"),
    "dash": CLEAN.replace(",,", ",-,"),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "id with a decimal": CLEAN.replace("120", "120.0"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), EXPECTED)


def test_a_workbook_gives_the_same_table(tmp_path):
    rows = [["Lung study"], [], [None, *EXPECTED], [None, 7, 12.5, "Zürich", 1]]
    rows += [[None, "012", "8,25", "Malmö ", 0], [], [None, 120.0, None, "Zürich", 2]]
    book = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=rows)
    book["data"]["B4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(dv.read_table(tmp_path / "t.xlsx"), EXPECTED)


def test_sheets_that_look_alike_need_a_choice(tmp_path):
    path = tmp_path / "t.xlsx"
    workbook(path, first=[["id", "x"], ["a", 1]], second=[["id", "x"], ["b", 2]])
    with pytest.raises(dv.DosevoxError, match="'first', 'second'"):
        dv.read_table(path)
    assert dv.read_table(path, sheet="Second").x.tolist() == [2]


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("name,event\na,yes\nb,no\n", ["name", "event"], 2),
        (",event\n0,1\n1,0\n", ["column 1", "event"], 2),
        ("Study,2024\nid,event\na,1\nb,0\n", ["id", "event"], 2),
        ("Lung, 2024, final\nkey,event,age\na,1,50\nb,0,60\n", ["key", "event", "age"], 2),
        ("key,event,age\na,NA,unknown\nb,0,60\nc,1,50\n", ["key", "event", "age"], 3),
        ("id,event,age\na,lost,old\nb,0,60\nc,1,50\n", ["id", "event", "age"], 3),
        ("id,5,10\na,1,2\nb,3,4\n", ["id", "5", "10"], 2),
        ("name,,event\na,3,1\nb,4,0\n", ["name", "column 2", "event"], 2),
        ("name,event,\na,yes,\nb,no,moved\nc,no,\n", ["name", "event", "column 3"], 3),
        ("name,role\na,patient\nb,control\n", ["name", "role"], 2),
        ("dose\n1.5\n2.5\n", ["dose"], 2),
        ("id,event\n", ["id", "event"], 0),
    ],
)
def test_the_header_is_found(read, text, columns, rows):
    table = read(text)
    assert (list(table), len(table)) == (columns, rows)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('id,x\na,"1,234.5"\nb,2\n', [1234.5, 2]),
        ("id;x\na;1.234,5\nb;2\n", [1234.5, 2]),
        ("id;x\na;1 234,5\nb;−2\n", [1234.5, -2]),
        ("id;x;y\na;1.234;0,5\nb;987;1\n", [1234, 987]),
        ("id;x\na;1,234\nb;2,5\n", [1.234, 2.5]),
        ("id;x\na;1,234\nb;2,345\n", [1.234, 2.345]),
        ("id,x\na,1.234\nb,987\n", [1.234, 987]),
        ("id,x\na,1e-3\nb,.5\n", [0.001, 0.5]),
    ],
)
def test_marks_are_told_apart(read, text, values):
    assert read(text).x.tolist() == values


def test_an_ambiguous_mark_is_refused_until_stated(read):
    text = "id\tx\na\t1,234\nb\t987\n"
    with pytest.raises(dv.DosevoxError, match="1,234"):
        read(text)
    assert read(text, decimal=".").x.tolist() == [1234, 987]
    assert read(text, decimal=",").x.tolist() == [1.234, 987]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("1,2\n3,4\n", "no header"),
        ("id,x,x\na,1,2\n", "More than one column"),
        ("id,x,y\na,1,2\nb,1,5,2\nc,1,2\n", "Row 3 has 4 cells"),
        ('id,x,y\na,"1,2\nb,1,2\nc,1,2\n', "quotation mark"),
        ('id,x\na,"1\nb,1\nc,1\n', "quotation mark"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"\xd0\xcf\x11\xe0", "old or password"),
        (bytes(range(256)), "text"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(read, content, cause):
    with pytest.raises(dv.DosevoxError, match=rf"table\.csv.*{cause}"):
        read(content)


def test_ids_stay_text_and_none_is_a_grade(read):
    table = read("Patient ID,code,grade\n1,1.0,None\n2,2.0,Mild\n", text_columns=["Code"])
    assert table.to_numpy().tolist() == [["1", "1", "None"], ["2", "2", "Mild"]]
    assert guess_id_column(table) == "Patient ID"


def test_columns_are_found_in_any_case_and_spacing(read):
    table = read(" Patient  ID ,TOXICITY\na,1\n")
    assert find_columns(table, ["patient_id", "toxicity"]) == ["Patient ID", "TOXICITY"]
    with pytest.raises(dv.DosevoxError, match="Did you mean 'TOXICITY'"):
        find_column(table, "toxcity")


def test_blank_and_repeated_ids_are_all_listed(read):
    with pytest.raises(dv.DosevoxError) as refusal:
        patient_ids(read("id,x\n7,1\n,2\n7.0,3\nb,4\nb,5\n"), "id")
    assert [problem.patient for problem in refusal.value.problems] == ["", "7", "b"]


def test_ids_match_as_text():
    matched = match_ids(["7", "007", "8", "pt_1"], ["007", "7", "008", "PT_1"])
    assert matched == {"7": "7", "007": "007", "pt_1": "PT_1"}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_formulas_stay_text(tmp_path, suffix):
    texts = ["=1+1", "+A1", "-x", "@SUM(A1)", "=2", "plain"]
    table = pd.DataFrame({"id": texts, "=head": [-1.5, 2, 3, 4, 5, np.nan]})
    path = tmp_path / f"out{suffix}"
    dv.write_table(table, path)
    if suffix == ".xlsx":
        sheet = openpyxl.load_workbook(path).active
        assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    else:
        rows = csv.reader(path.read_text().splitlines(), delimiter=",\t"[suffix == ".tsv"])
        assert [cell for row in rows for cell in row if cell[:1] in tuple("=+-@")] == ["-1.5"]
    pd.testing.assert_frame_equal(dv.read_table(path), table)


@given(
    st.lists(
        st.tuples(
            st.text("ab07 ,;\"'=-\nü.", min_size=1) | st.just("NA"), st.floats(allow_infinity=False)
        ),
        min_size=1,
    )
)
def test_written_tables_come_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    table = pd.DataFrame(rows, columns=["patient_id", "value"])
    dv.write_table(table, path)
    back = read_written_table(path, text_columns=["patient_id", "absent"])
    pd.testing.assert_frame_equal(back, table, check_exact=True)


@given(st.text('ab1.,;\t"\n -', max_size=60))
def test_any_text_gives_a_table_or_a_refusal(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text(text)
    try:
        assert dv.read_table(path).columns.is_unique
    except dv.DosevoxError as error:
        assert error.problems[0].fix


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("word", ["ÉÈ", "±", "Gy·cm²", "–", "ß"])
def test_a_lone_accent_is_decoded_rightly(tmp_path, word, encoding):
    (tmp_path / "t.csv").write_bytes(f"id,{word}\n1,2\n3,4\n".encode(encoding))
    assert list(dv.read_table(tmp_path / "t.csv")) == ["id", word]
