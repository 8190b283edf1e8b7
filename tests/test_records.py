"""The data that `observe` reads, and the samples that `estimate` reads."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from studies import study_of

import leakgauge as lg
from leakgauge.errors import InputError
from leakgauge.files.samples import read_samples

COUNTER = study_of("poisson(1 + s)")
SPECTRUM = study_of("poisson(shape * (1 + s))", constants={"shape": [1, 2]})


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="d.csv"):
    Path(name).write_bytes(text.encode())
    return name


def chance_of_one(counts, rate=1):
    """The posterior of s = 1, which doubles the rate, after these counts."""
    odds = 2 ** sum(counts) * math.exp(-rate * len(counts))
    return odds / (1 + odds)


@pytest.mark.parametrize(
    "text",
    [
        "x\n3\n0\n2\n",
        "\ufeff X \r\n3\r\n0\r\n2\r\n\r\n",
        "Bench 4, Tuesday\nx\n3.0\n0.0\n2.0\n",
        "time;X;note\n0,5;3;\n1,0;0;lid open, briefly\n\n1,5;2;\n",
        "# x,time\n3.0e+00,0.5\n0.0e+00,1.0\n2.0e+00,1.5\n",
        ",x\n0,3\n1,0\n2,2\n",
    ],
)
def test_observe_reads_the_revealed_column(text):
    last = lg.observe(COUNTER, saved(text)).rows[-1]
    assert last.measurements == 3
    assert last.posterior["1"] == approx(chance_of_one([3, 0, 2]))


def test_observe_says_what_it_passed_over():
    (row,) = lg.observe(COUNTER, saved("x,Operator\n1,Ann\n")).rows
    assert "These columns were ignored: 'Operator'." in row.warnings
    row = lg.observe(COUNTER, saved("x\n1\n\n2\n1\n")).rows[-1]
    assert "Empty rows were skipped: 3." in row.warnings


def test_observe_groups_items_and_takes_actual_values_from_a_column():
    rows = lg.observe(COUNTER, saved("Item,x,S\nNA,3,1\nb,0,0\nNA,2,1\n")).rows
    assert [(row.item, row.measurements) for row in rows] == [("NA", 1), ("NA", 2), ("b", 1)]
    assert rows[1].learning == approx(math.log(2 * chance_of_one([3, 2])))
    assert rows[2].learning == approx(math.log(2 * (1 - chance_of_one([0]))))


def test_observe_takes_channels_by_name_not_by_place():
    study = study_of("poisson(1 + shape * s)", constants={"shape": [0, 1]})
    (row,) = lg.observe(study, saved("X [1],x[0]\n4,1\n")).rows
    assert row.posterior["1"] == approx(chance_of_one([4]))


@pytest.mark.parametrize("make", [dict, pd.DataFrame])
def test_observe_takes_columns_from_python(make):
    last = lg.observe(COUNTER, make({"x": [3, 0]})).rows[-1]
    assert last.posterior["1"] == approx(chance_of_one([3, 0]))
    with pytest.raises(InputError, match="row 2, column 'x': the cell is empty"):
        lg.observe(COUNTER, make({"x": [3, np.nan]}))


@pytest.mark.parametrize(
    ("study", "text", "message"),
    [
        (COUNTER, "time,y\n1,2\n", "has no column 'x'. Its columns are 'time', 'y'"),
        (COUNTER, "1\n2\n", "has no header"),
        (COUNTER, "x\n", "has a header and no rows"),
        (COUNTER, "x,x\n1,2\n", "has several columns 'x'"),
        (COUNTER, "x\n1\n-2\n", "row 3: x is -2, and a count cannot be negative"),
        (COUNTER, "Title\n\nx\n1\n2.5\n", "row 5: x is 2.5, and a count cannot be fractional"),
        (COUNTER, "t,x\n1,1\n2,\n", "row 3, column 'x': the cell is empty"),
        (COUNTER, "x\n1\nn/a\n", "row 3, column 'x': 'n/a' is no number"),
        (COUNTER, "x,s\n1,0\n1,1\n", "row 3: s changes from 0 to 1"),
        (COUNTER, "item,x\na,1\na,2\nTotal,3\n", "row 4: holds the totals"),
        (SPECTRUM, "x[0],x[1],x[2]\n1,2,3\n", "has 3 channels of x, and the study has 2"),
        (SPECTRUM, "x[1],x[2]\n1,2\n", "has no column 'x[0]'"),
        (SPECTRUM, "x[0],x[1]\n1,-2\n", "row 2: x[1] is -2"),
    ],
)
def test_observe_refuses_faulty_data_with_its_place(study, text, message):
    with pytest.raises(InputError, match=r"^d\.csv") as error:
        lg.observe(study, saved(text))
    assert message in str(error.value)


def samples(text, secret=1, observed=None, name="d.csv"):
    found = read_samples(saved(text, name), secret, observed)
    return found.secret.tolist(), [column.tolist() for column in found.observed]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("key,time\na,0.5\nNA,1.5\na,2\n", "key"),
        ("key,time\na,0.5\nNA,1.5\na,2\n", 1),
        ("Timings\nTime; Key \n0,5;a\n1,5;NA\n\n2;a\n", "key"),
        ("a,0.5\nNA,1.5\na,2\n", 1),
        ("0.5 a\n1.5 NA\n2 a\n", "2"),
        (",key,time\n0,a,0.5\n1,NA,1.5\n2,a,2\n", "key"),
        ("(a, 0.5)\n(NA, 1.5)\n(a, 2)\n", 1),
        ('// LeakiEst\n("a","0.5")\n\n("NA","1.5")\n// again\n("a","2")\n', 1),
    ],
)
@pytest.mark.parametrize("name", ["d.csv", "d.txt"])
def test_samples_keep_every_row_with_or_without_a_header(text, secret, name):
    assert samples(text, secret, name=name) == (["a", "NA", "a"], [[0.5, 1.5, 2]])


def test_samples_of_whole_numbers_are_not_decimal_commas():
    assert samples("0,5\n1,25\n0,7\n") == ([0, 1, 0], [[5, 25, 7]])


@pytest.mark.parametrize("header", ["", "key,colour\n"])
def test_samples_may_be_labels_alone(header):
    found = samples(header + "a,red\nb,blue\na,blue\n")
    assert found == (["a", "b", "a"], [["red", "blue", "blue"]])


@pytest.mark.parametrize(
    ("observed", "values"),
    [
        (None, [1, 2, 3]),
        ("T", [1]),
        ("t,4", [1, 3]),
        ("2:3", [1, 2]),
        ("x", [2, 3]),
        ([4, "t"], [3, 1]),
    ],
)
def test_observed_columns_are_names_numbers_ranges_or_a_vector(observed, values):
    _, columns = samples("key,t,x[0],x[1]\na,1,2,3\nb,4,5,6\n", "key", observed)
    assert [column[0] for column in columns] == values


@pytest.mark.parametrize(
    ("text", "secret", "observed", "message"),
    [
        ("key,t\na,1\nb,2\n", "kye", None, "has no column 'kye'. Its columns are 'key', 't'"),
        ("a,1\nb,2\n", "key", None, "It has no header; a number from 1 to 2 also works"),
        ("a,1\nb,2\n", 3, None, "has no column 3"),
        ("key,t\na,1\nb,2\n", "key", "key", "must be columns other than the secret's"),
        ("key,t\na,1\nb,\na,3\n", "key", None, "row 3, column 't': the cell is empty"),
        ("key,t\na,1\n,2\na,3\n", "key", None, "row 3, column 'key': the cell is empty"),
        ("a,\nb,2\na,3\n", 1, None, "row 1, column 2: the cell is empty"),
        ("key,t\na,1\nb,NaN\na,3\n", "key", None, "row 3, column 't': 'NaN' is no number"),
        ("(a, 1)\n(b, 2)\n(a, 3\n", 1, None, "row 3: is not a whole (secret, observation) line"),
    ],
)
def test_faulty_samples_are_refused_with_their_place(text, secret, observed, message):
    with pytest.raises(InputError, match=r"^d\.csv") as error:
        samples(text, secret, observed)
    assert message in str(error.value)


@pytest.mark.parametrize("form", ["({}.5)", "{}.5-", "{}%", "{}.5 ms", "{}ms"])
def test_dressed_numbers_do_not_pass_for_labels(form):
    with pytest.raises(InputError, match=r"row 2, column 't': .* is no number"):
        samples("key,t\n" + "".join(f"{n % 2},{form.format(n)}\n" for n in range(30)))


@pytest.mark.parametrize(
    "labels", [["<5", "5", "6", ">6"], [f"{n:02x}" for n in range(256)]], ids=["few", "bytes"]
)
def test_labels_may_hold_digits(labels):
    assert samples("key,t\n" + "".join(f"a,{label}\n" for label in labels), "key")[1] == [labels]


def test_the_command_gives_one_message_for_an_unknown_column(command):
    ran = command("estimate", saved("key,t\na,1\nb,2\n"), "--secret", "key", "--observed", "time")
    assert (ran.code, ran.out) == (2, "")
    assert "d.csv: has no column 'time'" in ran.err
