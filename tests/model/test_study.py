"""The study format: what its words mean, and the advice that mistakes get."""

import json
import math
import tomllib

import jsonschema
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from studies import EXAMPLES, FORMAT1, ROOT, assessed, study_of

import leakgauge as lg

SCHEMA = json.loads((ROOT / "docs" / "study.schema.json").read_text())
CONSTANTS = {"v": [1, 2, 3, 4], "m": [[1, 2], [3, 4]], "t": {"10": 1, "20": 3}, "by": {"a": 5}}


def truth_of(values, truth, **top):
    rows = lg.assess(study_of("s", values, truth, "uniform()", **top), by_value=True).rows
    return {row.value: row.probability for row in rows}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 * 3 ** 2 + 1", 19),
        ("-2 ** 2", -4),
        ("7 // 2 + 7 % 2 + 1 / 4", 4.25),
        ("(1 < 2) + (2 < 3)", 2),
        ("(0.1 + 0.2 > 0.3) + 2 * (0.1 + 0.2 == 0.3) + floor(0.29 * 100)", 31),
        ("(55 - 54.8 <= 0.2) + (55 - 54.8 < 0.2000001) + floor((55.3 - 55) * 10)", 5),
        ("sum([55 - 54.8, 0.1] <= 0.2) + ((55 - [54.8, 1])[0] <= 0.2)", 3),
        ("round((55 - 54.8) * 2.5) + round(0.5000001) + round((55.3 - 55) * 5)", 3),
        ("1 < 2 < 2 or not 1", 0),
        ("round(2.5) + round(3.5) + floor(-0.5)", 5),
        ("min(3, 1, 2) + max(3, 4) + clip(9, 0, 2) + abs(-1)", 8),
        ("sqrt(exp(log(9))) + floor(pi)", 6),
        ("where(0 > 0, log(0), 7)", 7),
        ("sum(v * v) + v[3] + sum(v[1:3])", 39),
        ("normalize(v)[1]", 0.2),
        ("m[1][0] + sum(m[0])", 6),
        ("t[20] + by['a'] + interp(t, 12.5)", 9.5),
    ],
)
def test_expressions(text, value):
    study = study_of("s", constants=CONSTANTS, secrets={"e": f"0 * s + ({text})"})
    assert [row.value for row in lg.assess(study, by_value=True).rows] == approx([value])


@pytest.mark.parametrize(
    ("truth", "weights"),
    [
        ("normal(sd=2, mean=1)", stats.norm(1, 2).pdf),
        ("laplace(1, 2)", stats.laplace(1, 2).pdf),
        ("lognormal(2, 0.5)", stats.lognorm(0.5, scale=2).pdf),
        ("poisson(2)", stats.poisson(2).pmf),
        ("negative_binomial(2, 3)", stats.nbinom(3, 0.6).pmf),
        ("weights(s ** 2)", np.square),
        ("weights(v)", np.array),
        ("uniform(1, 4)", np.ones_like),
        ([0.1, 0.2, 0.3, 0.405], lambda _: np.array([0.1, 0.2, 0.3, 0.405])),
    ],
)
def test_a_belief_is_evaluated_at_each_value_and_normalised(truth, weights):
    found, expected = truth_of([1, 2, 3, 4], truth, constants=CONSTANTS), weights([1, 2, 3, 4])
    assert list(found.values()) == approx(expected / expected.sum())


def test_grids_fixed_values_and_labels():
    tenths, cells = {"from": 0, "to": 0.4, "step": 0.1}, {"from": 0, "to": 1, "cells": 2}
    assert list(truth_of(tenths, "uniform()")) == [0, 0.1, 0.2, 0.3, 0.4]
    assert truth_of(tenths, "0.1 + 0.2") == {0.3: 1}
    assert truth_of(cells, 0.6) == {0.75: 1}
    assert truth_of(["NA", "pi"], "pi") == {"pi": 1}
    assert truth_of(["a", "b", "c"], {"c": 0.4, "a": 0.6}) == approx({"a": 0.6, "c": 0.4})


def test_values_that_differ_by_rounding_are_one():
    assert assessed(study_of("0.1 * s + 0.2 - 0.1 * s", range(9))).total == 0


def test_the_studys_names_hide_built_in_ones():
    assert truth_of([3, 4], "pi", constants={"pi": 4}) == {4: 1}


def test_cutting_off_a_distribution_is_reported():
    (warning,) = assessed(study_of("s", range(10, 60), "normal(20, 10)", "uniform()")).warnings
    assert f"{100 * stats.norm.cdf(9.5, 20, 10):.3g}%" in warning


def test_refine_measures_the_grids_error():
    def on(cells, **options):
        return assessed(study_of("normal(s, 0.1)", {"from": 0, "to": 1, "cells": cells}), **options)

    assert on(4, refine=True).grid_error == approx(on(8).total - on(4).total)


def test_utility_sees_the_studys_unit():
    study = study_of("s", utility="3 * s ** 2", unit="bits")
    row = assessed(study, unit="nats")
    assert (row.total, row.utility) == approx((math.log(2), 3))


def test_a_state_that_neither_model_allows_raises_nothing():
    assert assessed(study_of("poisson(s)", [-1, 2], [0, 1])).total == 0


@pytest.mark.parametrize(
    ("given", "where", "words"),
    [
        ({"output": "poisson(s - 4)"}, "protocols.p.outputs.x", "rate is -4 at s = 0"),
        ({"output": "poison(s)"}, "protocols.p.outputs.x", "Did you mean 'poisson'"),
        ({"output": "normal(s)"}, "protocols.p.outputs.x", "Write normal(mean, sd)"),
        ({"output": "poisson(s) + 1"}, "protocols.p.outputs.x", "whole expression"),
        ({"output": "poisson(2 s)"}, "protocols.p.outputs.x", "2 * x"),
        ({"output": "s ^ 2"}, "protocols.p.outputs.x", "**"),
        ({"output": "s # note"}, "protocols.p.outputs.x", "'#'"),
        ({"output": "s.real"}, "protocols.p.outputs.x", "attribute"),
        ({"output": "1 if s else 2"}, "protocols.p.outputs.x", "where("),
        ({"output": "__import__('os')"}, "protocols.p.outputs.x", "not a known function"),
        ({"output": "s * v[9]"}, "protocols.p.outputs.x", "9"),
        ({"output": "interp(t, s)"}, "protocols.p.outputs.x", "outside"),
        ({"output": "categorical(v)"}, "protocols.p.outputs.x", "normalize("),
        ({"output": "s == 'B'", "values": ["a", "b"]}, "protocols.p.outputs.x", "mean 'b'"),
        ({"output": {"x": "y", "y": "s"}}, "protocols.p.outputs.x", "defined later"),
        ({"output": {"v": "s"}}, "protocols.p.outputs.v", "used twice"),
        ({"truth": [0.5, 0.6]}, "variables.s.truth", "1.1"),
        ({"truth": "uniform(1, 0)"}, "variables.s.truth", "must allow one of the values"),
        ({"truth": "weights(s > 5)"}, "variables.s.truth", "must allow one of the values"),
        ({"truth": stats.norm([0, 5], 1)}, "variables.s.truth", "scalar"),
        ({"output": "f(s * v)", "functions": {"f": np.sum}}, "protocols.p.outputs.x", "axis=1"),
        (
            {"output": "f(s + 1)", "functions": {"f": lambda x: x / x.sum()}},
            "protocols.p.outputs.x",
            "each state on its own",
        ),
        (
            {"output": {"h": "poisson(9)", "x": "binomial(h, 2 * s)"}, "protocol": {"reveal": "x"}},
            "protocols.p.outputs.x",
            "p between 0 and 1",
        ),
        (
            {
                "output": "poisson(s * a)",
                "constants": {"a": {"x": 3, "y": 7}, "b": {"y": 7, "x": 3}},
                "protocol": {"assumed": {"x": "poisson(s * b)"}},
            },
            "protocols.p.assumed.x",
            "same labels",
        ),
        ({"truth": 7}, "variables.s.truth", "7"),
        ({"prior": [1, 0]}, "secret 's'", "probability 0.5"),
        ({"protocol": {"reveal": ["xx"]}}, "protocols.p.reveal", "Did you mean 'x'"),
        ({"protocol": {"accept": "x > 0 && x < 2"}}, "protocols.p.accept", "'and'"),
        ({"constants": {"unit": "nats"}}, "constants.unit", "above the first"),
        ({"secrets": {"a": True}}, "secrets.a", "a name in quotes"),
        ({"protocol": {"accept": "s > 0"}}, "protocols.p.accept", "hidden"),
        ({"hoaxes": {"h": {"z": 1}}}, "hoaxes.h.z", "'s'"),
        ({"format": 2}, "format", "Upgrade"),
        ({"titel": ""}, "titel", "Did you mean 'title'"),
    ],
)
def test_a_mistake_names_its_key_and_the_fix(given, where, words):
    with pytest.raises(lg.InputError) as caught:
        lg.assess(study_of(**{"output": "s", "constants": CONSTANTS, **given}))
    assert caught.value.where == where
    assert words in caught.value.message


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ({"output": "s" + " + 1" * 3000}, {}),
        ({"output": "-" * 300 + "s"}, {}),
        ({"output": "(" * 300 + "s" + ")" * 300}, {}),
        ({"output": "s", "values": {"from": 0, "to": 1e12, "step": 1}}, {}),
        ({"output": "s", "constants": {f"c{n}": n for n in range(1001)}}, {}),
        ({"output": "laplace(s, 1)"}, {"measurements": 10**9}),
        ({"output": "laplace(s, 1)"}, {"measurements": 50, "method": "exact"}),
    ],
)
def test_input_past_a_limit_is_refused(given, options):
    with pytest.raises(lg.TooLargeError):
        lg.assess(study_of(**given), **options)


def test_the_schema_is_current():
    assert lg.Study.model_json_schema() == SCHEMA, "see CONTRIBUTING.md for how to rewrite it"


def test_the_schema_takes_every_good_study_and_finds_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for path in (*EXAMPLES.glob("*.toml"), *FORMAT1.glob("*.toml")):
        validator.validate(tomllib.loads(path.read_text()))
    assert not validator.is_valid(tomllib.loads((FORMAT1 / "bad/misspelt_key.toml").read_text()))


def test_a_function_that_writes_to_its_argument_harms_nothing():
    study = study_of("f(s)", functions={"f": lambda x: x.__iadd__(1)})
    assert [row.value for row in lg.assess(study, by_value=True).rows] == [0, 1]


def test_pandas_objects_are_matched_by_label():
    assert truth_of(["a", "b"], pd.Series({"b": 0.9, "a": 0.1})) == approx({"a": 0.1, "b": 0.9})
    table = pd.DataFrame([[0.2, 0.8], [1, 0]], index=["u", "v"], columns=["b", "a"])
    assert truth_of(["a", "b"], "t['u']", constants={"t": table}) == approx({"a": 0.8, "b": 0.2})


def test_large_whole_numbers_stay_apart():
    assert assessed(study_of("s + 2 ** 50", range(3))).total == approx(math.log(3))


@pytest.mark.parametrize("weights", ["exp(-s ** 2 / 2)", "3 * exp(-s ** 2 / 4) ** 2 / 7"])
def test_a_weight_that_underflows_is_not_zero(weights):
    row = assessed(study_of("s", [0, 100], prior=f"weights({weights})"))
    assert row.total == approx(100**2 / 4)


def test_a_binomial_share_of_hidden_poisson_counts_is_poisson():
    outputs = {"a": "poisson(3 * s)", "b": "poisson(2)", "x": "binomial(a + b, 0.3)"}
    merged, summed = (
        assessed(study_of(outputs | change, protocol={"reveal": "x"}), measurements=2).total
        for change in ({}, {"x": "binomial(round(a + b), 0.3)"})
    )
    assert merged == approx(summed, abs=1e-10)
