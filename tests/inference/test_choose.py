"""A backend and a method are chosen by cost, before anything large is built."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from naive_backend import NaiveBackend
from scipy.optimize import brentq
from scipy.stats import binom, norm
from studies import assessed, only, study_of, within_error

import leakgauge as lg
from leakgauge import limits
from leakgauge.analysis.request import opened
from leakgauge.inference import EXACT, MONTE_CARLO, Query, Refusal, backend_for, choose
from leakgauge.inference.grid.backend import GridBackend
from leakgauge.inference.grid.outcomes import GridOutcomes
from leakgauge.inference.grid.sampler import GridSampler
from leakgauge.measures.learning import Learning
from leakgauge.model.scenario import Schedule

COINS = study_of("bernoulli(0.1 + 0.2 * s)", values=[0, 1, 2])


@pytest.mark.parametrize(
    ("cost", "chosen"), [(2, NaiveBackend), (4, GridBackend), (Refusal("no."), GridBackend)]
)
def test_the_cheapest_backend_that_does_not_refuse_is_taken(monkeypatch, cost, chosen):
    monkeypatch.setattr(choose, "BACKENDS", [NaiveBackend, GridBackend])
    with opened(COINS, {}) as request, patch.object(NaiveBackend, "cost", return_value=cost):
        assert type(backend_for(request.scenario("p"))) is chosen


def test_too_many_states_are_refused_before_they_are_listed():
    many = lg.Variable(values=range(1000), truth="uniform()")
    protocols = {"p": lg.Protocol(outputs={"x": "poisson(a + b + c)"})}
    study = lg.Study(variables=dict.fromkeys("abc", many), protocols=protocols)
    with (
        patch.object(GridBackend, "compile", side_effect=AssertionError),
        pytest.raises(lg.TooLargeError, match="at least 1,000,000,000 states") as refused,
    ):
        lg.assess(study)
    assert refused.value.where == "variables.c"


def test_a_plan_gives_its_cost_without_scoring_an_outcome():
    with (
        opened(COINS, {}) as request,
        patch.object(GridOutcomes, "scored", side_effect=AssertionError),
        patch.object(GridSampler, "drawn", side_effect=AssertionError),
    ):
        backend, query = request.backend("p"), Query(Learning(), Schedule(9), request.effort)
        assert backend.plan(query, EXACT).cost == 3 * 10  # values times totals
        poor = replace(query, effort=request.effort.summing(29))
        assert "30 terms, and the limit is 29" in backend.plan(poor, EXACT).reason
        assert backend.plan(poor, MONTE_CARLO).cost > 0


def test_a_refused_sum_is_sampled_unless_it_was_asked_for():
    study = study_of("poisson(s + v)", constants={"v": [5.0] * 100})
    assert assessed(study, tolerance=0.1).method == "monte-carlo"
    with pytest.raises(lg.TooLargeError, match="method='auto'") as refused:
        lg.assess(study, method="exact")
    assert refused.value.where == "protocols.p"


def test_a_best_test_that_outgrows_its_limit_before_it_settles_is_sampled(monkeypatch):
    """At 12,289 outcomes the last two levels agree, but the last three do not."""
    monkeypatch.setattr(limits, "SORTED_OUTCOMES", 20_000)
    study = study_of("normal(s, 1)", values=[4, 5, 6], hoaxes={"h": {"s": 8}})
    threshold = brentq(lambda t: norm.sf(t, [4, 5, 6]).mean() - 0.01, 0, 20)
    row = only(lg.compare(study))
    assert row.method == "monte-carlo"
    assert within_error(row, norm.sf(threshold, 8), "best_detection")
    with pytest.raises(lg.TooLargeError, match="outcomes to sort"):
        lg.compare(study, method="exact")


def _one_hot(count):
    output, constants = "bernoulli(0.25 + 0.5 * (place == s))", {"place": [*range(count)]}
    return study_of(output, values=range(count), constants=constants)


def test_auto_gives_up_a_long_sum_for_quick_draws_and_keeps_a_short_one():
    count, ratio = 23, 9.0
    hits = np.arange(count)
    chances = np.outer([0.25, 0.75], binom.pmf(hits, count - 1, 0.25))
    own = np.array([[1.0], [ratio]])
    exact = (chances * np.log(count * own / (own + hits * ratio + count - 1 - hits))).sum()
    with patch.object(GridOutcomes, "scored", side_effect=AssertionError):
        row, foreseen = assessed(_one_hot(count)), only(lg.check(_one_hot(count)))
    assert row.method == foreseen.method == MONTE_CARLO
    assert within_error(row, exact)
    assert assessed(_one_hot(12)).method == EXACT


def test_auto_keeps_a_long_sum_where_draws_would_take_longer():
    assert only(lg.check(_one_hot(22), tolerance=1e-5)).method == EXACT
    assert only(lg.check(_one_hot(22))).method == MONTE_CARLO
