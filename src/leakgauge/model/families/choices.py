"""Families that choose among listed outcomes, and the family of a plain expression."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leakgauge.model.families.base import NON_NEGATIVE, REAL, TRIALS, Arguments, Family, is_count
from leakgauge.model.families.counts import Binomial
from leakgauge.numerics import Array, log_ratio, poisson_log_mass, same


class Categorical(Family):
    """Its readings are positions; `Law` turns them into labels."""

    name = "categorical"
    parameters: ClassVar = {"p": NON_NEGATIVE}
    probabilities = "p"
    for_variables = False

    def log_mass(self, x: Array, args: Arguments) -> Array:
        picked = np.take_along_axis(args[0], np.maximum(x, 0).astype(int), axis=-1)
        return np.where(x >= 0, np.log(picked), -np.inf)

    def draw(self, rng: Generator, args: Arguments) -> Array:
        return rng.multinomial(1, args[0]).argmax(axis=1)[:, None]

    def window(self, depth: float, args: Arguments) -> tuple[Array, Array]:
        return np.zeros((1, 1)), np.full((1, 1), args[0].shape[1] - 1.0)


class Multinomial(Family):
    name = "multinomial"
    parameters: ClassVar = {"trials": TRIALS, "p": NON_NEGATIVE}
    probabilities = "p"
    non_negative = True
    for_variables = False
    common = ("trials",)

    def log_joint(self, x: Array, args: Arguments) -> Array:
        trials = args[0][..., 0]
        counts = poisson_log_mass(x, args[0] * args[1]).sum(axis=-1)
        valid = is_count(x).all(axis=-1) & (x.sum(axis=-1) == trials)
        return np.where(valid, counts - poisson_log_mass(trials, trials), -np.inf)

    def draw(self, rng: Generator, args: Arguments) -> Array:
        return rng.multinomial(args[0][:, 0].astype(np.int64), args[1])

    def window(self, depth: float, args: Arguments) -> tuple[Array, Array]:
        return Binomial().window(depth, args)

    def summed(self, n: int, args: Arguments) -> tuple[Family, Arguments]:
        return self, (n * args[0], args[1])

    def reference(self, args: Arguments) -> Arguments:
        p = np.maximum(args[1].mean(axis=0, keepdims=True), 1e-12)
        return args[0][:1], p / p.sum()

    def slopes(self, args: Arguments, reference: Arguments) -> tuple[Array, Array]:
        return log_ratio(args[1], reference[1]), np.zeros(len(args[1]))


class Fixed(Family):
    """A plain expression. Repeating it adds nothing, so its "sum" is the value itself."""

    parameters: ClassVar = {"value": REAL}
    common = ()

    def log_joint(self, x: Array, args: Arguments) -> Array:
        return np.where(same(args[0], x).all(axis=-1), 0.0, -np.inf)

    def draw(self, rng: Generator, args: Arguments) -> Array:
        return args[0]

    def summed(self, n: int, args: Arguments) -> tuple[Family, Arguments]:
        return self, args
