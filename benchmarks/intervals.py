"""How often Monte Carlo's 95% interval holds the true value, over 200 seeds."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from harness import STUDIES, report

import leakgauge as lg

SEEDS = 200
CASES = [
    ("counts", {"measurements": 10}),
    ("keyed", {"protocol": "misjudged_key", "measurements": 2}),
    ("keyed", {"protocol": "misjudged_key", "measurements": 100, "tolerance": 0.3}),
    ("keyed", {"protocol": "fresh_key", "measurements": 2}),
    ("stubborn", {"measurements": 100, "tolerance": 0.5}),
    ("medical", {"protocol": "randomized", "measurements": 3}),
    ("population", {"secret": "theta", "items": 2}),
    ("template", {"measurements": 10}),
]

STUBBORN = lg.Variable(values=[0, 1], truth="uniform()", prior="normal(1, 0.05)", scope="class")
FAIR = lg.Variable(values=[0, 1], truth="uniform()", prior="uniform()")
EDGES = {
    "a rare event in any of 20 items": (
        STUBBORN,
        {"outputs": {"x": "bernoulli(1e-5 * (1 - s))", "noise": "normal(0, 1)"}, "items": 20},
        (2e-4 * 200 + np.log1p(-2e-4)) / 2,
    ),
    "a simulated light with no leak, n = 1,000": (
        FAIR,
        {
            "outputs": {"h": "normal([0, 0], 1 + s)", "x": "sum(h) > 0"},
            "reveal": "x",
            "measurements": 1000,
        },
        0.0,
    ),
}
"""A secret, a protocol, and the total in closed form."""


def draw_edge(name, seed):
    secret, protocol, _ = EDGES[name]
    study = lg.Study(unit="nats", variables={"s": secret}, protocols={"p": protocol})
    (row,) = lg.assess(study, seed=seed, jobs=1, tolerance=0.02).rows
    return row.total, row.stderr["total"]


def draw(name, options, seed):
    method = "auto" if name == "template" else "monte-carlo"
    options = {"tolerance": 0.02} | options
    (row,) = lg.assess(STUDIES / f"{name}.toml", method=method, seed=seed, jobs=1, **options).rows
    return row.total, row.stderr["total"]


def true_total(name, options):
    """The exact total; where there is none, that of a run with a far smaller error."""
    tolerance = 0.0004 if name == "template" else 0.002
    options = options | {"tolerance": tolerance, "seed": SEEDS}
    return lg.assess(STUDIES / f"{name}.toml", **options).rows[0]


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for name, options in CASES:
            totals, errors = np.transpose(
                list(pool.map(partial(draw, name, options), range(SEEDS)))
            )
            truth = true_total(name, options)
            covered = 100 * np.mean(np.abs(totals - truth.total) <= 1.96 * errors)
            work = (
                f"{name}, {truth.protocol}, n = {truth.measurements}, items = {truth.items}: "
                "% covered"
            )
            report(work, covered, 92, 98, f"against {truth.method}")
        for name, (*_, total) in EDGES.items():
            totals, errors = np.transpose(list(pool.map(partial(draw_edge, name), range(SEEDS))))
            covered = 100 * np.mean(np.abs(totals - total) <= 1.96 * errors)
            report(f"{name}: % covered", covered, 92, 98, "against a closed form")
