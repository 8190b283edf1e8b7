"""Verdicts, combined protocols, and an inspector who chooses."""

import time

import numpy as np
from harness import report, timed
from scipy import special, stats

import leakgauge as lg

CELLS = 200
T = {
    "values": {"from": 0.1, "to": 0.9, "cells": CELLS},
    "truth": "normal(0.4, 0.05)",
    "prior": "uniform()",
}
LIGHT = {"counts": "poisson(200 * t)", "green": "counts < 100.13"}
LEVELS = np.arange(20, 170, 3)
STEPS, TOLERANCE = 20, 0.01


def timed_row(protocols, repeats, **options):
    study = lg.Study(variables={"t": T}, protocols=protocols)
    return timed(lambda: lg.assess(study, protocol="p", **options).rows[0], repeats)


def verdicts():
    for name, accept in (("a count", "counts < 100.13"), ("a vote of lights", "green > 0.5")):
        protocols = {"p": {"outputs": LIGHT, "accept": accept, "reveal": "accept"}}
        (few, _), (many, row) = (timed_row(protocols, 9, measurements=n) for n in (100, 10_000))
        assert row.method == "exact"
        report(
            f"A verdict on {name}: 10,000 over 100 measurements",
            many / few,
            at_most=2,
            detail=f"{few:.3f} s",
        )


def combining():
    parts = {
        "faint": {"outputs": {"counts": "poisson(10 * t)"}},
        "light": {"outputs": LIGHT, "reveal": "green"},
    }
    for lights in (1, 5):
        outputs = {"faint": "poisson(10 * t)"}
        for k in range(lights):
            outputs |= {f"counts{k}": "poisson(200 * t)", f"green{k}": f"counts{k} < 100.13"}
        by_hand = {"p": {"outputs": outputs, "reveal": [n for n in outputs if "counts" not in n]}}
        combined = parts | {"p": {"combine": {"faint": 1, "light": lights}}}
        (theirs, one), (ours, other) = (
            timed_row(own, 40, measurements=2) for own in (by_hand, combined)
        )
        assert abs(one.total - other.total) < 1e-9
        report(
            f"Combining a count and {lights} lights, over one protocol",
            ours / theirs,
            at_most=1,
            detail=f"{theirs:.3f} s",
        )


def plain_chooser(cases):
    """Each case's learning in bits."""
    t, rng = 0.1 + 0.8 * (np.arange(CELLS) + 0.5) / CELLS, np.random.default_rng(0)
    truth = stats.norm.pdf(t, 0.4, 0.05)
    green = stats.poisson.cdf(LEVELS - 1, 200 * t[:, None])
    noise, found = special.entr(green) + special.entr(1 - green), []
    for actual in rng.choice(CELLS, cases, p=truth / truth.sum()):
        belief = np.full(CELLS, 1 / CELLS)
        for _ in range(STEPS):
            chance = np.clip(belief @ green, 0, 1)
            level = np.argmax(special.entr(chance) + special.entr(1 - chance) - belief @ noise)
            belief *= (
                green[:, level] if rng.random() < green[actual, level] else 1 - green[:, level]
            )
            belief /= belief.sum()
        found.append(np.log2(belief[actual] * CELLS))
    return np.array(found)


def choosing():
    start, learning = time.perf_counter(), plain_chooser(4000)
    theirs = (time.perf_counter() - start) * learning.var() / TOLERANCE**2 / len(learning)
    outputs = LIGHT | {"green": "counts < level"}
    protocols = {"p": {"choices": {"level": LEVELS}, "outputs": outputs, "reveal": "green"}}
    for jobs in (None, 1):
        ours, row = timed_row(protocols, 3, measurements=STEPS, tolerance=TOLERANCE, jobs=jobs)
        assert row.stderr["total"] <= TOLERANCE
        assert abs(row.total - learning.mean()) < 4 * np.hypot(
            row.stderr["total"], stats.sem(learning)
        )
        name = f"A chooser on {'one thread' if jobs else 'all cores'}: times faster than NumPy"
        report(name, theirs / ours, at_least=5, detail=f"{theirs:.2f} s against {ours:.2f} s")


if __name__ == "__main__":
    verdicts()
    combining()
    choosing()
