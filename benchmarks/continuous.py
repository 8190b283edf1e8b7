"""Continuous variables: against the first release's grid, plain nested sampling, and size."""

import tomllib

import numpy as np
from harness import ROOT, STUDIES, command_of, in_fresh_process, release, report, timed
from scipy.special import logsumexp

import leakgauge as lg

EIGHT = ROOT / "src" / "leakgauge" / "examples" / "eight_unknowns.toml"
TOLERANCE = 0.005
MEANS = np.array([1, 0.6, 0.8, 0.5, 1, 1, 1, 2])
SDS = np.array([0.1, 0.08, 0.1, 0.02, 0.01, 0.03, 0.1, 0.1])
ENERGIES = (np.arange(128) + 0.5) / 128


def rates_of(unknowns, e=ENERGIES, exp=np.exp):
    """[..., bins] from [..., 8], without leakgauge."""
    a, b, c, line, gain, flux, level, slope = (unknowns[..., i, None] for i in range(8))
    depth = a * exp(-3 * e * gain) + b * e * gain + c * exp(-0.5 * ((e * gain - line) / 0.04) ** 2)
    return 20 * exp(level - 1 - slope * e) + 400 * flux * exp(-depth)


def with_the_true_prior():
    """Our seconds to the tolerance, and the information gain to a fifth of it."""
    given = tomllib.loads(EIGHT.read_text())
    for variable in given["variables"].values():
        variable["prior"] = variable["truth"]
    seconds, _ = timed(lambda: lg.assess(lg.Study(**given), secret="all", tolerance=TOLERANCE))
    (row,) = lg.assess(lg.Study(**given), secret="all", tolerance=TOLERANCE / 5).rows
    return seconds, row.total


def plain_nested(outer, inner):
    """Each outcome's log ratio [2, outer]: plain, and with its own state among the inner draws.

    All outcomes share the inner draws, so that one matrix product scores them.
    """
    rng = np.random.default_rng(0)
    own, others = (rates_of(rng.normal(MEANS, SDS, (count, 8))) for count in (outer, inner))
    counts, log_rates, totals = rng.poisson(own).astype(float), np.log(others), others.sum(axis=1)
    blocks = np.array_split(counts, max(outer * inner // 2**21, 1))
    sums = np.hstack([logsumexp(block @ log_rates.T - totals, axis=1) for block in blocks])
    logs = np.vecdot(counts, np.log(own)) - own.sum(axis=1)
    return logs - np.array([sums - np.log(inner), np.logaddexp(sums, logs) - np.log(inner + 1)])


def against_plain_numpy():
    ours, gain = with_the_true_prior()
    for outer, inner in ((20_000, 1_000), (20_000, 10_000), (10_000, 100_000)):
        seconds, (plain, lower) = timed(lambda o=outer, i=inner: plain_nested(o, i), 1)
        error, bias = plain.std() / np.sqrt(outer), np.mean(plain - lower) / 2
        detail = f"± {error:.3f}; from its bracket, {bias:.3f}"
        report(f"plain NumPy's bias, {inner:,} inner draws", plain.mean() - gain, detail=detail)
    # At best the bias falls as 1 / inner. The cheapest split gives it a third of the square error.
    work = (bias / (TOLERANCE / 3**0.5)) * (error**2 / (TOLERANCE**2 * 2 / 3))
    report(
        "times faster than plain NumPy, to the same RMS error",
        seconds * work / ours,
        100,
        detail=f"{seconds * work:.0f} s, {ours:.2f} s",
    )


def against_the_release():
    def seconds(tree, study, tolerance):
        return timed(lambda: command_of(tree, "assess", study, "--tolerance", str(tolerance)))[0]

    with release() as folder:
        old = seconds(folder, STUDIES / "spectrum.toml", 0.001)
    new = seconds(ROOT, EIGHT, TOLERANCE)
    work = "eight_unknowns to 0.005 over 1.0.0's spectrum to 0.001"
    report(work, new / old, at_most=8, detail=f"{new:.1f} s, {old:.1f} s")


def with_unknowns(count):
    return in_fresh_process(f"""
x = {{"values": {{"from": -np.inf, "to": np.inf}}, "truth": "normal(0.1, 0.5)", "size": {count}}}
response = np.random.default_rng(0).normal(size=(128, {count})) / {count} ** 0.5
study = lg.Study(
    unit="nats",
    constants={{"response": response}},
    variables={{"x": x | {{"prior": "normal(0, 1)"}}}},
    protocols={{"p": {{"outputs": {{"counts": "poisson(100 * exp(0.3 * (response @ x)))"}}}}}},
)
assert lg.assess(study, tolerance=0.02).rows[0].stderr["total"] <= 0.02
""")


def main():
    against_the_release()
    against_plain_numpy()
    (few, _), (many, megabytes) = map(with_unknowns, (10, 100))
    detail = f"{many:.1f} s, {few:.1f} s"
    report("100 unknowns over 10, to 0.02 nats", many / few, at_most=1000, detail=detail)
    report("  memory (MB)", megabytes, at_most=2000)


if __name__ == "__main__":
    main()
