"""The data that `observe` reads, and the samples that `estimate` reads."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from studies import study_of

import leakgauge as lg
from leakgauge.errors import InputError
from leakgauge.files.layout import Layout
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


def test_the_commands_take_the_layout_and_advise_in_flags(command):
    Path("s.toml").write_text(
        'format = 1\nvariables.s = { values = [0, 1], truth = "uniform()" }\n'
        'protocols.p.outputs.x = "poisson(1000 + s)"'
    )
    saved("x:1\nt:x\n0:1.001\n")
    told = ["--skip", "1", "--separator", ":", "--decimal", ",", "--header"]
    (row,) = json.loads(command("observe", "s.toml", "d.csv", "--json", *told).out)["results"]
    assert row["posterior"]["1"] == approx(1 / (1 + math.e / 1.001**1001))
    assert "give --no-header" in command("estimate", saved("1,2\n3,4\n"), "--wide").err
    assert "too few rows: 4" in command("estimate", "d.csv", "--wide", "--no-header").err


@pytest.mark.parametrize(
    ("data", "told", "message"),
    [
        ({"x": [1]}, {"skip": 1}, "skip=1 does not apply to columns"),
        ("d.csv", {"header": 0}, "header: is 0. Give True or False"),
        ("d.csv", {"decimal": "comma"}, "decimal: is 'comma'"),
        ("d.spe", {"header": True}, "header=True does not apply to a .spe file"),
    ],
)
def test_a_layout_that_does_not_fit_is_refused(data, told, message):
    with pytest.raises(InputError, match=message):
        lg.observe(COUNTER, data, **told)


@pytest.mark.parametrize(
    ("labels", "items", "warning"),
    [
        (["box one", "box\u00a0one"], 2, "taken as two items"),
        (["box one", "Box one"], 2, "taken as two items"),
        (["box one", "box  one"], 2, "taken as two items"),
        (["box", "b\u200box"], 2, "taken as two items"),
        (["1.1", "1.10"], 1, "taken as one item"),
    ],
)
def test_item_labels_that_look_alike_get_a_warning(labels, items, warning):
    rows = lg.observe(COUNTER, {"item": labels, "x": [1, 2]}).rows
    assert len({row.item for row in rows}) == items
    assert all(warning in " ".join(row.warnings) for row in rows)


RISING = study_of("poisson(b + shape * s)", constants={"b": [5, 40, 9, 1], "shape": [0, 0, 0, 1]})
PAIRS = "0,5\n1,40\n2,9\n3,2\n"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("5\n40\n9\n2\n", {}),
        ("x\n5\n40\n9\n2\n", {}),
        ("Impulse\n5\n40\n9\n2\n", {}),
        (PAIRS, {}),
        ("Bench 4\n" + PAIRS, {}),
        ("1 5\n2 40\n3 9\n4 2\n", {}),
        ("Energy, Data\n0.0,5\n12.5,40\n25.0,9\n37.5,2\n", {}),
        ("keV;Impulse\n0,0;5\n12,5;40\n25,0;9\n37,5;2\n", {}),
        ("Counts,keV\n5,0\n40,12\n9,25\n2,37\n", {}),
        ("0,0.5,5\n1,12,40\n2,25,9\n3,37,2\n", {}),
        ("Live Time,600\nChannel,Counts\n" + PAIRS, {}),
        ("Live Time,600\nReal Time,610\n" + PAIRS, {"skip": 2}),
    ],
)
def test_observe_takes_a_spectrum_down_a_column(text, told):
    (row,) = lg.observe(RISING, saved(text), **told).rows
    assert row.posterior["1"] == approx(chance_of_one([2]))
    assert not row.warnings


def test_each_file_with_a_spectrum_is_one_measurement():
    rows = lg.observe(RISING, [saved(PAIRS), saved("1\n1\n1\n3\n", "e.txt")]).rows
    assert [row.posterior for row in rows][-1]["1"] == approx(chance_of_one([2, 3]))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("8,5\n9,40\n10,9\n11,2\n", "entry [0] is channel 8"),
        ("0,5\n1,40\n2,9\n7,2\n", "skips to 7"),
        ("ch,counts,error\n0,5,2\n1,40,6\n2,9,3\n3,2,1\n", "ignored: 'error'"),
    ],
)
def test_a_doubtful_spectrum_gets_a_warning(text, warning):
    assert warning in lg.observe(RISING, saved(text)).rows[0].warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5\n40\n9\n", "has 3 rows of counts from row 1 on, and x has 4 channels"),
        ("Live Time,600\n0,5\n1,40\n2,9\n", "row 1, column 1: 'Live Time' is no number.*skip=1"),
        ("3,2\n2,9\n1,40\n0,5\n", "row 2, column 1: 2 does not rise"),
        ("1,2,3,4\n2,3,4,5\n3,4,5,6\n4,5,6,7\n", r"give the header x\[0\] to x\[3\]"),
        ("item,x\n1,5\n2,40\n3,9\n4,2\n", "has a column 'item'"),
        ("channel,energy\n" + PAIRS, "none of counts"),
    ],
)
def test_a_faulty_spectrum_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        lg.observe(RISING, saved(text))


@pytest.mark.parametrize("study", [COUNTER, RISING])
@pytest.mark.parametrize("text", ["<<DATA>>\n5\n40\n9\n2\n<<END>>\n", "600\n610\n9\n2\n", "\0\1"])
def test_an_unknown_type_gets_the_list_of_types(study, text):
    with pytest.raises(InputError, match=r"d\.mca: is of no known type.*\.csv.*\.spe"):
        lg.observe(study, saved(text, "d.mca"))


def test_a_table_of_measurements_may_have_any_ending():
    assert lg.observe(COUNTER, saved("x\n3\n", "d.log")).rows[0].measurements == 1


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("c,red\nb,blue\nb,blue\n", "row 1: was read as the header"),
        ("Runs,100\na,1\nb,2\na,3\n", "row 1: was read as data"),
        ("key,t\nfixed,1\nFixed,2\nrandom,3\n", "taken as two secrets"),
    ],
)
def test_doubtful_samples_get_a_warning(text, warning):
    assert warning in read_samples(saved(text), 1, None).warnings[0]


@pytest.mark.parametrize(
    ("text", "observed", "told"),
    [
        ("fixed,random\n10,20\n11,21\n,22\n,23\n,24\n", None, {}),
        ("fixed\trandom\n10\t20\n11\t21\n\t22\n\t23\n\t24\n", None, {}),
        ("Timings\n\nfixed;random\n10,0;20\n11;21\nNA;22\nNA;23\nNA;24\n", None, {}),
        (",fixed,random\n0,10,20\n1,11,21\n2,,22\n3,,23\n4,,24\n", None, {}),
        ("run,a,b\n0,10,20\n1,11,21\n2,,22\n3,,23\n4,,24\n", "a,b", {}),
        ("b,a\n20,10\n21,11\n22\n23\n24\n", ["a", "b"], {}),
        ("128,256\n10,20\n11,21\n,22\n,23\n,24\n", None, {"header": True}),
        ("10,20\n11,21\n,22\n,23\n,24\n", None, {"header": False}),
    ],
)
def test_wide_samples_are_taken_row_by_row(text, observed, told):
    found = read_samples(saved(text), None, observed, Layout(**told), wide=True)
    assert found.secret.tolist() == [0, 1, 0, 1, 1, 1, 1]
    assert found.observed[0].tolist() == [10, 20, 11, 21, 22, 23, 24]
    assert (found.warnings, found.in_order) == ((), False)


def test_wide_samples_keep_long_numbers_and_tell_of_blanks():
    found = read_samples(
        {"a": [10**18, None, 10**18 + 1], "b": [10**18 + 2]}, None, None, wide=True
    )
    assert found.observed[0].tolist() == [0, 2, 1]
    assert "column 'a': empty cells were skipped, in the rows 2" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n1\n2\n", "needs one for each of two or more"),
        ("a,b\n1,\n2,\n", "column 'b': has no runs"),
        ("a,a\n1,2\n", "is there twice"),
        ("a,b\n1,2\nNaN,3\n4,5\n", "row 3, column 'a': 'NaN' is no number"),
        ("a b\n1.5 2.5\n3.5 4.5\n    5.5\n", "row 4: lacks a cell"),
        ("run,a,b\n" + "".join(f"{n},5,6\n" for n in range(20)), "column 'run': rises"),
    ],
)
def test_faulty_wide_samples_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        lg.estimate(saved(text), wide=True)


@pytest.fixture
def timings():
    rng = np.random.default_rng(0)
    return {"fixed": rng.normal(100, 1, 300), "random": rng.normal(110, 1, 300)}


def test_wide_finds_the_leak_between_the_columns(timings):
    (row,) = lg.estimate(timings, wide=True).rows
    assert (row.samples, row.estimate) == (600, approx(1, abs=0.02))
    assert "sorted" not in " ".join(row.warnings)
    assert lg.estimate(dict(reversed(timings.items())), wide=True).rows[0].estimate == row.estimate


def test_a_wide_file_that_is_read_as_long_points_to_the_flag(timings):
    for wrong in [{}, {"secret": "class"}]:
        with pytest.raises(InputError, match="give wide=True"):
            lg.estimate(timings, **wrong)
    for other in [timings["random"][:-1], [*timings["random"][:-1], None]]:
        with pytest.raises(InputError, match="give wide=True"):
            lg.estimate(timings | {"random": other}, secret="fixed", bins=4)
    for bins in (4, None):
        (row,) = lg.estimate(timings, secret="fixed", bins=bins).rows
        assert "give wide=True" in row.warnings[0]
    cycles = {name: values.round() for name, values in timings.items()}
    assert "give wide=True" in read_samples(cycles, "fixed", None).warnings[0]
    assert not read_samples({"key": np.arange(300) % 4, "t": timings["fixed"]}, 1, None).warnings
