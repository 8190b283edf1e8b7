"""What `guess` costs beside `assess`, and how often its intervals hold the truth."""

import sys
from pathlib import Path

import numpy as np
from harness import report, timed
from scipy import stats

import leakgauge as lg

EXAMPLES = Path(lg.__file__).with_name("examples")
LINE = {"from": -np.inf, "to": np.inf}


def one(output, values, truth, prior, size=None, **secrets):
    variable = lg.Variable(values=values, truth=truth, prior=prior, size=size)
    protocols = {"p": lg.Protocol(outputs={"y": output})}
    return lg.Study(variables={"x": variable}, secrets=secrets, protocols=protocols)


def ratio(study, **aim):
    """Of the two functions' times."""
    first, _ = timed(lambda: lg.assess(study), 1)
    repeats = 5 if first < 1 else 1
    theirs, _ = timed(lambda: lg.assess(study), repeats)
    ours, _ = timed(lambda: lg.guess(study, **aim), repeats)
    return ours / theirs, f"{ours:.2f} s, {theirs:.2f} s"


def speed():
    ratios = []
    for path in sorted(EXAMPLES.glob("*.toml")):
        value, detail = ratio(lg.load(path))
        report(f"{path.stem}: guess over assess", value, at_most=1.5, detail=detail)
        ratios.append(value)
    report("the median of those", np.median(ratios), at_most=1.5)
    priors = "normal(40, 7)", "normal(50, 30)"
    for name, study, within in [
        ("counts, within 2", lg.load(EXAMPLES / "counts.toml"), 2),
        ("a Normal reading of 100 values", one("normal(x, 5)", range(100), *priors), None),
        ("a continuous secret", one("normal(x, 5)", LINE, *priors), None),
        ("a continuous secret, within 2", one("normal(x, 5)", LINE, *priors), 2),
    ]:
        value, detail = ratio(study, within=within)
        report(f"{name}: guess over assess", value, at_most=1.5, detail=detail)


def coverage(seeds):
    """The inspector's prior is Normal about 0, so their estimate is 0.8 of the reading."""
    miss = stats.norm(0.2 * 0.5, np.hypot(0.2 * 0.7, 0.8 * 0.5))
    closed = {"chance": miss.cdf(0.4) - miss.cdf(-0.4), "error": np.hypot(miss.mean(), miss.std())}
    entry = one("normal(x, 0.5)", LINE, "normal(0.5, 0.7)", "normal(0, 1)", 3, first="x[0]")
    counts, fields = lg.load(EXAMPLES / "counts.toml"), ("chance", "error", "guesses")
    exact = lg.guess(counts, within=2, measurements=10)[0]
    for name, study, options, truth in [
        (
            "counts",
            counts,
            {"within": 2, "measurements": 10},
            {n: getattr(exact, n) for n in fields},
        ),
        ("one of three unknowns", entry, {"within": 0.4}, closed),
    ]:
        rows = [lg.guess(study, method="monte-carlo", seed=n, **options)[0] for n in range(seeds)]
        for field, value in truth.items():
            misses = np.array([getattr(row, field) - value for row in rows])
            held = np.abs(misses) <= [1.96 * row.stderr[field] for row in rows]
            detail = f"mean miss {misses.mean():.1g}"
            report(f"{name}, {field}: % covered", 100 * held.mean(), 92, 98, detail)


if __name__ == "__main__":
    speed()
    coverage(int(sys.argv[1]) if sys.argv[1:] else 200)
