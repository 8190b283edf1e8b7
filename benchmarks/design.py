"""Speed of `barrier`, `design` and ranges of hoaxes, each beside a baseline in the same run."""

from pathlib import Path

import cvxpy as cp
import numpy as np
from harness import report, timed
from scipy import special, stats

import leakgauge as lg

STUDY = lg.load(Path(lg.__file__).with_name("examples") / "hoax_range.toml")
EDGES = np.linspace(0.1, 0.9, 161)
T, THIN = (EDGES[1:] + EDGES[:-1]) / 2, np.arange(65, 91) / 100
TRUTH = stats.norm.pdf(T, 0.4, 0.03)
TRUTH /= TRUTH.sum()


def changed(**keys):
    return lg.Study(**{key: value for key, value in STUDY if key != "text"} | keys)


def total(passes):
    """In bits, from the chances [..., values] of a pass."""
    a = passes.clip(0, 1)
    b = a.mean(axis=-1, keepdims=True)
    return (special.rel_entr(a, b) + special.rel_entr(1 - a, 1 - b)) @ TRUTH / np.log(2)


def by_cvxpy(is_tuned):
    """As the programme reads; or with a variable for each value, and no negligible values."""
    channel, hoaxes = (stats.poisson.pmf(np.arange(320), 200 * x[:, None]) for x in (T, THIN))
    passes, kept = cp.Variable(320, bounds=[0, 1]), (1e-10 if is_tuned else -1) < TRUTH
    a, b = channel[kept] @ passes, channel.mean(axis=0) @ passes
    conditions = [TRUTH @ channel @ passes >= 0.99, hoaxes @ passes <= 0.05]
    if is_tuned:
        own = cp.Variable(kept.sum()), cp.Variable()
        conditions += [own[0] == a, own[1] == b]
        a, b = own
    terms = cp.rel_entr(a, b) + cp.rel_entr(1 - a, 1 - b)
    problem = cp.Problem(cp.Minimize(TRUTH[kept] @ terms), conditions)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-6, tol_gap_rel=1e-6)
    return total(channel @ passes.value)


def barrier():
    ours, result = timed(lambda: lg.barrier(STUDY, protocol="open", detection=0.95), 5)
    (row,) = result.rows
    for is_tuned, name, target in ((False, "CVXPY", 5), (True, "CVXPY, tuned by hand,", None)):
        theirs, floor = timed(lambda: by_cvxpy(is_tuned))  # noqa: B023
        detail = f"{ours:.2f} s, {theirs:.2f} s; floors {row.floor:.6f}, {floor:.6f}"
        report(f"barrier: {name} with Clarabel / ours", theirs / ours, target, detail=detail)
        assert abs(floor - row.floor) < 1e-5


def design():
    outputs = {"x": "normal(t, sd)", "green": "x < level"}
    protocol = {"outputs": outputs, "reveal": "green", "accept": "green > 0.5"}
    study = changed(constants={"sd": 0.1, "level": 0.5}, protocols={"light": protocol})
    ranges = {"sd": {"from": 0.005, "to": 0.3}, "level": {"from": 0.3, "to": 0.7}}
    lists = {name: np.linspace(x["from"], x["to"], 100) for name, x in ranges.items()}
    ours, result = timed(lambda: lg.design(study, vary=ranges, detection=0.95), 2)
    theirs, swept = timed(lambda: lg.sweep(study, vary=lists), 1)
    sd, level = np.transpose([list(row.settings.values()) for row in swept.rows])
    passes = stats.norm.cdf(level[:, None], T, sd[:, None])
    meets = (passes @ TRUTH >= 0.99) & (stats.norm.sf(level, 0.65, sd) >= 0.95)
    least = min(row.total for row, does in zip(swept.rows, meets, strict=True) if does)
    detail = f"{ours:.1f} s, {theirs:.0f} s"
    report("design: a 100 x 100 sweep / two ranges", theirs / ours, 10, detail=detail)
    (row,) = result.rows
    detail = f"{row.leak:.5f}, {least:.5f}"
    report("design: its leak less the sweep's least", row.leak - least, at_most=0, detail=detail)


def members():
    one_side = np.linspace(0.65, 0.9, 100)
    both_sides = np.append(np.linspace(0.1, 0.2, 50), np.linspace(0.65, 0.9, 50))
    blurred = {"open": {"outputs": {"x": "normal(t, 0.05)"}, "accept": "x < 0.5"}}
    for name, values, keys, method in (
        ("counts", one_side, {}, "auto"),
        ("counts, on both sides", both_sides, {}, "auto"),
        ("counts, sampled", one_side, {}, "monte-carlo"),
        ("a continuous reading", one_side, {"protocols": blurred}, "auto"),
    ):
        times = []
        for hoax in ({"any": values}, 0.65):
            study = changed(hoaxes={"thin": {"t": hoax}}, **keys)
            times.append(timed(lambda: lg.compare(study, protocol="open", method=method), 7)[0])  # noqa: B023
        detail = f"{1000 * times[0]:.0f} ms, {1000 * times[1]:.0f} ms"
        report(f"compare: 100 members / one, {name}", times[0] / times[1], at_most=5, detail=detail)


if __name__ == "__main__":
    barrier()
    members()
    design()
