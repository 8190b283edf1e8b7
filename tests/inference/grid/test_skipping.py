"""Skipping the states that cannot matter changes no result."""

import math
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from pytest import approx
from studies import assessed, study_of

import leakgauge as lg
from leakgauge.inference.grid.screen import Screen
from leakgauge.inference.grid.skipping import Skipping

BINS = (np.arange(128) + 0.5) / 128


@contextmanager
def surely_skipping():
    """Fails unless some block lost most of its states."""
    shares, thinned = [], Skipping.thinned

    def watched(self, logs):
        kept, scores = thinned(self, logs)
        shares.append(len(kept) / len(logs))
        return kept, scores

    with patch.object(Skipping, "thinned", watched):
        yield
    assert min(shares) < 0.5


def with_nuisance(output, prior, nuisance_prior):
    cells = {"from": 0, "to": 1, "cells": 200}
    return lg.Study(
        unit="nats",
        variables={
            "s": lg.Variable(values=cells, truth="normal(0.6, 0.1)", prior=prior),
            "b": lg.Variable(values=[0, 1, 2], truth=[0.2, 0.5, 0.3], prior=nuisance_prior),
        },
        secrets={"s": "s", "b": "b", "high": "s > 0.5"},
        protocols={"p": lg.Protocol(outputs={"x": output})},
    )


@pytest.mark.parametrize("output", ["poisson(9000 * s + 70 * b)", "normal(s + b / 77, 0.004)"])
@pytest.mark.parametrize("prior", ["uniform()", "normal(0.1, 0.01)"])
@pytest.mark.parametrize("nuisance_prior", [[0.2, 0.5, 0.3], [1e-40, 1e-9, 1]])
def test_a_sum_is_the_same(output, prior, nuisance_prior):
    """Far-off priors put the inspector's posterior in states that the truth would skip."""
    study = with_nuisance(output, prior, nuisance_prior)
    with surely_skipping():
        skipping = lg.assess(study, method="exact").rows
    with patch.object(Skipping, "of", return_value=None):
        plain = lg.assess(study, method="exact").rows
    for row, other in zip(skipping, plain, strict=True):
        for field in row.stderr:
            assert getattr(row, field) == approx(getattr(other, field), rel=1e-11, abs=1e-10)


def test_simulated_cases_are_the_same():
    study = with_nuisance("poisson(9000 * s + 70 * b)", "normal(0.3, 0.05)", [0.9, 0.09, 0.01])
    with surely_skipping():
        skipping = lg.simulate(study, cases=600, measurements=3).trajectories
    with patch.object(Skipping, "of", return_value=None):
        plain = lg.simulate(study, cases=600, measurements=3).trajectories
    for key, found in skipping.items():
        for field in ("learning", "entropy_drop", "map", "span"):
            assert getattr(found, field) == approx(getattr(plain[key], field), abs=1e-8)


@pytest.mark.parametrize(
    "rate",
    [
        "2 + 300 * exp(-((e - s) / 0.05) ** 2)",
        "1e6 * (1 + 0.05 * exp(-((e - s) / 0.05) ** 2))",
        "(e > 0.1) * (2 + 300 * exp(-((e - s) / 0.05) ** 2))",
        "300 * max(0, 1 - abs(e - s) / 0.2)",
    ],
)
def test_screened_spectra_are_the_same(rate):
    """The float32 screen against scoring every state in float64, on the same draws."""
    grid = {"from": 0.3, "to": 0.7, "cells": 2048}
    study = study_of(
        f"poisson({rate})", grid, "normal(0.5, 0.05)", "uniform()", constants={"e": BINS}
    )
    skipping = assessed(study, tolerance=0.1)
    with patch.object(Screen, "contenders", return_value=None):
        everything = assessed(study, tolerance=0.1)
    with patch.object(Skipping, "of", return_value=None):
        plain = assessed(study, tolerance=0.02)
    for field in skipping.stderr:
        assert getattr(skipping, field) == approx(getattr(everything, field), abs=1e-6)
    error = math.hypot(skipping.stderr["total"], plain.stderr["total"])
    assert skipping.total == approx(plain.total, abs=4 * error)


@pytest.mark.parametrize(
    ("output", "is_spanned"),
    [
        ("poisson(20 + 30 * exp(-((e - s) / 0.2) ** 2))", {True}),
        ("normal(9 * sin(9 * e * s), 1 + e)", {True}),
        ("poisson(20 + 30 * e * s + 9 * (abs(s - 0.5) < 1e-4) * (e > 0.7))", {True, False}),
        ("poisson((20 + 30 * e * s) * (e > 0.01 or s < 0.5))", {True, False}),
        ("poisson(2 + 30 * max(0, 1 - abs(e - s) / 0.3))", {False}),
    ],
)
@pytest.mark.parametrize("measurements", [1, 7])
def test_scores_in_a_basis_are_those_of_the_masses(output, is_spanned, measurements):
    """The third has states that a sample misses, and the fourth has impossible readings."""
    grid = {"from": 0.3, "to": 0.7, "cells": 2048}
    study = study_of(output, grid, "normal(0.5, 0.05)", "uniform()", constants={"e": BINS})
    contenders, spanned = Screen.contenders, set()

    def checked(self, x, n, *others):
        kept, scores = contenders(self, x, n, *others)
        true = self.leaf._by_masses(x[:8], n, kept)
        np.testing.assert_allclose(*(y - y.max(axis=0) for y in (scores[:, :8], true)), 0, 1e-6)
        spanned.update(self.left_out[kept] < 1e-8)
        return kept, scores

    with patch.object(Screen, "contenders", checked):
        assessed(study, tolerance=0.1, measurements=measurements)
    assert spanned == is_spanned
