"""`estimate` on samples from studies whose exact answer `assess` gives."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from harness import STUDIES, report, timed

import leakgauge as lg

SEEDS = 200
CASES = {  # the secret's probabilities, each value's rate, readings in a row, rows
    "no leak, 2 values": ([0.5, 0.5], [20, 20], 1, 300),
    "no leak, 40 values, many rare": (0.85 ** np.arange(40), [20] * 40, 3, 300),
    "weak leak": ([0.5, 0.5], [20, 22], 1, 1000),
    "strong leak, a rare value": ([0.6, 0.38, 0.02], [10, 25, 45], 1, 300),
    "almost perfect leak": ([0.5, 0.5], [10, 38], 1, 200),
    "no leak, 30 rows": ([0.5, 0.5], [20, 20], 1, 30),
    "no leak, 60 rows, unequal, sparse": ([0.6, 0.25, 0.15], [0.2] * 3, 5, 60),
    "weak leak, 60 rows": ([0.5, 0.5], [20, 21], 1, 60),
    "strong leak, 60 rows": ([0.5, 0.5], [20, 36], 1, 60),
}
GAPS = {  # each value's rows, and the columns of noise beside one with a gap of 3 sd
    "30 + 30 rows": ([30, 30], 1),
    "30 + 30 rows, 20 of noise": ([30, 30], 20),
    "15 + 15 rows": ([15, 15], 1),
    "50 + 10 rows, 5 of noise": ([50, 10], 5),
    "55 + 5 rows": ([55, 5], 1),
    "4 x 15 rows, 5 of noise": ([15] * 4, 5),
}


def natural(chances, rates, readings):
    study = lg.Study(
        constants={"rates": rates},
        variables={"s": lg.Variable(values={"rows": "rates"}, truth=chances)},
        protocols={"count": lg.Protocol(outputs={"x": "poisson(rates[s])"})},
    )
    return lg.assess(study, measurements=readings).rows[0].natural


def estimated(chances, rates, readings, rows, seed, jobs=1):
    rng = np.random.default_rng(seed)
    secrets = rng.choice(len(chances), rows, p=chances)
    counts = rng.poisson(np.array(rates)[secrets, None], (rows, readings))
    return lg.estimate({"s": secrets, "x": counts}, secret="s", seed=seed, jobs=jobs).rows[0]


def p_of_gap(counts, noise_columns, seed):
    rng = np.random.default_rng(seed)
    secrets = rng.permutation(np.repeat(range(len(counts)), counts))
    readings = rng.normal(size=(len(secrets), 1 + noise_columns))
    readings[:, 0] += 3 * (secrets % 2)
    return lg.estimate({"s": secrets, "x": readings}, secret="s", jobs=1).rows[0].p_value


def main():
    with ProcessPoolExecutor() as pool:
        for name, (weights, rates, readings, rows) in CASES.items():
            chances = np.divide(weights, np.sum(weights))
            truth = natural(chances, rates, readings)
            found = list(pool.map(partial(estimated, chances, rates, readings, rows), range(SEEDS)))
            above = 100 * np.mean([row.lower_bound > truth for row in found])
            mean = np.mean([row.estimate for row in found])
            report(
                f"{name}: % of bounds above the truth",
                above,
                at_most=5,
                detail=f"truth {truth:.3f}, mean estimate {mean:.3f}",
            )
            if len(set(rates)) == 1:
                alarms = 100 * np.mean([row.p_value < 0.05 for row in found])
                report(f"{name}: % with p < 0.05", alarms, at_most=5)
        for name, case in GAPS.items():
            found = np.array(list(pool.map(partial(p_of_gap, *case), range(SEEDS // 4))))
            report(
                f"a gap in {name}: % with p < 0.001",
                100 * np.mean(found < 1e-3),
                detail=f"median {np.median(found):.1g}, largest {found.max():.1g}",
            )
    rates = np.arange(1, 101)
    chances = np.exp(-0.5 * ((rates - 40) / 7) ** 2)
    chances /= chances.sum()
    truth = lg.assess(STUDIES / "counts.toml", measurements=100).rows[0].natural
    row = estimated(chances, rates, 100, 5000, 0, None)
    report(
        "100 Poisson readings, 5,000 rows: % of the truth",
        100 * row.estimate / truth,
        80,
        detail=f"{row.estimate:.2f} of {truth:.2f} bits, {row.model}",
    )
    small, large = (
        timed(lambda n=n: estimated(chances, rates, 3, n, 0, None), 1)[0] for n in (20_000, 200_000)
    )
    report(
        "time for 200,000 rows over 20,000",
        large / small,
        at_most=15,
        detail=f"{small:.1f} s, {large:.1f} s",
    )


if __name__ == "__main__":
    main()
