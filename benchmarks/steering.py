"""Steered draws: the variance that they save, and how often their 95% interval holds the truth."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import numpy as np
from harness import STUDIES, report

import leakgauge as lg
from leakgauge.inference.grid.backend import GridBackend

SEEDS = 200
LEVEL = {
    "values": {"from": 1, "to": 3, "cells": 12},
    "truth": "normal(2, 0.4)",
    "prior": "uniform()",
}
RARE = {"values": [0, 1], "truth": "bernoulli(0.01)", "prior": "uniform()"}
COUNTS = "poisson(s * w)", "poisson(s * sum(w))"
GAUGES = "normal(s * w, 1.5)", "normal(s * sum(w * w) ** 0.5, 1.5)"


def twins(secret, outputs):
    """A study with a vector, and one with its sufficient statistic, which can be summed."""
    shared = {"constants": {"w": np.linspace(0.5, 3, 12)}, "hoaxes": {"low": {"s": 1.2}}}
    return [
        lg.Study(variables={"s": secret}, protocols={"p": {"outputs": {"x": output}}}, **shared)
        for output in outputs
    ]


CASES = {
    "spectrum": (lg.assess, "total", STUDIES / "spectrum.toml", None, {"secret": "both"}),
    "12 counts": (lg.assess, "total", *twins(LEVEL, COUNTS), {}),
    "12 counts, a hoax": (lg.compare, "best_detection", *twins(LEVEL, COUNTS), {}),
    "12 counts, a guess": (lg.guess, "chance", *twins(LEVEL, COUNTS), {}),
    "12 gauges, a rare secret": (lg.assess, "natural", *twins(RARE, GAUGES), {}),
}


def plainly():
    return patch.object(GridBackend, "_is_steered", return_value=False)


def drawn(name, seed, tolerance=1.0):
    """By default, from the first round alone."""
    command, field, study, _, options = CASES[name]
    (row,) = command(study, method="monte-carlo", tolerance=tolerance, seed=seed, jobs=1, **options)
    return getattr(row, field), row.stderr[field]


def truth(name):
    """The exact value; where there is none, that of a long run of plain draws."""
    command, field, study, twin, options = CASES[name]
    with plainly():
        (row,) = command(twin or study, tolerance=2e-4, seed=SEEDS, **options)
    return getattr(row, field), row.stderr[field]


def main(names):
    with ProcessPoolExecutor() as pool:
        for name in names:
            true, doubt = truth(name)
            with plainly():
                plain = np.mean([drawn(name, seed)[1] ** 2 for seed in range(4)])
            for tolerance in [1.0, 0.001][: 1 + (name == "spectrum")]:
                found = pool.map(partial(drawn, name, tolerance=tolerance), range(SEEDS))
                values, errors = np.transpose(list(found))
                covered = 100 * np.mean(np.abs(values - true) <= 1.96 * np.hypot(errors, doubt))
                detail = f"{plain / values.var():.1f} times less variance" * (tolerance == 1)
                report(f"{name}, to {tolerance:g}: % covered", covered, 92, 98, detail)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
