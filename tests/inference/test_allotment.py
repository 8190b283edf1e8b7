"""Further draws of a simulated channel go to the states that matter, and its errors stay honest."""

import numpy as np
from scipy import stats
from studies import only, study_of

import leakgauge as lg
from leakgauge.inference.grid import simulated

# The sum of two counts, in a form that must be simulated.
LIGHT = {"h": "poisson([s, 2 * s])", "x": "sum(h ** 1) > 43"}


def test_the_best_test_is_simulated_where_it_is_sensitive(monkeypatch):
    draws, plain = {}, simulated._counted_run

    def counted(job, run):
        rate = job[0].frame.columns["s"][run.state]
        draws[rate] = draws.get(rate, 0) + run.draws
        return plain(job, run)

    monkeypatch.setattr(simulated, "_counted_run", counted)
    values, truth = np.array([8, 10, 10.5, 14]), np.array([1e-4, 0.9998, 1e-4, 0])
    hoaxes, protocol = {"h": {"s": 14}}, {"reveal": "x"}
    study = study_of(
        LIGHT,
        values,
        "weights(1e-4 * (s < 14) + 0.9997 * (s == 10))",
        None,
        protocol,
        hoaxes=hoaxes,
    )
    red, scores = stats.poisson.sf(43, 3 * values), []
    for seed in range(4):
        row = only(lg.compare(study, false_alarm=0.008, seed=seed, jobs=1))
        assert row.stderr["best_detection"] <= 0.005
        power = red[3] * 0.008 / (truth @ red)
        scores.append((row.best_detection - power) / row.stderr["best_detection"])
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 2
    assert draws[10] > 8 * max(draws[8], draws[10.5])


def test_a_guess_is_not_settled_by_unlucky_draws(monkeypatch):
    """Green is likeliest at the first value, but the first draws say otherwise, by 2.8 sds."""
    plain = simulated.Simulated.fitted

    def unlucky(self, draws, *rest):
        fit = plain(self, draws, *rest)
        counts, is_red = fit.counts.copy(), fit.letters["x"][:, 0] == 1
        counts[:2] = np.where(is_red, [[30], [12]], [[draws - 30], [draws - 12]])
        return fit.counted(counts)

    monkeypatch.setattr(simulated.Simulated, "fitted", unlucky)
    values = np.array([8.7, 9, 14])
    study = study_of(LIGHT, values, "weights(exp(2 * (s < 9)))", "uniform()", {"reveal": "x"})
    red, truth = stats.poisson.sf(43, 3 * values), np.array([np.e**2, 1, 1]) / (np.e**2 + 2)
    row = only(lg.guess(study))
    assert abs(row.chance - truth @ [1 - red[0], 0, red[2]]) < 4 * row.stderr["chance"] < 0.02
