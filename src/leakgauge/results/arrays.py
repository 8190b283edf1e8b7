"""The arrays that some results keep beside their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from leakgauge.numerics import Floats, Ints, Values
from leakgauge.results.rows import Value

Shape: TypeAlias = tuple[int, ...] | None
"""Rows and columns, where entries are an image."""
Rocs: TypeAlias = Mapping[tuple[str, str, int], tuple[Floats, Floats]]
"""False-alarm rates and the best detection at each, by protocol, hoax and measurements."""
Searches: TypeAlias = Mapping[tuple[str, str, int], tuple[Ints, Floats]]
"""The measurements that were tried and the total at each, by protocol, secret and items."""
LearningCurve: TypeAlias = tuple[Floats, Floats, Floats]
"""Training rows, the held-out estimate, and its standard error."""


@dataclass(frozen=True, eq=False)
class HoaxRange:
    """The members of one hoax, and how often each is caught."""

    names: Sequence[str]
    numbers: Mapping[str, Sequence[float]]
    """What each has for every `any` of numbers."""
    best_detection: Floats
    detection: Floats | None


Ranges: TypeAlias = Mapping[tuple[str, str, int], HoaxRange]
"""By protocol, hoax and measurements."""


class Curve(NamedTuple):
    """A light's chance of a pass, against the one reading or else against the secret."""

    name: str
    is_of_reading: bool
    x: Floats
    passes: Floats

    def as_steps(self) -> tuple[tuple[float, float], ...]:
        chances = self.passes.round(7)
        starts = np.flatnonzero(np.diff(chances, prepend=-1))
        return tuple(zip(self.x[starts].tolist(), chances[starts].tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Simulated inspections of one secret. Arrays are [cases, steps], and `actual` is [cases].

    For a pattern, `actual` and `map` have one more axis, for its entries. So has `actual` for a
    continuous secret with several, whose `map` is NaN.
    """

    step_name: str
    """"measurements", or "items" where a class is followed item by item."""
    actual: Values
    learning: Floats
    entropy_drop: Floats
    map: Values
    map_error: Floats
    span: Floats | None
    initial_inaccuracy: float
    prior_entropy: float


@dataclass(frozen=True, eq=False)
class Distributions:
    """Probabilities over one secret's values."""

    values: list[Value]
    truth: Floats
    prior: Floats
    posterior: Floats | None = None
    actual: Value | None = None


@dataclass(frozen=True, eq=False)
class PatternDistributions:
    """Probabilities [entries, values] over each entry's own `values`."""

    values: Values
    truth: Floats
    prior: Floats
    posterior: Floats | None = None
    actual: Values | None = None
    shape: Shape = None


@dataclass(frozen=True, eq=False)
class ContinuousDistributions:
    """Draws [draws, entries] of a continuous secret. A label is its place in sorted order."""

    entries: tuple[str, ...]
    truth: Floats
    prior: Floats
    posterior: Floats | None
    actual: Floats | None
    densities: Mapping[str, tuple[Floats, Floats]]
    """For a secret that is one number: values and their density, for each of the three with one."""


AnyDistributions: TypeAlias = Distributions | PatternDistributions | ContinuousDistributions
