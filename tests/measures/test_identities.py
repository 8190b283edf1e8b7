"""The theorems, on generated studies."""

from dataclasses import replace

import dit
import numpy as np
import pytest
import qif
from hypothesis import given
from hypothesis import strategies as st
from oracle import cases
from pytest import approx
from studies import assessed, study_of

import leakgauge as lg

SIZES = st.sampled_from([(1, 1), (2, 1), (3, 1), (1, 2), (2, 2), (1, 3)])


@given(cases(), SIZES)
def test_every_term_agrees_with_a_naive_sum(case, size):
    row = assessed(case.study(), measurements=size[0], items=size[1])
    expected = case.terms(*size)
    assert row.method == "exact"
    assert {name: getattr(row, name) for name in expected} == approx(expected, abs=1e-10)


@given(cases(), st.integers(1, 6))
def test_total_splits_into_terms_that_are_not_negative(case, n):
    row = assessed(case.study(), measurements=n)
    assert row.total == approx(row.natural + row.corrective - row.mismatch, abs=1e-10)
    assert row.final_inaccuracy == approx(row.initial_inaccuracy - row.total, abs=1e-10)
    assert min(row.natural, row.corrective, row.mismatch, row.remaining) >= 0
    assert row.total <= row.natural + row.initial_inaccuracy + 1e-10


@given(cases(["joint"]), st.integers(1, 2))
def test_chain_rule(case, n):
    """Learning (c, s) is learning c, and then s in a study where c is known."""
    whole = assessed(case.study(), measurements=n).total
    first = assessed(replace(case, secret="c").study(), measurements=n).total
    rest = 0
    for c, known in enumerate(np.eye(2)):
        worlds = {name: replace(getattr(case, name), c=known) for name in ("truth", "belief")}
        given_c = replace(case, secret="s", **worlds)
        rest += case.truth.c[c] * assessed(given_c.study(), measurements=n).total
    assert whole == approx(first + rest, abs=1e-10)


@given(cases(), st.integers(1, 3))
def test_processing_the_data_never_adds_natural_learning(case, n):
    copy, source, both = (
        assessed(case.study(reveal=names), measurements=n).natural
        for names in (["o"], ["h"], ["h", "o"])
    )
    assert copy <= source + 1e-12
    assert both == approx(source, abs=1e-10)


@given(cases(), st.integers(1, 2))
def test_total_by_value_is_the_conditional_mean(case, n):
    case = replace(case, secret="sum")
    expected = case.by_value(n)
    rows = lg.assess(case.study(), measurements=n, by_value=True).rows
    assert [row.value for row in rows] == [0, 1, 2, 3]
    for row in rows:
        found = {"probability": row.probability, "total": row.total}
        assert found == approx(expected[row.value], abs=1e-10)


@given(cases(), SIZES, st.integers(0, 99))
def test_sampling_agrees_with_the_sum(case, size, seed):
    options = {"measurements": size[0], "items": size[1], "tolerance": 0.01, "seed": seed}
    row = assessed(case.study(), method="monte-carlo", **options)
    assert row.stderr["total"] <= 0.01
    for name, value in case.terms(*size).items():
        assert getattr(row, name) == approx(value, abs=5 * row.stderr[name] + 1e-9), name


@pytest.mark.parametrize("seed", range(5))
def test_natural_learning_is_the_mutual_information_of_qif_and_dit(seed):
    rng = np.random.default_rng(seed)
    channel, truth = rng.dirichlet(np.ones(7), 5), rng.dirichlet(np.ones(5))
    joint = dit.Distribution.from_ndarray(truth[:, None] * channel)
    study = study_of("categorical(t[s])", range(5), truth, constants={"t": channel}, unit="bits")
    for row in (lg.learning(channel, truth), assessed(study)):
        assert row.natural == approx(dit.shannon.mutual_information(joint, [0], [1]), abs=1e-9)
        leakage = qif.measure.shannon.add_leakage(truth, np.asfortranarray(channel))
        assert row.natural == approx(leakage, abs=1e-9)


@given(st.integers(0, 2**32), st.booleans(), st.sampled_from("CF"))
def test_plain_arrays_give_what_a_study_gives(seed, wrong, order):
    rng = np.random.default_rng(seed)
    channel = rng.dirichlet(np.ones(6), 4) * (rng.random((4, 6)) < 0.8) + np.eye(4, 6)
    channel = np.array(channel / channel.sum(axis=1, keepdims=True), order=order)
    assumed, (truth, prior) = rng.dirichlet(np.ones(6), 4), rng.dirichlet(np.ones(4), 2)
    protocol = {"assumed": {"x": "categorical(q[s])"}} if wrong else {}
    tables = {"t": channel, "q": assumed}
    row = assessed(
        study_of("categorical(t[s])", range(4), truth, list(prior), protocol, constants=tables)
    )
    plain = lg.learning(channel, truth, prior, assumed if wrong else None, unit="nats")
    for name in row.stderr:
        assert getattr(plain, name) == approx(getattr(row, name), abs=1e-11), name
