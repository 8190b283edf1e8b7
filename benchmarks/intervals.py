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
