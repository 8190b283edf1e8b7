"""Results in files: each kind opens as it was, and a damaged one says what to do."""

import copy
import json
import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import EXAMPLES, FORMAT1, pixels, stored, study_of

import leakgauge as lg
from leakgauge import limits
from leakgauge.results import rows
from leakgauge.results.details import Estimation

OLD = sorted((FORMAT1 / "results").glob("*.json"))
LABELS = study_of(
    "binomial(3, p[s])",
    ["inf", "-inf", "nan"],
    protocol={"assumed": {"x": "binomial(2 + (p[s] > 0.3), p[s])"}},
    constants={"p": {"inf": 0.2, "-inf": 0.5, "nan": 0.9}, "unused": 1},
    title="θ <b>",
)
COUNTS = study_of("poisson(2 + s)", range(12))
IMAGE = pixels("poisson(1 + 3 * v)", 4, shape=[2, 2])
CUT = study_of(
    "poisson(5 + s)",
    protocol={"accept": "x < cut"},
    constants={"cut": 12},
    hoaxes={"loud": {"s": {"any": [15, 20]}}},
)
CHOOSER = study_of("poisson([1, 2] * (1 + (s == c)))", protocol={"choices": {"c": [0, 1]}})
SMOOTH = study_of("normal(s, 1)", {"from": 0, "to": 5})
PLAIN = {"method": "exact", "stderr": {"total": 0.0}, "warnings": ("A note.",)}
SETTING = {"protocol": "p", "secret": "s", "measurements": 1, "items": 1, **PLAIN}
ESTIMATE = lg.Result.load(FORMAT1 / "results" / "estimate.json")
MAKERS = {
    "assess": lambda: lg.assess(LABELS, measurements=[1, 2]),
    "by_value": lambda: lg.assess(LABELS, by_value=True),
    "by_entry": lambda: lg.assess(IMAGE, by_entry=True),
    "by_bin": lambda: lg.assess(study_of("poisson([1, 2] * (1 + s))"), by_bin=True),
    "sweep": lambda: lg.sweep(CUT, vary={"cut": [1, 2]}),
    "bounds": lambda: lg.bounds(LABELS),
    "budget": lambda: lg.budget(COUNTS, limit=1),
    "compare": lambda: lg.compare(CUT),
    "design": lambda: lg.design(CUT, vary={"cut": [12, 13]}, detection=0.9),
    "policy": lambda: lg.policy(CHOOSER, measurements=2),
    "estimate": lambda: Estimation(
        rows=ESTIMATE.rows,
        unit="bits",
        seed=0,
        curve=tuple(np.array([[9, 99], [0.1, 0.4], [0.1, 0]])),
    ),
    "barrier": lambda: lg.barrier(CUT, detection=0.9),
    "simulate": lambda: lg.simulate(LABELS, cases=20, measurements=3),
    "by_case": lambda: lg.simulate(LABELS, cases=3, measurements=2, by_case=True),
    "observe": lambda: lg.observe(LABELS, {"x": [1, 2], "item": ["inf", "B"]}),
    "pattern": lambda: lg.observe(IMAGE, {"x": np.array([[0, 5, 1, 4]])}),
    "density": lambda: lg.observe(SMOOTH, {"x": [2.0]}),
}
WHOLE_PLOTS = list(MAKERS)[: list(MAKERS).index("barrier")]


@cache
def made(name):
    return MAKERS[name]()


def reloaded(result, folder):
    result.to_json(file := folder / "result.json")
    assert file.read_text() == result.to_json()
    return lg.Result.load(file)


def drawn(result):
    def of(axes):
        marks = [line.get_xydata() for line in axes.lines] + [x.get_array() for x in axes.images]
        return axes.get_title("left"), axes.get_xlabel(), [repr(x.tolist()) for x in marks]

    return [of(axes) for axes in result.plot().axes]


def test_a_result_is_a_sequence_of_rows_and_true_when_empty(tmp_path):
    result = made("assess")
    assert (len(result), result[0], result[np.int64(-1)]) == (2, *result.rows)
    assert tuple(result) == result[:] == tuple(reversed(result))[::-1] == result.rows
    assert list(pd.DataFrame(result)["measurements"]) == [1, 2]
    assert np.array(result).tolist() == list(result.rows)
    with pytest.raises(TypeError, match=r"to_pandas\(\)\['total'\]"):
        result["total"]
    empty = reloaded(replace(result, rows=()), tmp_path)
    assert (bool(empty), len(empty), list(empty)) == (True, 0, [])
    with pytest.raises(lg.InputError, match="no rows"):
        empty.plot()


def test_csv_goes_to_a_file_and_a_bad_path_is_named(tmp_path):
    result = lg.assess(study_of("poisson(1 + s)", secrets={"θ": "s"}))
    result.to_csv(str(tmp_path / "a.csv"))
    assert (tmp_path / "a.csv").read_bytes() == result.to_csv().encode()
    for path, words in ((tmp_path / "no" / "a.csv", "cannot be written"), (3, "name of a file")):
        with pytest.raises(lg.InputError, match=words):
            result.to_csv(path)


@pytest.mark.parametrize("name", MAKERS)
def test_each_kind_of_result_opens_as_it_was(name, tmp_path):
    result = made(name)
    again = reloaded(result, tmp_path)
    assert (type(again), again.rows) == (type(result), result.rows)
    assert (repr(again), again._repr_html_()) == (repr(result), result._repr_html_())
    assert (again.to_json(), again.to_csv()) == (result.to_json(), result.to_csv())
    if name in WHOLE_PLOTS:
        assert drawn(again) == drawn(result)
    else:
        assert all(axes.has_data() for axes in again.plot().axes)


def test_a_label_stays_text_beside_an_infinity(tmp_path):
    row = reloaded(made("by_value"), tmp_path)[0]
    assert (row.value, row.total) == ("inf", -math.inf)


def test_rows_alone_draw_the_same_means_and_posterior(tmp_path):
    result = lg.simulate(COUNTS, cases=5, measurements=3, by_case=True)
    means = result.trajectories["p", "s"].learning.mean(axis=0)
    for own in (result, lg.simulate(COUNTS, cases=5, measurements=3)):
        lines = reloaded(own, tmp_path).plot().axes[0].lines
        (mean,) = (line for line in lines if line.get_label() == "mean")
        assert mean.get_ydata() == pytest.approx(means)
    seen = lg.observe(COUNTS, {"x": [7]}, actual={"s": 4})
    line = reloaded(seen, tmp_path).plot().axes[0].lines[-1]
    assert line.get_ydata()[::2] == pytest.approx(seen.distributions["s"].posterior)
    assert "plot" not in json.loads(seen.to_json())  # neither the truth nor the actual value


def test_a_new_kind_of_row_needs_no_code(tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class PairRow(rows.Row):
        pair: tuple[str, str]
        margins: tuple[float, ...] | None

    monkeypatch.setattr(rows, "PairRow", PairRow, raising=False)
    for row in (
        PairRow(pair=("inf", "b"), margins=(1.0, math.inf), **PLAIN),
        rows.GuessRow(chance=0.5, error=math.inf, **SETTING),
        rows.CheckRow(seconds=None, **SETTING),
        rows.VerdictRow(protocol="p", item=3, measurements=1, pass_chance=1.0, **PLAIN),
    ):
        result = lg.Result(rows=(row,), unit="bits", seed=0, omitted=frozenset({"gain"}))
        assert reloaded(result, tmp_path).rows == (row,)


def test_the_files_of_sweep_and_design_and_of_the_command_open(tmp_path, command):
    swept = lg.sweep(CUT, vary={"cut": [1, 2]}, output=tmp_path / "s.json")
    designed = lg.design(CUT, vary={"cut": [12, 13]}, detection=0.9, output=tmp_path / "d.json")
    assert repr(lg.Result.load("s.json")) == repr(swept)
    assert repr(lg.Result.load("d.json")) == repr(designed)
    printed = command("assess", FORMAT1 / "counts.toml", "--json").out
    (tmp_path / "shell.json").write_text(printed, "utf-16")  # as PowerShell's > does
    assert lg.Result.load("shell.json").to_json() + "\n" == printed
    assert lg.assess(stored("counts")).to_json() + "\n" == printed


@pytest.mark.parametrize("file", [*OLD, FORMAT1 / "barrier_sweep.json"], ids=lambda file: file.stem)
def test_a_result_of_the_first_release_opens_whole(file):
    result, records = lg.Result.load(file), json.loads(file.read_text())["results"]
    assert json.loads(result.to_json())["results"] == records
    assert repr(result).count("\n") > len(records)
    assert file.stem == "example" or all(axes.has_data() for axes in result.plot().axes)


def changed(old, new):
    return lambda text: text.replace(old, new, 1)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:500], r"cut short at line 2.*save it again"),
        (lambda text: text[: text.index("}") + 1], "cut short"),
        (lambda text: text + text, "extra data"),
        (lambda text: "", "is empty"),
        (lambda text: "[1, 2]", "is no saved result"),
        (lambda text: '{"a": 1}', "no result of leakgauge"),
        (lambda text: made("assess").to_csv(), "is a table.*to_json"),
        (lambda text: '{"results": ' + "[" * 10**5, "too deeply"),
        (changed('"format": 1', '"format": 2'), "format 2.*Upgrade"),
        (changed('"format": 1', '"format": "1"'), 'format cannot be "1"'),
        (changed('"unit": "bits", ', ""), "'unit' is missing"),
        (changed('"seed": 0', '"seed": ' + "9" * 5000), "thousands of digits"),
        (changed('"measurements": 2', '"measurements": 2.5'), "row 2, measurements cannot be 2.5"),
        (changed('"mismatch": 0.0', '"mismatch": "0.0"'), 'row 1, mismatch cannot be "0.0"'),
        (changed('"mismatch": 0.0', '"mismatch": true'), "row 1, mismatch cannot be true"),
        (changed('"mismatch": 0.0', '"mismatch": NaN'), "no NaN"),
        (changed('{"total": 0.0', '{"total": []'), "row 1, stderr.total cannot be"),
        (changed('"mismatch": "inf", ', ""), "row 3: 'mismatch' is missing"),
        (changed('"mismatch": 0.0, ', ""), "row 2, mismatch: the first row has no such"),
        (changed('"secret": "s", ', ""), "row 1: 'secret' is missing"),
        (changed('"total"', '"totl"'), "'totl', which is not known"),
        (changed('{"total": 0.0', '{"total": -1'), "row 1, stderr of 'total' cannot be negative"),
    ],
)
def test_a_damaged_result_gets_the_cause_and_the_fix(damage, words, tmp_path):
    (file := tmp_path / "r.json").write_text(damage((FORMAT1 / "results/assess.json").read_text()))
    with pytest.raises(lg.InputError, match=words) as caught:
        lg.Result.load(file)
    assert caught.value.where == str(file)


def test_rows_that_no_command_gives_are_blamed_on_the_file(tmp_path):
    whole = json.loads(made("barrier").to_json())
    whole["results"][0] |= {"rule_leak": 0.5, "rule_completeness": None}
    (file := tmp_path / "r.json").write_text(json.dumps(whole))
    with pytest.raises(lg.InputError, match="do not fit together"):
        lg.Result.load(file)


def test_another_kind_of_file_is_named(monkeypatch):
    for file, words in (
        (FORMAT1.parent / "lights" / "light.json", "Light.load"),
        (EXAMPLES / "counts.toml", "leakgauge.load"),
    ):
        with pytest.raises(lg.InputError, match=words):
            lg.Result.load(file)
    monkeypatch.setattr(limits, "DATA_BYTES", 100)
    with pytest.raises(lg.TooLargeError):
        lg.Result.load(OLD[0])


def test_a_sweep_does_not_resume_from_a_damaged_row(tmp_path):
    lg.sweep(CUT, vary={"cut": [1]}, output=(file := tmp_path / "s.json"))
    file.write_text(file.read_text().replace('"mismatch": 0.0', '"mismatch": "0"', 1))
    with pytest.raises(lg.InputError, match=r"row 1, mismatch.*remove this one"):
        lg.sweep(CUT, vary={"cut": [1]}, output=file)


@settings(max_examples=15)
@given(st.sampled_from(["compare", "policy", "observe", "by_entry", "by_case"]), st.data())
def test_any_one_edit_gives_a_result_or_a_message(tmp_path_factory, name, data):
    whole = json.loads(made(name).to_json())
    owner, key = whole, data.draw(st.sampled_from(["results", *{"plot"} & whole.keys()]))
    while isinstance(owner[key], dict | list) and owner[key] and data.draw(st.integers(0, 5)):
        owner = owner[key]
        key = data.draw(st.sampled_from([*owner] if isinstance(owner, dict) else range(len(owner))))
    owner[key] = copy.copy(data.draw(st.sampled_from([None, -1, 0, "inf", "x", [], {}, [[]]])))
    (file := tmp_path_factory.mktemp("edit") / "r.json").write_text(json.dumps(whole))
    try:
        found = len(lg.Result.load(file).plot().axes)
    except lg.InputError as error:
        found = error.message.count("save it again") + error.message.count("no rows")
    assert found
