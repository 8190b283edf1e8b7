"""The tables and arrays of [data]: the right values, or a message with the place and the cause."""

import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from studies import study_of

import leakgauge as lg
from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError

STUDY = """format = 1
title = "{title}"
[data]
t = {entry}
[variables.s]
values = [0, 1]
truth = "uniform()"
[protocols.p]
outputs.x = "poisson(1 + s)"
"""
CHANNEL = "design,dark,bright\nthin,0.25,0.75\nNA,0.5,0.5\népais,0.125,0.875\n"
SEMICOLONS = CHANNEL.replace(",", ";").replace(".", ",")
CELLS = [
    ["design", "dark", "bright"],
    ["thin", 0.25, 0.75],
    ["NA", 0.5, 0.5],
    ["épais", 0.125, 0.875],
]


@pytest.fixture
def read(tmp_path):
    """Save a data file, and load a study that names it."""

    def run(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        keys = ", ".join(f"{k} = {json.dumps(v)}" for k, v in {"file": name, **options}.items())
        (tmp_path / "study.toml").write_text(STUDY.format(title="", entry=f"{{ {keys} }}"))
        return lg.load(tmp_path / "study.toml").data["t"].value

    return run


def workbook(hidden=(), **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def assert_is_channel(table):
    assert table.rows.tolist() == ["thin", "NA", "épais"]
    assert table.columns.tolist() == ["dark", "bright"]
    assert table.values.tolist() == [[0.25, 0.75], [0.5, 0.5], [0.125, 0.875]]


FORMS = {
    "plain": CHANNEL,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": CHANNEL.replace(",", ";"),
    "tabs": CHANNEL.replace(",", "\t"),
    "aligned by spaces": CHANNEL.replace(",", "    "),
    "padded": CHANNEL.replace(",", " , "),
    "quoted": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "declared separator": "sep=;\n" + SEMICOLONS,
    "byte-order mark": CHANNEL.encode("utf-8-sig"),
    "UTF-16": CHANNEL.replace(",", "\t").encode("utf-16"),
    "cp1252": SEMICOLONS.encode("cp1252"),
    "decomposed accent": CHANNEL.replace("é", "e\u0301"),
    "CRLF": CHANNEL.replace("\n", "\r\n"),
    "CR": CHANNEL.replace("\n", "\r"),
    "no last newline": CHANNEL.strip(),
    "title": "Shades by design\n" + CHANNEL,
    "padded titles": "Shades, 2024;;\nRun 7;;\n;;\n" + SEMICOLONS,
    "empty rows": "\n" + CHANNEL.replace("\nNA", "\n\n,,\nNA") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CHANNEL.splitlines()),
    "empty corner": CHANNEL.removeprefix("design"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_labelled_table_reads_the_same_however_it_is_saved(read, form):
    assert_is_channel(read(FORMS[form]))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("0,5;1\n2;1,5e-3\n", [[0.5, 1], [2, 0.0015]]),
        ("Joint counts\n1,2,3\n\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("# saved by NumPy\n1.0e+00 2.5e-01\n3.0e+00 4.0e+00\n", [[1, 0.25], [3, 4]]),
        ("0,1,2\n1,0,1\n", [[0, 1, 2], [1, 0, 1]]),
        ("0.0,1,2\n0.5,0,1\n", [[0, 1, 2], [0.5, 0, 1]]),
        ("3\n1\n2\n", [3, 1, 2]),
        ("# Bench 4\n# rate\n3\n1\n2\n", [3, 1, 2]),
        ('Bench 4\n""\nrate\n3\n1\n2\n', [3, 1, 2]),
        ("Cs137\n3\n1\n2\n", [3, 1, 2]),
        ("2024 survey\n\nrate\n3\n1\n2\n", [3, 1, 2]),
        ("rate\n0.5\n\u22122\n", [0.5, -2]),
        ("rate\n0,05\n1,5\n2\n", [0.05, 1.5, 2]),
        ('rate\n"1,234.5"\n7\n', [1234.5, 7]),
        ("rate\r\r\n1\r\r\n2\r\r\n3\r\r\n", [1, 2, 3]),
    ],
)
def test_numbers_alone_are_a_matrix_and_one_column_is_a_vector(read, text, values):
    table = read(text)
    assert (table.values.tolist(), table.rows, table.columns) == (values, None, None)


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        (["NA", "yes", "None", "true"], ["NA", "yes", "None", "true"]),
        (["007", "1.0", "x"], ["007", "1.0", "x"]),
        (["1", "nan"], ["1", "nan"]),
        (["007", "1.0", "2e1"], [7, 1, 20]),
    ],
)
def test_labels_stay_as_typed_unless_all_are_numbers(read, typed, labels):
    table = read("key,rate\n" + "".join(f"{label},{n}\n" for n, label in enumerate(typed)))
    assert table.rows.tolist() == labels
    assert table.values.tolist() == list(range(len(typed)))


@pytest.mark.parametrize("corner", ["design", ""])
def test_a_header_may_number_its_columns(read, corner):
    table = read(f"{corner},1,2\na,0.25,0.75\nb,0.5,0.5\n")
    assert table.columns.tolist() == [1, 2]
    assert table.values.tolist() == [[0.25, 0.75], [0.5, 0.5]]


def test_a_column_that_is_asked_for_may_start_with_a_digit(read):
    assert read("662 keV\n3\n1\n", column="662 keV").values.tolist() == [3, 1]


@pytest.mark.parametrize("column", ["rate", " RATE", 3])
def test_one_column_is_picked_by_name_or_number(read, column):
    table = read("id,note,Rate\na,,1.5\nb,checked; fine,2\n", column=column)
    assert (table.values.tolist(), table.rows) == ([1.5, 2], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHANNEL.replace("NA,0.5", "NA,"), "row 3, column 'dark': the cell is empty"),
        (CHANNEL.replace(",0.875", ""), "row 4, column 'bright': the cell is empty"),
        ("Title\n\n" + CHANNEL.replace("NA", ""), "row 5, column 'design': the cell is empty"),
        ("1,2,3\n4,,6\n", "row 2, column 2: the cell is empty"),
        (",2,3\n4,5,6\n", "row 1, column 1: the cell is empty"),
        ("rate\n1\n\n2\n3\n", "row 3, column 'rate': the row is empty"),
        (CHANNEL.replace("0.75", "O.75"), "row 2, column 'bright': 'O.75' is no number"),
        ('rate\n1\n2\n""\n', "row 4, column 1: the cell is empty"),
        ('""\n1\n2\n', "row 1, column 1: the cell is empty"),
        ("4O\n41\n39\n", "row 1, column 1: '4O' is no number"),
        ("O.1,0.2,0.7\n0.3,0.4,0.3\n", "row 1: starts with a label"),
        ("about 1,2,7\n3,4,3\n", "row 1: starts with a label"),
        ("0,1,2\n0.5,1.5,4\n", "row 1: counts 0, 1, 2"),
        ("k,rate,note\na,1,ok\nb,2,ok\n", "column 'note': 'ok' is no number, nor is any cell"),
        ("nan\n1\n2\n", "row 1, column 1: 'nan' is no number"),
        ("rate\n1\n1e999\n", "row 3, column 'rate': '1e999' is too large"),
        ("k;rate\na;0,5\nb;0.5\n", "row 3, column 'rate': '0.5' has another decimal mark"),
        ("k;rate\na;1.234\nb;12\n", "row 2, column 'rate': '1.234' can have a decimal mark or"),
        ("0,5\n0,25\n", "row 1: '0,5' can be one number or two"),
        (CHANNEL + "thick,0,5,0,5\n", "row 5: has 5 cells, and the header has 3"),
        (CHANNEL + CHANNEL, "row 5: repeats the header"),
        (CHANNEL + "Total,0.875,2.125\n", "row 5: holds the totals"),
        (CHANNEL.replace("NA", "thin"), "column 'design': 'thin' is there twice"),
        (CHANNEL.replace("NA", '"NA'), "row 3: has a cell that does not end"),
        (CHANNEL.partition("\n")[2], "row 1: starts with a label"),
        ("thin,0,1\nthick,0.5,0.5\n", "row 1: starts with a label"),
        ("design,dark\n", "has a header and no rows"),
        ("\n \n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81", "is not text"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(read, text, message):
    with pytest.raises(InputError, match=r"^data\.t: .*t\.csv") as error:
        read(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.csv", {"column": "dim"}, "no column 'dim'. Its columns are 'design', 'dark', 'bright'"),
        ("t.csv", {"sheet": "B"}, "has no sheets"),
        ("t.csv", {"index": 0}, "'index' does not apply to a .csv file"),
        ("t.xls", {}, "is of no known type"),
        ("t.xlsx", {}, "is not a readable workbook"),
        ("t.npy", {}, "is no array of numbers"),
    ],
)
def test_an_entry_must_fit_its_file(read, name, options, message):
    with pytest.raises(InputError, match=message):
        read(CHANNEL, name, **options)


def test_a_workbook_gives_its_first_visible_table(read):
    titled = [["Shades"], [], *CELLS]
    book = workbook(["old"], cover=[["Read me"]], old=[[1, 2]], table=titled, other=[[3, 4]])
    assert_is_channel(read(book, "t.xlsx"))


def test_a_sheet_is_picked_by_name(read):
    book = workbook(A=CELLS, B=[["rate"], [0.1 + 0.7], ["2.5"], [3]])
    assert read(book, "t.xlsx", sheet="b", column="rate").values.tolist() == [0.1 + 0.7, 2.5, 3]
    with pytest.raises(InputError, match=r"has no sheet 'C'\. Choose from: 'A', 'B'"):
        read(book, "t.xlsx", sheet="C")


@pytest.mark.parametrize("cell", [None, "#DIV/0!", "=1+1"])
def test_a_workbook_cell_without_a_value_is_no_zero(read, cell):
    with pytest.raises(InputError, match=r"row 6, column 'dark': (the cell is empty|holds an err)"):
        read(workbook(A=[[], *CELLS, ["thick", cell, 1]]), "t.xlsx")


@pytest.mark.parametrize("values", [[0.5, 2], [[1, 2], [3, 4]]])
def test_an_array_is_a_vector_or_a_matrix(read, values):
    assert read(npy(values), "t.npy").values.tolist() == values


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (npy([1, np.nan]), "holds nan or inf"),
        (npy(np.ones((2, 2, 2))), "a vector or a matrix of numbers"),
        (npy([1j]), "a vector or a matrix of numbers"),
        (npy(np.ones(9))[:-8], "is no array of numbers"),
    ],
    ids=["nan", "cube", "complex", "cut off"],
)
def test_other_arrays_are_refused(read, data, message):
    with pytest.raises(InputError, match=rf"(?s)t\.npy: .*{message}"):
        read(data, "t.npy")


def test_an_array_is_never_unpickled(read, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with pytest.raises(InputError, match="is no array of numbers"):
        read(npy(np.array([Marker()])), "t.npy")
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("limit", ["DATA_BYTES", "TABLE_CELLS"])
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.npy"])
def test_size_limits(read, monkeypatch, limit, name):
    data = {"t.csv": CHANNEL, "t.xlsx": workbook(A=CELLS), "t.npy": npy(np.ones(12))}[name]
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(TooLargeError, match=f"{name}: .* than the limit"):
        read(data, name)


def test_a_workbook_is_measured_by_its_unpacked_size(read, monkeypatch):
    book = workbook(A=[["a" * 30_000, 1]])
    monkeypatch.setattr(limits, "DATA_BYTES", len(book) + 1)
    with pytest.raises(TooLargeError, match="larger than the limit"):
        read(book, "t.xlsx")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_study_from_windows_finds_the_table_beside_it(tmp_path, encoding):
    (tmp_path / "é.csv").write_bytes(CHANNEL.encode())
    text = STUDY.format(title="Épais, 5 µm", entry='"é.csv"').replace("\n", "\r\n")
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    study = lg.load(tmp_path / "study.toml")
    assert study.title == "Épais, 5 µm"
    assert_is_channel(study.data["t"].value)


def test_a_missing_file_is_one_message_with_the_nearest_name(command):
    Path("channel.csv").touch()
    Path("study.toml").write_text(STUDY.format(title="", entry='"chanel.csv"'))
    ran = command("assess", "study.toml")
    assert (ran.code, ran.out) == (2, "")
    assert "data.t: chanel.csv: there is no such file. Did you mean 'channel.csv'?" in ran.err


@pytest.mark.parametrize(("number", "form"), [(-1e20, "yyyy-mm-dd"), (1e20, "[h]:mm")])
def test_a_number_too_large_for_its_date_format(number, form, tmp_path):
    book = openpyxl.Workbook()
    book.active.append([number, 1])
    book.active["A1"].number_format = form
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(lg.InputError, match="date or time format"):
        lg.assess(study_of("poisson(1 + s)", data={"t": tmp_path / "t.xlsx"}))


def test_a_total_without_a_label_is_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text("ch,n\n0,5\n1,6\n2,7\n,18\n")
    study = study_of("poisson(sum(t) + s)", data={"t": {"file": tmp_path / "t.csv", "column": 2}})
    assert "row 5: has no label and adds up" in lg.assess(study).rows[0].warnings[0]
