"""`simulate` against a plain loop, and the growth of `simulate` and `observe`."""

import tempfile
from pathlib import Path

import numpy as np
from harness import STUDIES, report, timed
from scipy.special import logsumexp

import leakgauge as lg

COUNTS = lg.load(STUDIES / "counts.toml")


def plain_loop(cases, steps):
    """Learning, entropy drop and MAP error. It leaves out the span and the summaries."""
    rng, values = np.random.default_rng(0), np.arange(1.0, 101)
    truth = np.exp(-0.5 * ((values - 40) / 7) ** 2)
    actual = rng.choice(100, cases, p=truth / truth.sum())
    logs, found = np.zeros((cases, 100)), np.empty((3, steps, cases))
    for step in range(steps):
        logs += rng.poisson(values[actual])[:, None] * np.log(values) - values
        logs -= logsumexp(logs, axis=1, keepdims=True)
        found[0, step] = logs[np.arange(cases), actual] + np.log(100)
        found[1, step] = np.log(100) + (np.exp(logs) * logs).sum(axis=1)
        found[2, step] = np.abs(logs.argmax(axis=1) - actual)
    return found


def main():
    plain, found = timed(lambda: plain_loop(10_000, 100), 2)
    ours, result = timed(lambda: lg.simulate(COUNTS, cases=10_000, measurements=100), 5)
    assert abs(result.rows[-1].learning_mean - found[0, -1].mean() / np.log(2)) < 0.06
    report(
        "the paper's simulation: times faster than a plain loop",
        plain / ours,
        5,
        detail=f"{plain:.2f} s, {ours:.2f} s",
    )
    more, _ = timed(lambda: lg.simulate(COUNTS, cases=100_000, measurements=100), 2)
    report("  time at ten times the cases", more / ours, at_most=10)
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (100_000, 1_000_000):
            path = Path(folder) / "seen.csv"
            np.savetxt(
                path, np.random.default_rng(0).poisson(42, size), "%d", header="counts", comments=""
            )
            seconds, last = timed(lambda p=path: lg.observe(COUNTS, p, actual={"theta": 42})[-1], 3)
            assert (last.measurements, last.map) == (size, 42)
            assert abs(last.learning - np.log2(100)) < 1e-9
            times.append(seconds)
    report(
        "observe: time for 1,000,000 rows over 100,000",
        times[1] / times[0],
        at_most=10,
        detail=f"{times[0]:.1f} s, {times[1]:.1f} s",
    )


if __name__ == "__main__":
    main()
