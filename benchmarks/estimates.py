"""`estimate` with continuous secrets and several columns, against leaks that are known."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import known_leaks as known
import numpy as np
from harness import report

import leakgauge as lg
from leakgauge.learners.parts import Parts, Share

SEEDS = int(sys.argv[1]) if sys.argv[1:] else 100
ROWS = 3000
UNRELATED = {  # the secrets of one data set, beside the observations of another; and the rows
    "one Normal, 30 rows": (partial(known.normals, 0.75), 30),
    "one Normal, 500 rows": (partial(known.normals, 0.75), 500),
    "half zeros, 300 rows": (known.half_zeros, 300),
    "rounded, 1,000 rows": (known.rounded, 1000),
    "2 correlated secrets, 300 rows": (known.total, 300),
    "a label and a number, 100 rows": (known.label_and_number, 100),
    "5 columns observed, 300 rows": (partial(known.normals, 0.75, noise=4), 300),
}


def estimated(make, rows, seed):
    columns, secret = known.as_columns(*make(np.random.default_rng(seed), rows))
    return lg.estimate(columns, secret=secret, unit="nats", seed=seed, jobs=1).rows[0]


def accuracy(pool):
    for name, (make, truth) in known.LEAKS.items():
        found = list(pool.map(partial(estimated, make, ROWS), range(max(SEEDS // 20, 2))))
        mean = np.mean([row.estimate for row in found])
        error = np.mean([row.stderr["estimate"] for row in found])
        above = sum(row.lower_bound > truth for row in found)
        detail = f"{mean:.3f} of {truth:.3f} nats, stderr {error:.3f}; {above} bounds above"
        report(f"{name}: % of the truth", 100 * mean / truth, 90, detail=detail)


def honesty(pool):
    for name, (make, rows) in UNRELATED.items():
        found = pool.map(partial(estimated, partial(known.unrelated, make), rows), range(SEEDS))
        alarms = 100 * np.mean([row.lower_bound > 0 for row in found])
        report(f"no leak, {name}: % of bounds above 0", alarms, at_most=5)
    for rho, rows in ((0.75, 60), (0.75, 1000), (0.99, 300)):
        found = list(pool.map(partial(estimated, partial(known.normals, rho), rows), range(SEEDS)))
        truth = known.shared(rho)
        near = np.mean([abs(row.estimate - truth) < 1.96 * row.stderr["estimate"] for row in found])
        report(
            f"correlation {rho}, {rows} rows: % of bounds above the truth",
            100 * np.mean([row.lower_bound > truth for row in found]),
            at_most=5,
            detail=f"{near:.0%} of estimates within 1.96 errors",
        )


def cost_of_columns():
    def seconds(samples):
        start = time.process_time()
        lg.estimate(samples, secret="s", jobs=1)
        return time.process_time() - start

    def unfitted(self, parts, *_):
        return dict.fromkeys(parts, Share(0.0, 0.0, 0.0))

    rng = np.random.default_rng(0)
    for rows, width in ((2000, 2), (2000, 12), (2000, 100), (1000, 1000)):
        secrets, readings = rng.integers(2, size=rows), rng.normal(size=(rows, width))
        readings[:, 0] += secrets
        with patch.object(Parts, "learnt", unfitted):
            bare = min(seconds({"s": secrets, "x": readings}) for _ in range(2))
        whole = seconds({"s": secrets, "x": readings})
        name = f"{rows:,} rows of {width:,} columns: time over that without tracing"
        report(name, whole / bare, at_most=3, detail=f"{whole:.1f} s, {bare:.1f} s")


if __name__ == "__main__":
    with ProcessPoolExecutor() as workers:
        honesty(workers)
        accuracy(workers)
    cost_of_columns()
