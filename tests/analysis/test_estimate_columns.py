"""The guesses of `estimate`, and the columns to which it traces a leak."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from studies import only

import leakgauge as lg
from leakgauge.analysis.sampled.columns import _cuts
from leakgauge.learners.classes import _tries
from leakgauge.limits import TRACED_COLUMNS
from leakgauge.results.plots.charts.estimates import estimation_charts


def estimated(**columns):
    return only(lg.estimate(columns, secret="s", jobs=1))


@pytest.fixture
def bits():
    return np.random.default_rng(0).integers(2, size=(5, 400))


def test_guesses_are_those_of_the_true_channel():
    joint = np.array([[8, 1], [4, 2], [2, 12], [1, 6]]) / 36
    cells = np.random.default_rng(0).choice(8, 2000, p=joint.ravel())
    row, tries = estimated(s=cells // 2, x=cells % 2), np.arange(4, 0, -1)
    wanted = {"guesses": tries @ np.sort(joint, axis=0).sum(axis=1)}
    wanted["guesses_before"] = tries @ np.sort(joint.sum(axis=1))
    for field, value in wanted.items():
        assert getattr(row, field) == approx(value, abs=3 * row.stderr[field])
        assert row.stderr[field] < 0.04
    assert (row.shown_alone, row.hidden_alone) == ({"x": row.estimate}, {"x": 0})


def test_tied_values_share_their_tries():
    chances = np.tile([0.4, 0.1 + 0.2, 0.3, 0.3, 0.0], (5, 1))
    assert _tries(chances, np.arange(5)).tolist() == [1, 3, 3, 3, 5]


def test_two_shares_leak_only_together(bits):
    row = estimated(s=bits[0] ^ bits[1], a=bits[0], b=bits[1], c=bits[2])
    assert row.shown_alone == approx({"a": 0, "b": 0, "c": 0}, abs=0.06)
    assert row.hidden_alone == approx({"a": 0, "b": 0, "c": 1}, abs=0.06)
    assert "'a' leaks together with others" in row.warnings[2]
    assert "'c'" not in row.warnings[2]


def test_hiding_a_redundant_column_saves_nothing(bits):
    row = estimated(s=bits[0], a=bits[0], copy=bits[0], pad=bits[1], padded=bits[0] ^ bits[1])
    assert row.shown_alone == approx({"a": 1, "copy": 1, "pad": 0, "padded": 0}, abs=0.06)
    assert row.hidden_alone == approx(dict.fromkeys(row.shown_alone, 1), abs=0.06)
    assert row.warnings[2].startswith("The leak is in columns 'a', 'copy'.")
    assert "hiding it still leaves" in row.warnings[2]


def test_a_leak_that_the_named_columns_do_not_explain_is_said_to_be(bits):
    s, pads = bits[0], {f"p{n}": bits[n] for n in (1, 2)}
    row = estimated(s=s, half=s & bits[3], **pads, **{f"{k}s": s ^ pad for k, pad in pads.items()})
    assert row.shown_alone["half"] == approx(0.3113, abs=3 * row.stderr["shown_alone.half"])
    assert row.warnings[2].startswith("Only part of the leak")


def test_among_many_columns_the_one_that_leaks_is_singled_out():
    rng = np.random.default_rng(0)
    s, x = rng.normal(size=500), rng.normal(size=(500, 30))
    x[:, 17] += math.sqrt(3) * s
    row = estimated(s=s, x=x)
    assert row.shown_alone["x[17]"] == approx(1, abs=3 * row.stderr["shown_alone.x[17]"])
    assert row.hidden_alone["x[17]"] == approx(0, abs=0.05)
    assert "The leak is in column 'x[17]'." in row.warnings[2]
    assert f"30 observed columns in {len(row.shown_alone)} groups" in row.warnings[3]


@given(st.lists(st.sampled_from([0, 0, 0, 0.5, 2, 90]), min_size=13, max_size=200))
def test_groups_are_few_and_cover_every_column(strengths):
    cuts = _cuts(np.array(strengths, float))
    assert (cuts[0], cuts[-1]) == (0, len(strengths))
    assert 8 <= len(cuts) - 1 == len(set(cuts)) - 1 <= TRACED_COLUMNS


def test_columns_without_a_name_of_their_own_go_by_number(command, bits):
    rows = "".join(f"{a},{b},{c},{a + 2 * b}\n" for a, b, c in bits[:3, :240].T)
    Path("d.csv").write_text("a,b,t,t\n" + rows)
    (row,) = json.loads(command("estimate", "d.csv", "--secret", "a,b", "--json").out)["results"]
    assert row["shown_alone"] == approx({"3": 0, "4": 2}, abs=0.1)
    assert row["guesses"] == 1


def test_the_charts_need_only_the_row(bits):
    row = estimated(s=bits[0], a=bits[0], b=bits[1])
    alone, columns = estimation_charts(row, None, "bits")
    assert alone.marks[0].y == [row.estimate]
    assert columns.x.names == ("a", "b")
    assert columns.marks[-1].y.tolist() == list(row.hidden_alone.values())
