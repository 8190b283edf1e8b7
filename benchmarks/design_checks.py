"""`design` against fine sweeps of generated studies, and the errors of sampled lights and tests."""

from pathlib import Path

import numpy as np
from harness import report
from scipy import special, stats

import leakgauge as lg

LEVELS, POINTS, SEEDS = np.linspace(0.1, 0.9, 17), 400, 200
KINDS = {
    "a light on a reading": (
        {"x": "normal(t, a)", "green": "x < b"},
        {"a": (0.01, 0.2), "b": (0.3, 0.8)},
        lambda t, a, b: stats.norm.cdf(b, t, a),
    ),
    "a light on a count": (
        {"x": "poisson(a * t)", "green": "x < b"},
        {"a": (40, 200), "b": (10, 140)},
        lambda t, a, b: stats.poisson.cdf(np.ceil(b) - 1, a * t),
    ),
    "a window on a count": (
        {"x": "poisson(300 * t)", "green": "a < x < b"},
        {"a": (0, 120), "b": (121, 250)},
        lambda t, a, b: np.subtract(*(stats.poisson.cdf(x, 300 * t) for x in (np.ceil(b) - 1, a))),
    ),
    "a threshold that moves with the flux": (
        {"x": "poisson(a * t)", "green": "x < a * b"},
        {"a": (40, 200), "b": (0.3, 0.8)},
        lambda t, a, b: stats.poisson.cdf(np.ceil(a * b) - 1, a * t),
    ),
}


def excess(outputs, ranges, passes, seed):
    """By how much design's leak is above the sweep's least; or its shortfall, if nothing does."""
    rng = np.random.default_rng(seed)
    truth = stats.norm.pdf(LEVELS, rng.uniform(0.33, 0.42), rng.uniform(0.02, 0.04))
    truth, prior = truth / truth.sum(), rng.dirichlet([2] * len(LEVELS))
    hoaxes = [rng.uniform(0.62, 0.75), 0.9, *[0.12] * ("a < x" in outputs["green"])]
    detection, rate = rng.choice([0.7, 0.9, 0.97]), rng.choice([0.01, 0.05])
    study = lg.Study(
        constants=dict.fromkeys(ranges, 1),
        variables={"t": {"values": LEVELS, "truth": truth, "prior": prior}},
        hoaxes={"h": {"t": {"any": hoaxes}}},
        protocols={"p": {"outputs": outputs, "reveal": "green", "accept": "green > 0.5"}},
    )
    vary = {name: {"from": low, "to": high} for name, (low, high) in ranges.items()}
    (row,) = lg.design(study, vary=vary, detection=detection, false_alarm=rate).rows
    a, b = (
        x.reshape(-1, 1) for x in np.meshgrid(*(np.linspace(*x, POINTS) for x in ranges.values()))
    )
    own, missed = passes(LEVELS, a, b).clip(0, 1), passes(np.array(hoaxes), a, b).max(axis=1)
    short = np.maximum(1 - rate - own @ truth, detection - 1 + missed)
    if not row.feasible:
        return max(1 - rate - row.completeness, detection - row.detection) - short.min()
    own = own[short <= 0]
    mean = (own @ prior)[:, None]
    leaks = (special.rel_entr(own, mean) + special.rel_entr(1 - own, 1 - mean)) @ truth
    return row.leak - leaks.min(initial=np.inf) / np.log(2)


def designs():
    for name, kind in KINDS.items():
        worst = max(excess(*kind, seed) for seed in range(8))
        report(f"design less a sweep, {name}", worst, at_most=0.001)


def coverage():
    base = lg.load(Path(lg.__file__).with_name("examples") / "hoax_range.toml")
    hoaxes = {"off": {"t": {"any": [0.1, 0.15, 0.2, 0.65, 0.7, 0.8]}}}
    study = lg.Study(**{key: value for key, value in base if key != "text"} | {"hoaxes": hoaxes})
    counts, levels = np.arange(300), np.linspace(0.1025, 0.8975, 160)
    channel, truth = (
        stats.poisson.pmf(counts, 200 * levels[:, None]),
        stats.norm.pdf(levels, 0.4, 0.03),
    )
    cheats = stats.poisson.pmf(counts, 200 * np.c_[hoaxes["off"]["t"]["any"]])
    (test,) = lg.compare(study, protocol="open").rows
    (floor,) = lg.barrier(study, protocol="open", detection=0.9).rows
    held, options = {}, {"protocol": "open", "method": "monte-carlo", "tolerance": 0.01}
    for seed in range(SEEDS):
        (row,) = lg.compare(study, seed=seed, **options).rows
        result = lg.barrier(study, detection=0.9, seed=seed, **options)
        (light,) = result.rows
        passes = [x.pass_chance for x in lg.apply(study, result.lights[0], {"counts": counts}).rows]
        completeness = truth @ channel @ passes / truth.sum()
        for name, own, field, value in (
            ("joint_detection", row, "joint_detection", test.joint_detection),
            ("best_detection of a range", row, "best_detection", test.best_detection),
            ("the least leak, by floor", light, "floor", floor.floor),
            ("a light's completeness", light, "completeness", completeness),
            ("a light's detection", light, "detection", 1 - (cheats @ passes).max()),
        ):
            held.setdefault(name, []).append(
                abs(getattr(own, field) - value) <= 1.96 * own.stderr[field]
            )
        bound = light.floor - light.gap - 1.96 * light.stderr["gap"]
        held.setdefault("floor - gap is below the least", []).append(bound <= floor.floor)
    for name, flags in held.items():
        report(f"covered: {name}", 100 * np.mean(flags), 92, None if "gap" in name else 98)


if __name__ == "__main__":
    designs()
    coverage()
