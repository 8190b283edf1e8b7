"""Tables that can be read in two ways: the warning or refusal, and the key that settles it."""

import io
import re
import zipfile
from pathlib import Path

import pytest
from studies import study_of
from test_tables import workbook

import leakgauge as lg
from leakgauge.errors import InputError
from leakgauge.files.study import with_data

LABELLED = "a,1,2,3\nb,4,5,9\nc,7,3,8\n"
CHANNELS = "0,5\n1,40\n2,90\n3,60\n"
COUNTS = [5, 40, 90, 60]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, **keys):
    """The values, and the warnings as one text."""
    name, data = ("t.csv", content.encode()) if isinstance(content, str) else ("t.xlsx", content)
    Path(name).write_bytes(data)
    entry = with_data(study_of("poisson(1 + s)", data={"t": {"file": name, **keys}})).data["t"]
    return entry.value.values.tolist(), " ".join(entry.warnings)


@pytest.mark.parametrize(
    ("text", "keys", "kept", "advice", "settled"),
    [
        (
            LABELLED,
            {},
            [[4, 5, 9], [7, 3, 8]],
            {"header": False},
            [[1, 2, 3], [4, 5, 9], [7, 3, 8]],
        ),
        (LABELLED, {}, [[4, 5, 9], [7, 3, 8]], {"header": True}, [[4, 5, 9], [7, 3, 8]]),
        (LABELLED, {"column": 2}, [4, 7], {"header": False}, [1, 4, 7]),
        ("k,20,10\na,3,4\n", {"column": 2}, [20, 3], {"header": True}, [3]),
        ("k,662 keV\na,3\nb,4\n", {}, [3, 4], {"header": True}, [3, 4]),
        ("0,1,2\n7,8,3\n", {}, [[0, 1, 2], [7, 8, 3]], {"skip": 1}, [[7, 8, 3]]),
        (
            "10;20\n0.5;0.5\n0;1\n",
            {},
            [[10, 20], [0.5, 0.5], [0, 1]],
            {"skip": 1},
            [[0.5, 0.5], [0, 1]],
        ),
        ("0\n0.5\n0.25\n", {}, [0, 0.5, 0.25], {"header": True}, [0.5, 0.25]),
        (
            "Live,600\nReal,610\n" + CHANNELS,
            {"column": 2},
            [600, 610, *COUNTS],
            {"skip": 2},
            COUNTS,
        ),
        ("#Live,600\n\n" + CHANNELS, {"column": 2}, [600, *COUNTS], {"skip": 2}, COUNTS),
        ("4,600,610\n" + CHANNELS, {"column": 2}, [600, *COUNTS], {"skip": 1}, COUNTS),
        ("ch,n\nLive,600\n" + CHANNELS, {"column": 2}, [600, *COUNTS], {"skip": 2}, COUNTS),
        ("k,n\n" + CHANNELS + "more,7\n", {}, [*COUNTS, 7], {"skip": 0}, [*COUNTS, 7]),
        ("7\n8\nn\n1\n2\n", {"column": "n"}, [1, 2], {"skip": 2}, [1, 2]),
        ("1,5\n2,25\n", {}, [[1, 5], [2, 25]], {"decimal": ","}, [1.5, 2.25]),
        ("1,5\n2,25\n", {}, [[1, 5], [2, 25]], {"separator": ","}, [[1, 5], [2, 25]]),
        (
            "1,234\n5,678\n",
            {"decimal": "."},
            [[1, 234], [5, 678]],
            {"separator": "none"},
            [1234, 5678],
        ),
        ("0 7,5\n1 4,25\n", {"column": 2}, [5, 25], {"separator": "space"}, [7.5, 4.25]),
        ("n\n987\n1.234\n", {}, [987, 1.234], {"decimal": ","}, [987, 1234]),
    ],
)
def test_a_doubtful_reading_is_kept_and_names_its_key(text, keys, kept, advice, settled):
    values, warnings = read(text, **keys)
    ((key, value),) = advice.items()
    assert values == kept
    assert f"{key} = {value!r}".lower().replace("'", '"') in warnings
    assert read(text, **keys, **advice) == (settled, "")


@pytest.mark.parametrize(
    ("text", "keys", "advice", "settled"),
    [
        ("a,5,2\nb,4,1\n", {}, {"header": False}, [[5, 2], [4, 1]]),
        ("k,5,2\nb,4,1\n", {}, {"header": True}, [[4, 1]]),
        (
            "Live,600\nReal,610\n0,5\n1,7\n2,9\n",
            {"separator": ","},
            {"skip": 2},
            [[0, 5], [1, 7], [2, 9]],
        ),
        ("Live,600\nChannel,Counts\n" + CHANNELS, {"column": 2}, {"skip": 1}, COUNTS),
        ("0,1,2\n0.5,1.5,4\n", {}, {"header": False}, [[0, 1, 2], [0.5, 1.5, 4]]),
        ("662 keV\n3\n1\n", {}, {"header": True}, [3, 1]),
        ("rate\n1,5\n2,5\n", {}, {"decimal": ","}, [1.5, 2.5]),
        ("0,5\n0,25\n", {}, {"decimal": ","}, [0.5, 0.25]),
        ("k;n\na;1.234\nb;12\n", {}, {"decimal": "."}, [1.234, 12]),
        ("k;n\na;1.234\nb;12\n", {}, {"decimal": ","}, [1234, 12]),
    ],
)
def test_a_refusal_names_the_key_that_opens_the_file(text, keys, advice, settled):
    ((key, value),) = advice.items()
    with pytest.raises(InputError, match=f"{key} = {value!r}".lower().replace("'", '"')):
        read(text, **keys)
    assert read(text, **keys, **advice) == (settled, "")


@pytest.mark.parametrize(
    ("text", "keys", "values"),
    [
        ("k,x,y\na,1,2\nb,3,4\n", {}, [[1, 2], [3, 4]]),
        (",0,1\n0,0.5,2\n1,3,4\n", {}, [[0.5, 2], [3, 4]]),
        ("1,2,3\n4,5,6\n", {}, [[1, 2, 3], [4, 5, 6]]),
        ("Bench 4\n\nrate\n0\n1\n2\n", {}, [0, 1, 2]),
        (CHANNELS, {"column": 2}, COUNTS),
        ("Live,600\nChannel,Counts\n" + CHANNELS, {"column": "counts"}, COUNTS),
        ('An "open quote; 1;2\n1:2\n3:4\n', {"skip": 1, "separator": ":"}, [[1, 2], [3, 4]]),
        ("sep=,\n1\t2\n3\t4\n", {"separator": "tab"}, [[1, 2], [3, 4]]),
        ('"0,5","1,5"\n"2,5",3\n', {"decimal": ","}, [[0.5, 1.5], [2.5, 3]]),
        ("0,5 1,5\n2,5 3\n", {"decimal": ","}, [[0.5, 1.5], [2.5, 3]]),
        ("# k n\n1 5\n2 7\n", {"header": True}, [5, 7]),
        ("a,5\nb,7\n", {"header": False}, [5, 7]),
    ],
)
def test_a_clear_table_gets_no_warning(text, keys, values):
    assert read(text, **keys) == (values, "")


@pytest.mark.parametrize(
    ("text", "keys", "warning"),
    [
        ("a,12 ms\nb,3\nc,4\n", {}, "row 1: was read as the header"),
        ("a,NA\nb,3\nc,4\n", {"column": 2}, "row 1: was passed over as a title"),
        ("Channel Counts\n0\t5\n1\t7\n2\t9\n", {"header": True}, "row 1: was passed over"),
        (CHANNELS + "Live Time,600\n", {"column": 2}, "row 5: 'Live Time', '600' was read as data"),
        ("1;2\n;\n3;4\n", {}, "empty rows were skipped: 2"),
    ],
)
def test_rows_that_may_be_lost_or_invented_get_a_warning(text, keys, warning):
    assert warning in read(text, **keys)[1]


@pytest.mark.parametrize("cell", ["30%", "1/3", "12ms", "$5"])
@pytest.mark.parametrize(
    ("form", "place"),
    [
        ("k,p,q\na,@,@\nb,@,@\n", "row 2, column 'p'"),
        ("Title\nk,p\na,@\n", "row 3, column 'p'"),
        ("p\n@\n@\n", "row 2, column 'p'"),
        ("k,20,10\na,@,@\nb,@,@\n", "row 2, column 2"),
        ("a,@\nb,@\n", "row 1, column 2"),
    ],
)
def test_a_cell_that_is_no_number_is_blamed_and_not_the_header(form, place, cell):
    with pytest.raises(InputError, match=re.escape(f"{place}: '{cell}' is no number")) as error:
        read(form.replace("@", cell))
    assert "header" not in error.value.message


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"header": 0}, "data.t.header: is 0"),
        ({"skip": -1}, "data.t.skip: is -1"),
        ({"skip": 10**30}, "Give a number of rows"),
        ({"skip": 9}, "is empty after skip = 9"),
        ({"separator": ";;"}, "Give one character"),
        ({"decimal": ";"}, "data.t.decimal: is ';'"),
        ({"decimal": ","}, "row 1, column 1: '0.5' has another decimal mark than decimal"),
        ({"skip": 1}, "row 3, column 2: the cell is empty"),
    ],
)
def test_a_key_that_does_not_fit_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        read("0.5;1\n2;3\n4;\n", **keys)


@pytest.mark.parametrize("cell", ["#REF!", "=A1+1"])
@pytest.mark.parametrize(
    ("rows", "keys", "row"),
    [
        ([["@", "@"], [1, 2], [3, 4]], {}, 1),
        ([[1, 2], ["@", "@"], [3, 4]], {}, 2),
        ([[1, 2], [3, 4], ["@", "@"]], {}, 3),
        ([[1, 2, "@"], [3, 4, "@"]], {}, 1),
        ([[None, "@", 1, 2], [None, "@", 3, 4]], {}, 1),
        ([["n"], [1], [2], ["@"]], {}, 4),
        ([["k", "n"], ["a", 1], ["@", "@"]], {"column": "n"}, 3),
        ([["k", "n"], ["@", "@"]], {}, 2),
        ([["@", "@"]], {}, 1),
    ],
)
def test_workbook_cells_without_a_value_do_not_vanish(rows, keys, row, cell):
    rows = [[cell if value == "@" else value for value in cells] for cells in rows]
    with pytest.raises(InputError, match=f"row {row}[,:].*an error such as #REF!, or a formula"):
        read(workbook(A=rows, B=[[7, 8]]), **keys)


def test_workbook_cells_without_a_value_matter_only_where_they_are_read():
    rows = [["=TODAY()"], ["n", "ratio"], [1, "#DIV/0!"], [2, 0.5, "#REF!"], [None, "#DIV/0!"]]
    assert read(workbook(A=rows), column="n") == ([1, 2], "")
    values, warnings = read(workbook(A=[[1, 2], [3, 4], [], ["=SUM(A1:A2)"]]))
    assert values == [[1, 2], [3, 4]]
    assert "row 4: was passed over" in warnings
    assert read(workbook(A=[["#REF!"], [1, 2], [3, 4]]), skip=1) == ([[1, 2], [3, 4]], "")


def with_saved_value(book, value):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % value, old.read(name)))
    return file.getvalue()


def test_a_formula_gives_its_saved_value_but_not_a_stand_in_zero():
    book = workbook(A=[[1, 2], [3, "=A1+A2"]])
    assert read(with_saved_value(book, 4)) == ([[1, 2], [3, 4]], "")
    with pytest.raises(InputError, match=r"row 2, column 2: .* no saved value"):
        read(with_saved_value(book, 0))


@pytest.mark.parametrize("keys", [{}, {"decimal": ","}])
def test_a_true_number_in_a_workbook_is_no_thousands(keys):
    assert read(workbook(A=[["n"], [1.234], ["0,5"]]), **keys) == ([1.234, 0.5], "")


STUDY = """format = 1
constants.k = 1
data.t = "t.csv"
data.idle = "t.csv"
variables.s = { values = [0, 1], truth = "uniform()", prior = "uniform()" }
hoaxes.h.s = 1
protocols.p.outputs.x = "poisson(k + s)"
"""
ROWS = 'protocols.p.variables.r = { values = { rows = "t" }, truth = "uniform()" }'
USED = STUDY.replace("k + s", "k + s * sum(t['b'])")


@pytest.mark.parametrize(
    "ask",
    [
        lg.assess,
        lg.bounds,
        lg.compare,
        lambda study: lg.assess(study, by_value=True),
        lambda study: lg.budget(study, limit=0.5, max=3),
        lambda study: lg.simulate(study, cases=5),
        lambda study: lg.simulate(study, cases=2, by_case=True),
        lambda study: lg.sweep(study, vary={"k": [1, 2]}),
        lambda study: lg.observe(study, {"x": [1, 2]}),
    ],
)
def test_every_row_warns_of_the_files_that_it_uses(ask):
    Path("t.csv").write_text(LABELLED)
    Path("s.toml").write_text(USED)
    found = {tuple(w[:21] for w in row.warnings if "header" in w) for row in ask("s.toml").rows}
    assert found == {("data.t: t.csv, row 1:",)}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("hoaxes.h.s = 1", "hoaxes.h.s = \"bernoulli(1 / sum(t['b']))\""),
        ("format = 1", "format = 1\nutility = \"-s * sum(t['b'])\""),
        ("hoaxes.h.s = 1", "hoaxes.h.s = 1\nprotocols.p.accept = \"x < sum(t['b'])\""),
        ('s)"', 's)"\nprotocols.p.reveal = ["x", "r"]\n' + ROWS),
    ],
)
def test_a_file_is_used_also_outside_the_outputs(old, new):
    Path("t.csv").write_text(LABELLED)
    Path("s.toml").write_text(STUDY.replace(old, new))
    assert any(w.startswith("data.t:") for w in lg.compare("s.toml").rows[0].warnings)
