"""Families that choose among listed outcomes, and the family of a plain expression."""

from typing import ClassVar

import numpy as np

from leakgauge.model.families import large_draws
from leakgauge.model.families.base import (
    Arguments,
    Family,
    Sensitivity,
    if_seldom,
    is_count,
    pick_evenly,
)
from leakgauge.model.families.counts import Binomial
from leakgauge.model.families.domains import NON_NEGATIVE, REAL, TRIALS
from leakgauge.model.families.masses import log_ratio, poisson_log_mass
from leakgauge.numerics import Floats, Ints, Mask, Rng, Values, same


class Categorical(Family):
    """Its readings are positions; `Law` turns them into labels."""

    name = "categorical"
    parameters: ClassVar = {"p": NON_NEGATIVE}
    probabilities = "p"
    for_variables = False

    def log_mass(self, x: Values, args: Arguments) -> Floats:
        picked = np.take_along_axis(args[0], np.maximum(x, 0).astype(int), axis=-1)
        return np.where(x >= 0, np.log(picked), -np.inf)

    def sensitivities(self, x: Values, args: Arguments) -> dict[int, Sensitivity]:
        return {0: Sensitivity((x == np.arange(args[0].shape[-1])) / args[0], 1 / args[0])}

    def draw(self, rng: Rng, args: Arguments) -> Values:
        positions: Ints = rng.multinomial(1, args[0]).argmax(axis=1)
        return positions[:, None]

    def rare_readings(self, args: Arguments) -> Floats:
        return if_seldom(args[0], np.arange(args[0].shape[1])).T[:, :, None]

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        return np.zeros((1, 1)), np.full((1, 1), args[0].shape[1] - 1.0)


class Multinomial(Family):
    name = "multinomial"
    parameters: ClassVar = {"trials": TRIALS, "p": NON_NEGATIVE}
    probabilities = "p"
    non_negative = True
    for_variables = False
    common = ("trials",)

    def log_joint(self, x: Values, args: Arguments) -> Floats:
        trials = args[0][..., 0]
        counts = poisson_log_mass(x, args[0] * args[1]).sum(axis=-1)
        valid = is_count(x).all(axis=-1) & (x.sum(axis=-1) == trials)
        return np.where(valid, counts - poisson_log_mass(trials, trials), -np.inf)

    def sensitivities(self, x: Values, args: Arguments) -> dict[int, Sensitivity]:
        return {1: Sensitivity(x / args[1] - args[0], args[0] / args[1])}

    def draw(self, rng: Rng, args: Arguments) -> Values:
        return large_draws.multinomial(rng, args[0][:, 0], args[1])

    def rare_readings(self, args: Arguments) -> Floats:
        return if_seldom(args[0] * args[1], 1.0)[None]

    def tilt(self, rng: Rng, x: Values, args: Arguments, tilted: Mask) -> tuple[Values, Floats]:
        """One of the trials goes to a rare entry, and the others fall as ever."""
        rare = ~np.isnan(self.rare_readings(args)[0])
        counts = rare.sum(axis=1)
        if len(rows := np.flatnonzero(tilted & (counts > 0))):
            x = x.copy()
            x[rows] = self.draw(rng, (args[0][rows] - 1, args[1][rows]))
            x[rows, pick_evenly(rng, rare[rows])] += 1
        ratios = np.where(rare, x / (args[0] * args[1]), 0).sum(axis=1)
        return x, np.where(counts > 0, ratios / counts, 1.0)

    def window(self, depth: float, args: Arguments) -> tuple[Floats, Floats]:
        return Binomial().window(depth, args)

    def summed(self, n: int | Floats, args: Arguments) -> tuple[Family, Arguments]:
        return self, (n * args[0], args[1])

    def reference(self, args: Arguments) -> Arguments:
        p = np.maximum(args[1].mean(axis=0, keepdims=True), 1e-12)
        return args[0][:1], p / p.sum()

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Floats, Floats]:
        return log_ratio(args[1], reference[1]), np.zeros(len(args[1]))


class Fixed(Family):
    """A plain expression. Repeating it adds nothing, so its "sum" is the value itself."""

    parameters: ClassVar = {"value": REAL}
    common = ()

    def log_joint(self, x: Values, args: Arguments) -> Floats:
        return np.where(same(args[0], x).all(axis=-1), 0.0, -np.inf)

    def draw(self, rng: Rng, args: Arguments) -> Values:
        return args[0]

    def ends(self, rng: Rng, args: Arguments, high: Floats, depth: float) -> Values:
        return args[0]

    def summed(self, n: int | Floats, args: Arguments) -> tuple[Family, Arguments]:
        return self, args
