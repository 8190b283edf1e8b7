"""`simulate` and `observe`."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import cases
from pytest import approx
from scipy import stats
from studies import assessed, only, stored, study_of

import leakgauge as lg


@given(cases(), st.integers(0, 99))
def test_the_mean_of_simulate_agrees_with_assess(case, seed):
    for row in lg.simulate(case.study(), cases=4000, measurements=3, seed=seed).rows:
        terms = case.terms(row.measurements)
        for field, term in (("learning_mean", "total"), ("entropy_drop_mean", "entropy_drop")):
            assert getattr(row, field) == approx(terms[term], abs=5 * row.stderr[field] + 1e-9)


@given(cases(["c"]))
def test_following_a_class_item_by_item_agrees_with_assess(case):
    for row in lg.simulate(case.study(), cases=4000, measurements=1, items=3).rows:
        error = 5 * row.stderr["learning_mean"] + 1e-9
        assert row.learning_mean == approx(case.terms(1, row.items)["total"], abs=error)


def test_the_summaries_are_those_of_the_trajectories():
    options = {"cases": 300, "measurements": 4}
    result = lg.simulate(stored("counts"), **options)
    paths, last = result.trajectories["open", "theta"], result.rows[-1]
    learning, error = paths.learning[:, -1], np.abs(paths.map[:, -1] - paths.actual)
    assert (last.learning_median, last.map_error_mean) == approx(
        (np.median(learning), error.mean())
    )
    assert last.corr_learning_error == approx(np.corrcoef(learning, error)[0, 1])
    assert last.corr_entropy_span == approx(
        np.corrcoef(paths.entropy_drop[:, -1], paths.span[:, -1])[0, 1]
    )
    by_case = lg.simulate(stored("counts"), by_case=True, jobs=1, **options).rows
    assert [row.learning for row in by_case] == list(paths.learning.ravel())


def test_labels_have_no_span_and_an_error_of_zero_or_one():
    study = study_of("bernoulli(where(s == 'a', 0.8, 0.2))", ["a", "b"])
    row = only(lg.simulate(study, cases=4000))
    assert row.span_mean is None
    assert row.map_error_mean == approx(0.2, abs=0.03)


@given(cases(["s"]), st.lists(st.integers(0, 1), min_size=3, max_size=3), st.integers(0, 2))
def test_observe_is_bayes_rule(case, seen, actual):
    case.shows_key = False
    rows = lg.observe(case.study(), {"o": seen}, actual={"s": actual}).rows
    for n, row in enumerate(rows, 1):
        posterior, measures = case.after([tuple((o,) for o in seen[:n])], actual)
        assert row.learning == approx(measures["learning"], abs=1e-10)
        assert row.class_learning == approx(measures["class_learning"])
        assert row.map == max(posterior, key=posterior.get)
    assert list(rows[-1].posterior.values()) == approx(list(posterior.values()))


@given(cases(["c"]), st.integers(0, 1), st.integers(0, 1))
def test_several_items_update_the_class_together(case, first, second):
    case.shows_key = False
    row = lg.observe(case.study(), {"item": ["a", "b"], "o": [first, second]}).rows[-1]
    posterior, _ = case.after([((first,),), ((second,),)], actual=1)
    assert row.posterior["1"] == approx(posterior[1])
    assert row.learning is None


def test_the_span_of_a_normal_posterior():
    study = study_of("normal(s, 2)", {"from": -20, "to": 20, "cells": 4000})
    row = only(lg.observe(study, {"x": [1.234]}))
    assert (row.map, row.span) == approx((1.235, 4 * stats.norm.ppf(0.65)), abs=1e-4)


def test_data_that_the_truth_makes_wildly_unlikely_get_a_warning():
    def warnings(counts):
        return lg.observe(stored("counts"), {"counts": counts}).rows[-1].warnings

    assert warnings([38, 45, 41]) == ()
    assert "wildly unlikely" in warnings([38, 450, 41])[0]


def test_a_reading_that_the_inspector_rules_out_names_its_row():
    with pytest.raises(lg.InputError, match=r"row 2.*rules out x = 9"):
        lg.observe(study_of("binomial(5, 0.2 + s / 2)"), {"x": [3, 9, 1]})


def test_a_revealed_key_and_a_vector():
    key = lg.Variable(values=[1, 2], truth="uniform()", scope="measurement")
    protocol = {"variables": {"k": key}, "reveal": ["k", "x"]}
    study = study_of("poisson(k * (v + s))", protocol=protocol, constants={"v": [1, 3]})
    keys, counts = np.array([1, 2]), np.array([[2, 4], [3, 9]])
    odds = [stats.poisson.pmf(counts, np.outer(keys, [1 + s, 3 + s])).prod() for s in (0, 1)]
    row = lg.observe(study, {"k": keys, "x": counts, "s": [1, 1]}).rows[-1]
    assert row.learning == approx(math.log(2 * odds[1] / sum(odds)))
    assert row.entropy_drop == approx(assessed(study_of("s")).total - stats.entropy(odds))


def test_a_column_stands_for_one_name_when_two_differ_by_case():
    assert only(lg.observe(study_of({"S": "poisson(1 + s)"}), {"S": [1]})).learning is None


def test_a_revealed_number_stands_for_its_cell():
    key = lg.Variable(values={"from": 0, "to": 1, "cells": 4}, truth="uniform()")
    study = study_of("poisson(k + s)", protocol={"variables": {"k": key}, "reveal": ["k", "x"]})
    row = only(lg.observe(study, {"k": [0.3], "x": [1]}))
    odds = stats.poisson.pmf(1, [0.375, 1.375])
    assert row.posterior["1"] == approx(odds[1] / odds.sum())


def test_observe_carries_the_error_of_a_simulated_channel():
    study = study_of({"h": "normal([s, s], 1)", "x": "sum(h) > 4"}, protocol={"reveal": "x"})
    row, odds = (
        only(lg.observe(study, {"x": [1]}, actual={"s": 0})),
        stats.norm.sf(4, [0, 2], 2**0.5),
    )
    assert 0.02 < row.stderr["learning"] < 0.2
    assert row.learning == approx(math.log(odds[0] / odds.mean()), abs=4 * row.stderr["learning"])
