"""`channel`, and the dominance between channels."""

import numpy as np
import pytest
import qif
import stage_oracle
from hypothesis import given
from hypothesis import strategies as st
from oracle import generated
from pytest import approx
from scipy import stats
from studies import EXAMPLES, assessed, pixels, says, study_of

import leakgauge as lg
from leakgauge.measures.refinement import refinement

TERMS = ("total", "natural", "corrective", "mismatch")


def check_terms(found, row):
    assert len(set(found.columns)) == len(found.columns) == found.true.shape[1]
    plain = lg.learning(found.true, found.truth, found.prior, found.assumed, unit="nats")
    assert [getattr(plain, t) for t in TERMS] == approx([getattr(row, t) for t in TERMS], abs=1e-7)


@pytest.mark.parametrize("seed", range(16))
def test_learning_on_the_channel_is_that_of_assess(seed):
    study, n = generated(seed).study(), 1 + seed % 3
    check_terms(lg.channel(study, measurements=n), assessed(study, measurements=n))


@pytest.mark.parametrize("kind", stage_oracle.KINDS)
def test_stages(kind):
    study, options = lg.Study(**stage_oracle.generated(0, (kind,))), {"protocol": "p"}
    check_terms(
        lg.channel(study, measurements=2, **options), assessed(study, measurements=2, **options)
    )


def test_counts_are_labelled_by_their_sum():
    study = study_of("poisson(s)", [3, 1000, 7], [0.5, 0.5, 0], "uniform()")
    found = lg.channel(study, measurements=10)
    table = found.to_pandas()
    assert (table.index.name, table.columns.name) == ("s", "sum of x")
    assert table.to_numpy() == approx(
        stats.poisson.pmf(table.columns, [[30], [70], [1e4]]), abs=1e-12
    )
    assert (list(table.index), list(found.truth)) == ([3, 7, 1000], approx([0.5, 0, 0.5]))
    assert 0 <= found.cut_off < 1e-10
    assert qif.measure.bayes_vuln.posterior(found.prior, found.true) == approx(
        lg.guess(study_of("poisson(s)", [3, 7, 1000]), measurements=10).rows[0].chance
    )


def test_labels_of_histograms_and_of_several_outputs():
    study = study_of({"x": "categorical([0.5, 0.25 * s, 0.5 - 0.25 * s])", "y": "s > 0"})
    table = lg.channel(study, measurements=3).to_pandas()
    assert table.loc[1, ("0 (x2), 2 (x1)", 1)] == approx(3 / 16)
    assert np.asarray(lg.channel(study)).shape == (2, 5)


def test_a_continuous_reading_says_that_it_is_on_nodes():
    study = study_of("normal(s, 1)", prior=[0.2, 0.8], protocol={"assumed": {"x": "normal(s, 2)"}})
    check_terms(found := lg.channel(study), assessed(study))
    assert says(found, "quadrature")
    assert found.cut_off < 1e-10


@pytest.mark.parametrize(
    ("study", "words"),
    [
        (EXAMPLES / "counts.toml", "several: 1, .*as with measurements=1"),
        (pixels("poisson(1 + v)", 100), "no channel to list"),
        (study_of("poisson(s)", {"from": 1, "to": 2}), "Give it 'cells'"),
    ],
)
def test_refusals(study, words):
    with pytest.raises(lg.InputError, match=words):
        lg.channel(study)


@given(st.integers(0, 999), st.integers(2, 5), st.integers(1, 6), st.integers(1, 6))
def test_refinement_is_that_of_qif(seed, values, outcomes, fewer):
    rng = np.random.default_rng(seed)
    other = rng.dirichlet(np.full(outcomes, 0.5), values)
    garbled = other @ rng.dirichlet(np.full(fewer, 0.3), outcomes)
    assert refinement(garbled, other, 1e-10) == (True, 0)
    channel = rng.dirichlet(np.full(fewer, 20), values)
    theirs = qif.refinement.refined_by(*map(np.asfortranarray, (other, channel)))
    assert refinement(channel, other, 1e-10).holds == theirs


@pytest.mark.parametrize(("flip", "holds"), [(0.2, True), (0.2 - 1e-6, False)])
def test_an_erasure_dominates_a_flip_of_half_its_chance(flip, holds):
    erased, flipped = np.array([[0.6, 0.4, 0], [0, 0.4, 0.6]]), np.abs(np.eye(2) - flip)
    found = refinement(flipped, erased, 1e-10)
    assert (found.holds, found.excess) == (holds, approx(0.2 - flip, abs=1e-8))


def protocols(values=(2, 4, 6, 9), **outputs):
    each = {
        name: lg.Protocol(outputs=own, reveal=["y"], measurements=[1, 3])
        for name, own in outputs.items()
    }
    return lg.Study(variables={"s": lg.Variable(values=values, truth="uniform()")}, protocols=each)


def test_thinned_counts_and_a_light_leak_no_more_than_the_counts():
    study = protocols(
        counts={"y": "poisson(s)"},
        thinned={"y": "poisson(s / 4)"},
        light={"h": "poisson(s)", "y": "h > 4"},
    )
    result = lg.compare(study, dominance=True)
    held = {(r.protocol, r.other, r.measurements) for r in result.rows if r.leaks_no_more}
    assert held == {(name, "counts", n) for name in ("thinned", "light") for n in (1, 3)}
    assert all(row.leaks_no_more or row.excess > 1e-4 for row in result.rows)
    assert "light with 3 measurements never leaks more than counts with 3" in repr(result)
    assert len(result.plot().axes) == 2


def test_a_channel_that_cannot_be_listed_has_a_null():
    study = protocols(gauge={"y": "normal(s, 1)"}, counts={"y": "poisson(s)"})
    rows = lg.compare(study, dominance=True, measurements=1).rows
    assert [(row.leaks_no_more, says(row, "continuous reading")) for row in rows] == [
        (None, True)
    ] * 2
    with pytest.raises(lg.InputError, match="only 'gauge'"):
        lg.compare(study, dominance=True, protocol="gauge")


def test_compare_takes_only_the_hoaxes_that_are_named():
    hoaxes = {"low": {"s": 2}, "high": {"s": 9}}
    study = study_of("poisson(s)", [2, 5, 9], 5, "uniform()", hoaxes=hoaxes)
    (high,), (_, beside) = lg.compare(study, hoax="high").rows, lg.compare(study).rows
    assert high.joint_detection == high.best_detection == beside.best_detection
    assert beside.joint_detection < high.joint_detection
    with pytest.raises(lg.InputError, match="Did you mean 'high'"):
        lg.compare(study, hoax="hihg")
