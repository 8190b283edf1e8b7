"""Patterns: growth with the pixels, speed beside plain NumPy, and the honesty of the errors."""

import subprocess
import time
from pathlib import Path

import numpy as np
from harness import COMMAND, STUDIES, in_fresh_process, report, timed
from scipy.stats import norm

import leakgauge as lg

PATTERNS = STUDIES.with_name("patterns")
EXAMPLES = Path(lg.__file__).with_name("examples")
DIFFERENT_PIXELS = """
n = {pixels}
rng = np.random.default_rng(0)
pixel = lg.Variable(size=n, values=[0, 1], truth="bernoulli(density)", prior="uniform()")
study = lg.Study(
    constants={{"flux": rng.uniform(500, 1500, n), "density": rng.uniform(0.1, 0.5, n)}},
    variables={{"pixel": pixel}},
    protocols={{"p": lg.Protocol(outputs={{"counts": "poisson(flux * (1 - 0.03 * pixel))"}})}},
)
start = time.perf_counter()
assert lg.assess(study).rows[0].method == "exact"
"""


def growth():
    def best(pixels):
        code = "lg.assess, lg.Study\n" + DIFFERENT_PIXELS.format(pixels=pixels)
        return min(in_fresh_process(code) for _ in range(3))

    (few, _), (many, megabytes) = best(4_000), best(40_000)
    detail = f"{few:.2f} s and {many:.2f} s"
    report("40,000 pixels that all differ, over 4,000: time", many / few, at_most=12, detail=detail)
    report("40,000 pixels that all differ: MB", megabytes, at_most=1000)


def log_sum(logs, axis):
    top = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def cells(low, high, count, mean=0.0, sd=np.inf):
    values = low + (high - low) * (np.arange(count) + 0.5) / count
    weights = np.exp(-0.5 * ((values - mean) / sd) ** 2) if sd < np.inf else np.ones(count)
    return values, weights / weights.sum()


def plain_source(rng, draws):
    """k(s, o) for drawn patterns, with the pixels summed out given the source's strength."""
    strengths, chances = cells(0.9, 1.1, 21, 1, 0.02)
    rates = 1000 * (np.array([0.7, 0.3]) + strengths[:, None] * np.array([0.3, 0.7]))
    pattern = (rng.random((draws, 400)) < 0.3).astype(int)
    counts = rng.poisson(rates[rng.choice(21, (draws, 1), p=chances), pattern])
    dark, bright = (counts[..., None] * np.log(rate) - rate for rate in rates.T)
    given = np.where(pattern[..., None], bright, dark).sum(axis=1)
    evidence = (np.logaddexp(dark, bright) - np.log(2)).sum(axis=1)
    return log_sum(given + np.log(chances), 1) - log_sum(evidence + np.log(chances), 1)


def plain_efficiency(rng, draws):
    efficiencies, true = cells(0.9, 1.1, 9, 1, 0.03)
    believed = cells(0.9, 1.1, 9, 1, 0.05)[1]
    rates = 10_000 * (np.array([[0.7], [0.3]]) + efficiencies * np.array([[0.3], [0.7]]))
    pattern = (rng.random((draws, 400)) < 0.3).astype(int)
    counts = rng.poisson(rates[pattern, rng.choice(9, (draws, 400), p=true)])
    logs = log_sum(counts[..., None, None] * np.log(rates) - rates + np.log(believed), 3)
    given = np.where(pattern, logs[..., 1], logs[..., 0])
    return (given - log_sum(logs, 2) + np.log(2)).sum(axis=1)


def plain_keys(n, is_kept):
    (depths, _), (keys, _) = cells(0.5, 2.5, 40), cells(0.5, 1.5, 16)
    chances = (weights := norm.pdf(depths, 1.2, 0.15)) / weights.sum()
    rates = 2 + 60 * keys * np.exp(-depths[:, None, None] * np.arange(128)[:, None] / 128)
    rates, repeats = (n * rates, 1) if is_kept else (rates, n)
    log_rates = np.log(rates)

    def learnt(rng, draws):
        depth, logs = rng.choice(40, draws, p=chances), 0
        for _ in range(repeats):
            counts = rng.poisson(
                rates[depth[:, None], range(128), rng.integers(16, size=(draws, 128))]
            )
            logs += log_sum(counts[:, None, :, None] * log_rates - rates, 3).sum(axis=2)
        return logs[range(draws), depth] - log_sum(logs, 1) + np.log(40)

    return learnt


def beside_numpy(name, plain, block, **options):
    """Plain NumPy is run for some seconds, and its time to our error follows from its variance."""
    study = lg.load(PATTERNS / f"{name}.toml")
    ours, result = timed(lambda: lg.assess(study, unit="nats", tolerance=0.003, **options))
    (row,), rng, found, start = result.rows, np.random.default_rng(0), [], time.perf_counter()
    while time.perf_counter() - start < 4:
        found.extend(plain(rng, block))
    each, error = (time.perf_counter() - start) / len(found), row.stderr["total"] or 0.003
    assert abs(np.mean(found) - row.total) < 4 * np.hypot(error, np.std(found) / len(found) ** 0.5)
    theirs = each * np.var(found) / error**2
    work = f"{name}, {options['protocol']}, n = {row.measurements}: plain NumPy over ours"
    detail = f"{theirs:.0f} s and {ours:.2f} s, to ±{error:.1g} nats, {row.method}"
    report(work, theirs / ours, at_least=10, detail=detail)


def exact_rows():
    """Start-up is the same command's time on a study of one bit."""

    def run(*arguments):
        command = [COMMAND, "assess", *map(str, arguments)]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True), 7)[0]

    protocols = [f"--protocol={name}" for name in ("matched", "bad_preload", "efficiency")]
    whole = run(PATTERNS / "radiograph.toml", *protocols, "--secret=pattern", "--secret=corner")
    start = run(STUDIES / "medical.toml")
    detail = f"{whole - start:.2f} s and {start:.2f} s"
    report("radiograph, ten exact rows over the start", whole / start - 1, at_most=1, detail=detail)


def coverage(path, tolerance, seeds=200, **options):
    """Of 95% intervals, against a run with an eighth of the error."""
    study = lg.load(path)
    rows = [lg.assess(study, seed=n, tolerance=tolerance, **options).rows[0] for n in range(seeds)]
    error = np.mean([row.stderr["total"] for row in rows])
    (best,) = lg.assess(study, seed=seeds, tolerance=error / 8, **options).rows
    inside = [abs(row.total - best.total) < 1.96 * row.stderr["total"] for row in rows]
    work = f"{path.stem}, {options['protocol']}, {best.secret}: coverage, %"
    report(work, 100 * np.mean(inside), at_least=92, at_most=98)


if __name__ == "__main__":
    growth()
    exact_rows()
    beside_numpy("radiograph", plain_source, 16, protocol="source", secret="pattern")
    counts = {"secret": "pattern", "measurements": 10}
    beside_numpy("radiograph", plain_efficiency, 16, protocol="efficiency", **counts)
    for protocol, n in (("kept", 1), ("kept", 5), ("redrawn", 5)):
        plain = plain_keys(n, protocol == "kept")
        beside_numpy("bin_keys", plain, 2, protocol=protocol, measurements=n)
    radiograph = PATTERNS / "radiograph.toml"
    coverage(radiograph, 0.04, protocol="source", secret="pattern")
    coverage(radiograph, 0.02, protocol="bad_preload", secret="area", measurements=1)
    coverage(EXAMPLES / "bin_keys.toml", 0.02, protocol="redrawn", measurements=2)
