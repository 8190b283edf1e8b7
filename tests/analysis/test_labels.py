"""`learning` matches its arguments by label."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import leakgauge as lg

SECRETS, OUTCOMES = ["a", "b", "c"], [10, 20, 30]
CHANNEL = pd.DataFrame([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4]], SECRETS, OUTCOMES)
ASSUMED = pd.DataFrame([[0.5, 0.4, 0.1], [0.2, 0.7, 0.1], [0.1, 0.3, 0.6]], SECRETS, OUTCOMES)
TRUTH, PRIOR = pd.Series([0.5, 0.3, 0.2], SECRETS), pd.Series([0.1, 0.2, 0.7], SECRETS)
GIVEN = {"channel": CHANNEL, "truth": TRUTH, "prior": PRIOR, "assumed": ASSUMED}
TOTAL = sum(
    TRUTH[s] * CHANNEL[o][s] * np.log2(ASSUMED[o][s] / (PRIOR @ ASSUMED[o]))
    for s in SECRETS
    for o in OUTCOMES
)


def as_dict(table):
    return table.to_dict("index") if table.ndim == 2 else table.to_dict()


@pytest.mark.parametrize("form", [lambda table: table, as_dict])
@pytest.mark.parametrize("name", GIVEN)
def test_any_argument_may_come_in_another_order(name, form):
    moved = GIVEN[name].iloc[[2, 0, 1]]
    row = lg.learning(**GIVEN | {name: form(moved[[20, 30, 10]] if moved.ndim == 2 else moved)})
    assert (row.total, row.warnings) == (approx(TOTAL), ())


@pytest.mark.parametrize(
    "change",
    [
        {"assumed": [ASSUMED.loc["a"], ASSUMED.loc["b"][::-1], ASSUMED.loc["c"].to_dict()]},
        {"assumed": ASSUMED.rename(columns=str).iloc[:, ::-1]},
        {"assumed": {s: ASSUMED.loc[s].tolist() for s in "cab"}},
        {"channel": CHANNEL.to_numpy()},
        {"truth": TRUTH.tolist(), "assumed": ASSUMED.to_numpy()},
        {name: table.set_axis(["a", "a", "b"]) for name, table in GIVEN.items()},
    ],
)
def test_other_forms_with_one_meaning(change):
    row = lg.learning(**GIVEN | change)
    assert (row.total, row.warnings) == (approx(TOTAL), ())


@pytest.mark.parametrize(
    "change",
    [{"truth": TRUTH.tolist(), "prior": PRIOR[::-1]}, {"truth": TRUTH.reset_index(drop=True)}],
)
def test_an_order_that_had_to_be_assumed_is_stated(change):
    row = lg.learning(**GIVEN | change)
    assert row.total == approx(TOTAL)
    assert "of truth have no labels" in row.warnings[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"prior": PRIOR.rename({"c": "d"})}, "prior: .* Missing: 'c'. Extra: 'd'"),
        ({"truth": {"a": 0.5, "b": 0.5}}, "truth: .* Missing: 'c'"),
        ({"assumed": ASSUMED.rename(columns={30: 40})}, "assumed: labels its outcomes"),
        ({"assumed": ASSUMED.T}, "assumed: labels its secrets"),
        ({"prior": PRIOR.set_axis(["a", "b", "a"])}, "prior: has 'a' twice"),
        ({"channel": CHANNEL.set_axis(["a", "b", "b"])}, "channel: has 'b' twice"),
        ({"channel": CHANNEL.to_numpy(), "prior": PRIOR[::-1]}, "channel has no labels"),
        ({"channel": [{10: 1}, [1], [1]]}, "only some rows"),
        ({"assumed": {"c": [1], "b": [0, 1], "a": [1]}}, "different lengths"),
        ({"prior": {"c": 0.5, "b": 0.5, "a": 0}}, "rules out the secrets 'a'"),
    ],
)
def test_labels_that_do_not_match_are_refused(change, words):
    with pytest.raises(lg.InputError, match=words):
        lg.learning(**GIVEN | change)
