"""Continuous studies whose terms are known: in closed form, or by plain sums that share no code."""

from functools import cache
from math import inf

import numpy as np
from scipy import stats
from scipy.special import logsumexp

import leakgauge as lg

LINE = {"from": -inf, "to": inf}


def variable(truth, prior=None, values=LINE, **more):
    return {"values": values, "truth": truth, "prior": truth if prior is None else prior, **more}


def study(variables, outputs, secrets=None, top=None, **protocol):
    outputs = {"y": outputs} if isinstance(outputs, str) else outputs
    protocols = {"p": {"outputs": outputs, **protocol}}
    keys = {"unit": "nats", "secrets": secrets or {}, **(top or {})}
    return lg.Study(variables=variables, protocols=protocols, **keys)


def gaussian_terms(true, believed, secret, shown):
    """Each world is a matrix that makes all quantities of standard Normals and, last, of 1."""

    def moments(world, rows):
        return world[rows, -1], world[rows, :-1] @ world[rows, :-1].T

    def surprise(over, of, rows):
        (a, first), (b, second) = moments(over, rows), moments(of, rows)
        spread = first + np.outer(a - b, a - b)
        return (np.trace(np.linalg.solve(second, spread)) + np.linalg.slogdet(second)[1]) / 2

    def learnt(over, of):
        both = surprise(over, of, secret + shown)
        return surprise(over, of, secret) + surprise(over, of, shown) - both

    def divergence(rows):
        return surprise(true, believed, rows) - surprise(true, true, rows)

    return {
        "total": learnt(true, believed),
        "natural": learnt(true, true),
        "corrective": divergence(shown),
        "initial_inaccuracy": divergence(secret),
        "entropy_drop": learnt(believed, believed),
    }


def three_scopes(items, n, drift_scope="measurement", far=0.0):
    """A class's mean, two properties of each item, and a drift. Secrets, and their terms."""
    mixing, worlds = np.array([[1.0, 0.5], [-0.4, 1.2]]), []
    for mean, sd, own, scope in [(0.5, 0.7, 0.6, drift_scope), (far, 1.5, 1.0, "measurement")]:
        *units, one = np.eye(2 + items * (2 + 3 * n))
        units = iter(units)
        rows, shown = [mean * one + sd * next(units)], []
        for _ in range(items):
            x = np.array([rows[0] + own * next(units) for _ in range(2)])
            rows += list(x) * (len(rows) == 1)
            for measurement in range(n):
                if measurement == 0 or scope == "measurement":
                    drift = 0.4 * next(units)
                shown += [row + drift + 0.5 * next(units) for row in mixing @ x]
        worlds.append(np.array(rows + shown))
    variables = {
        "c": variable("normal(0.5, 0.7)", f"normal({far}, 1.5)", scope="class"),
        "x": variable("normal(c, 0.6)", "normal(c, 1)", size=2),
        "drift": variable("normal(0, 0.4)", scope=drift_scope, assumed_scope="measurement"),
    }
    rows, shown = {"c": [0], "x": [1, 2], "x[0]": [1]}, list(range(3, len(worlds[0])))
    top = {"constants": {"mixing": mixing.tolist()}}
    secrets = {name: name for name in rows}
    found = study(
        variables, "normal(mixing @ x + drift, 0.5)", secrets, top, measurements=n, items=items
    )
    return found, {name: gaussian_terms(*worlds, own, shown) for name, own in rows.items()}


def linear(unknowns=6, bins=8):
    response = np.random.default_rng(0).normal(size=(bins, unknowns)).round(2)
    worlds = []
    for mean, sd in [(0.3, 0.5), (0, 1)]:
        x = np.hstack([sd * np.eye(unknowns, unknowns + bins), np.full((unknowns, 1), mean)])
        worlds.append(np.vstack([x, response @ x + 2 * np.eye(bins, x.shape[1], unknowns)]))
    variables = {"x": variable("normal(0.3, 0.5)", "normal(0, 1)", size=unknowns)}
    top = {"constants": {"response": response.tolist()}}
    terms = gaussian_terms(*worlds, [0], list(range(unknowns, unknowns + bins)))
    return study(variables, "normal(response @ x, 2)", {"first": "x[0]"}, top), terms


def on_a_line(x, log_p, log_q, log_channel, widths=1.0):
    """The terms for one variable at even steps x, with a channel [x, outcomes] at even steps."""
    log_p, log_q = (logs + np.log(widths) for logs in (log_p, log_q))
    log_p, log_q = (logs - logsumexp(logs) for logs in (log_p, log_q))
    log_channel = log_channel - logsumexp(log_channel, axis=1, keepdims=True)
    joint = np.exp(log_p[:, None] + log_channel)
    true, believed = (logsumexp(logs[:, None] + log_channel, axis=0) for logs in (log_p, log_q))
    total, natural = ((joint * (log_channel - logs)).sum() for logs in (believed, true))
    return {"total": total, "natural": natural, "corrective": total - natural}


def _entries(count, law, output, terms):
    """Independent entries, whose terms add up."""
    found = study({"x": law | {"size": count}}, output)
    return found, {name: count * value for name, value in terms.items()}


def _middles(low, high, count=3000):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def several_modes():
    x, y = _middles(-8, 8), _middles(-3, 14, 600)
    channel = -(((y - x[:, None] ** 2) / 0.3) ** 2) / 2
    channel = np.hstack([channel, np.where(x**2 > 11, 0, -1e4)[:, None]])  # far beyond the truth
    terms = on_a_line(x, stats.norm(1.2, 0.3).logpdf(x), stats.norm(0.3, 1.5).logpdf(x), channel)
    return _entries(2, variable("normal(1.2, 0.3)", "normal(0.3, 1.5)"), "normal(x**2, 0.3)", terms)


def against_the_end():
    x, y = _middles(0, 5), _middles(-4, 9, 600)
    channel = stats.norm(x[:, None], 0.5).logpdf(y)
    terms = on_a_line(x, stats.norm(-0.2, 0.4).logpdf(x), 0 * x, channel)
    law = variable("normal(-0.2, 0.4)", "uniform()", {"from": 0, "to": 5})
    return _entries(3, law, "normal(x, 0.5)", terms)


def low_counts():
    t = _middles(-9, 6)
    channel = stats.poisson(np.exp(t)[:, None]).logpmf(np.arange(700))
    true, believed = stats.norm(np.log(0.4), 0.6), stats.norm(0, 1)
    terms = on_a_line(t, true.logpdf(t), believed.logpdf(t), channel)
    law = variable("lognormal(0.4, 0.6)", "lognormal(1, 1)", {"from": 0, "to": inf})
    return _entries(3, law, "poisson(x)", terms)


def heavy_tails():
    x, y = _middles(-60, 60, 2400), _middles(-68, 68, 680)
    channel = stats.norm(x[:, None], 1).logpdf(y)
    terms = on_a_line(x, stats.t(3).logpdf(x), stats.cauchy(1, 2).logpdf(x), channel)
    law = variable(stats.t(3), "weights(1 / (4 + (x - 1) ** 2))", {"from": -60, "to": 60})
    return _entries(2, law, "normal(x, 1)", terms)


@cache
def curved_ridge(noise=0.1, spread=0.2):
    """The readings fix b - a**2 and c - sin(2 a). Given a, they are Normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    weights, a = weights / weights.sum(), _middles(-6, 6, 2400)
    curve = np.array([-(a**2), -np.sin(2 * a)])
    shifts = np.hypot(spread, noise) * np.reshape(np.meshgrid(nodes, nodes), (2, -1))
    surprise = np.zeros(2)
    for own, weight in zip(0.5 + spread * nodes, weights, strict=True):
        y = shifts + np.array([[-(own**2)], [-np.sin(2 * own)]])
        squares = ((y[:, :, None] - curve[:, None]) ** 2).sum(axis=0)
        for world, (mean, sd) in enumerate([(0.5, spread), (0, 1)]):
            variance, log_a = sd**2 + noise**2, stats.norm(mean, sd).logpdf(a) + np.log(a[1] - a[0])
            logs = logsumexp(log_a - squares / (2 * variance), axis=1) - np.log(variance)
            surprise[world] -= weight * np.outer(weights, weights).ravel() @ logs
    natural, total = surprise - 1 - 2 * np.log(noise)
    means = {"a": 0.5, "b": 0, "c": 0}
    variables = {n: variable(f"normal({m}, {spread})", "normal(0, 1)") for n, m in means.items()}
    found = study(variables, f"normal([b - a**2, c - sin(2 * a)], {noise})", {"all": [*means]})
    return found, {"total": total, "natural": natural, "corrective": total - natural}


def hierarchy():
    found, terms = three_scopes(items=3, n=2)
    return found.model_copy(update={"secrets": {"c": ("c",)}}), terms["c"]


CASES = {
    "a linear model": linear,
    "a hierarchy": hierarchy,
    "several modes": several_modes,
    "a curved ridge": curved_ridge,
    "against the end of a range": against_the_end,
    "low counts": low_counts,
    "heavy tails": heavy_tails,
}
