"""A long result of `observe` holds columns, and acts as one that holds rows."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from studies import study_of

import leakgauge as lg
from leakgauge import limits
from leakgauge.results.json_forms import encoded_rows

STUDY = study_of("binomial(3, s / 2)", (0, 1, 2), secrets={"s": "s", "odd": "s == 1"})
DATA = {"x": [0, 0, 3, 1, 2, 0], "item": ["a", "a", "b", "b", "b", "a"]}


@pytest.fixture
def both(monkeypatch):
    plain = lg.observe(STUDY, DATA, actual={"s": 1})
    monkeypatch.setattr(limits, "TUPLE_ROWS", 5)
    held = lg.observe(STUDY, DATA, actual={"s": 1})
    assert isinstance(plain.rows, tuple)
    assert not isinstance(held.rows, tuple)
    return plain, held


def test_its_rows_act_as_a_tuple(both):
    plain, held = (result.rows for result in both)
    assert (len(held), list(held), [*reversed(held)]) == (12, list(plain), [*reversed(plain)])
    for place in (0, -1, np.int64(4), slice(2, 9, 3), slice(None, None, -1), slice(5, 5)):
        assert held[place] == plain[place] == both[1][place]
    assert held == plain == held == pickle.loads(pickle.dumps(both[1])).rows
    assert held != plain[:-1]
    assert held != lg.observe(STUDY, DATA, actual={"s": 0}).rows
    assert held + plain == plain + held == held + held == plain + plain
    assert (held.index(plain[7]), plain[3] in held) == (7, True)
    assert pd.DataFrame(held).equals(pd.DataFrame(plain))
    with pytest.raises(IndexError):
        held[12]


def test_it_is_shown_and_saved_alike(both, tmp_path):
    plain, held = both
    for form in ("__repr__", "_repr_html_", "to_json", "to_csv"):
        assert getattr(held, form)() == getattr(plain, form)()
    assert held.to_pandas().equals(plain.to_pandas())
    held.to_json(path := tmp_path / "seen.json")
    assert lg.Result.load(path).rows == held.rows
    lines = [[x.get_ydata() for a in result.plot().axes for x in a.lines] for result in both]
    np.testing.assert_equal(*lines)


def test_columns_are_encoded_as_their_rows_are():
    columns = {
        "numbers": [1, -0.0, None, 1e-7],
        "infinite": [np.inf, -np.inf, np.nan, 2.0],
        "mixed": [True, 1, 1.0, "a, %s"],
        "nested": [{"a": 1, "b": 2}, (), ("x", "y"), [1, 2]],
    }
    plain = columns | {"infinite": ["inf", "-inf", None, 2.0]}
    rows = (dict(zip(plain, row, strict=True)) for row in zip(*plain.values(), strict=True))
    assert list(encoded_rows(list(columns), [columns.values()])) == list(map(json.dumps, rows))
