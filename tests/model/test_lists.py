"""Wherever a list is expected, anything with its entries in order will do."""

import numpy as np
import pandas as pd
import pytest
from studies import assessed, study_of

import leakgauge as lg
from leakgauge.analysis.fingerprint import fingerprint

FORMS = {
    "tuple": tuple,
    "array": np.array,
    "objects": lambda x: np.array(x, object),
    "index": pd.Index,
    "object index": lambda x: pd.Index(x, dtype=object),
    "nullable index": lambda x: pd.Index(pd.array(x)),
    "categorical": pd.Categorical,
    "keys": lambda x: dict.fromkeys(x).keys(),
    "values": lambda x: dict(enumerate(x)).values(),
}


def built(form, chances):
    variables = {
        "s": lg.Variable(values=form([3, 1, 2]), truth=chances([0.5, 0.3, 0.2])),
        "kind": lg.Variable(values=form(["b", "a"]), truth="uniform()"),
        "v": lg.Variable(values=form([0, 1]), truth="uniform()", size=2, shape=form([1, 2])),
    }
    protocol = lg.Protocol(
        measurements=form([2, 1]),
        items=form([1]),
        choices={"level": form([5, 4])},
        outputs={"x": "poisson(s + level)", "y": "poisson(sum(gain))"},
        reveal=form(["y", "x"]),
    )
    return lg.Study(
        constants={"gain": chances([2, 7])},
        variables=variables,
        secrets={"both": form(["s", "kind"])},
        hoaxes={"h": {"s": {"any": form([7, 6])}, "kind": {"any": form(["a", "b"])}}},
        protocols={"p": protocol},
    )


@pytest.mark.parametrize("name", [*FORMS, "series"])
def test_every_form_gives_the_study_that_lists_give(name):
    form = FORMS.get(name, lambda x: pd.Series(x, index=range(len(x), 0, -1)))
    chances = FORMS.get(name, list)  # those of a Series go by label
    assert fingerprint(built(form, chances)) == fingerprint(built(list, list))


def test_a_range_and_a_tables_own_index_are_values():
    table = pd.DataFrame({"lo": [0.9, 0.2], "hi": [0.1, 0.8]}, pd.Index(["b", "a"], dtype="string"))
    by_index = study_of("categorical(t[s])", table.index, constants={"t": table})
    by_range = study_of("categorical(t[s])", range(2), constants={"t": table.to_numpy()})
    wanted = lg.learning(table.to_numpy(), [0.5, 0.5], unit="nats").total
    assert [assessed(by_index).total, assessed(by_range).total] == pytest.approx([wanted] * 2)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({1, 2}, "no order"),
        (range(10**30), "Shorten it"),
        (np.array(3), "Write a list"),
        (pd.Index([]), "one or more"),
        (pd.Index(["a", None]), "not both"),
        (pd.Series([1, None], dtype="Int64"), "nan or inf|not both"),
        (pd.Categorical(["a", "a"]), "twice"),
        (pd.MultiIndex.from_tuples([(1, 2), (1, 3)]), "holds lists"),
        (pd.date_range("2000", periods=2), "numbers, or else labels"),
        (pd.DataFrame({"a": [1, 2]}), "Write a list"),
    ],
)
def test_what_is_no_list_of_values_is_refused(values, words):
    with pytest.raises(lg.InputError, match=words):
        lg.Variable(values=values, truth="uniform()")


def test_a_table_of_tables_has_labelled_rows_and_columns():
    rows = {"a": {"x": 1, "y": 2}, "b": {"y": 4, "x": 3}}
    table = study_of("poisson(1)", constants={"t": rows}).constants["t"]
    assert (table.values.tolist(), table.columns.tolist()) == ([[1, 2], [3, 4]], ["x", "y"])
    with pytest.raises(lg.InputError, match=r"constants\.t\.b: has the columns 'x', and"):
        study_of("poisson(1)", constants={"t": rows | {"b": {"x": 3}}})
