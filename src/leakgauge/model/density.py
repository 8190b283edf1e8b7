"""A density cut to a range, seen as a map from standard Normal numbers, which are its scores."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.special import log_ndtr, ndtr

from leakgauge.model.families import Arguments
from leakgauge.model.families.tailed import score_between
from leakgauge.model.values import Range
from leakgauge.numerics import Floats, Mask


class Shape(Protocol):
    """What a `Family` with a density provides."""

    def to_normal(self, x: Floats, args: Arguments) -> Floats: ...
    def from_normal(self, z: Floats, args: Arguments) -> Floats: ...
    def log_density(self, x: Floats, args: Arguments) -> Floats: ...
    def corners(self, args: Arguments) -> Floats: ...


@dataclass(frozen=True)
class ScipyShape:
    """SciPy's frozen distributions and its newer classes name their methods differently."""

    given: Any

    def _method(self, frozen: str, newer: str) -> Any:
        return getattr(self.given, frozen if hasattr(self.given, frozen) else newer)

    def to_normal(self, x: Floats, args: Arguments) -> Floats:
        return score_between(self.given.logcdf(x), self._method("logsf", "logccdf")(x))

    def from_normal(self, z: Floats, args: Arguments) -> Floats:
        x, tails, is_low = np.empty(z.shape), ndtr(-np.abs(z)), z < 0
        x[is_low] = self._method("ppf", "icdf")(tails[is_low])
        x[~is_low] = self._method("isf", "iccdf")(tails[~is_low])
        return x

    def log_density(self, x: Floats, args: Arguments) -> Floats:
        return np.asarray(self.given.logpdf(x))

    def corners(self, args: Arguments) -> Floats:
        return np.zeros(0)


def _log_mass(a: Floats, b: Floats) -> Floats:
    """That of a standard Normal from a to b."""
    flip = a > -b
    low, high = log_ndtr(np.where(flip, -b, a)), log_ndtr(np.where(flip, -a, b))
    return np.where(b > a, high + np.log(-np.expm1(low - high)), -np.inf)


@dataclass(frozen=True, eq=False)
class Density:
    """One for each state. Arrays are [states or 1, entries or 1]."""

    shape: Shape
    args: Arguments
    range: Range
    has_arguments: Mask = field(default_factory=lambda: np.ones(1, bool))

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        """The shape's own scores at the ends of the range."""
        low, high = (np.full((1, 1), end) for end in (self.range.low, self.range.high))
        a, b = (x if np.isinf(x) else self.shape.to_normal(x, self.args) for x in (low, high))
        return a, b

    def _is_uncut_at(self, z: Floats) -> bool:
        """Whether the mass that is cut off is lost in the rounding of the tails at z."""
        a, b = self._ends
        room = min(-a.max(), b.min())
        return bool(room == np.inf or room > np.hypot(9, np.abs(z).max(initial=0)))

    @cached_property
    def log_inside(self) -> Floats:
        return _log_mass(*self._ends)

    @cached_property
    def is_valid(self) -> Mask:
        """For each state: whether its arguments are valid, and it has any mass in the range."""
        low, high = self.support
        return self.has_arguments & ((low < high) & (self.log_inside > -np.inf)).all(axis=1)

    @cached_property
    def support(self) -> tuple[Floats, Floats]:
        low, high = (
            self.shape.from_normal(np.full((1, 1), z), self.args) for z in (-np.inf, np.inf)
        )
        return np.maximum(low, self.range.low), np.minimum(high, self.range.high)

    @property
    def reach(self) -> float:
        """The largest score, for shapes whose tails are not found in logarithms."""
        return 36.0 if isinstance(self.shape, ScipyShape) else getattr(self.shape, "reach", np.inf)

    def log_misfit(self, x: Floats) -> Floats | None:
        """Where `at` only comes close: the log of the density over the one that it gives."""
        misfit = getattr(self.shape, "log_misfit", None)
        return misfit and misfit(x, self.args)

    @property
    def corners(self) -> Floats:
        return self.shape.corners(self.args)

    def at(self, scores: Floats) -> Floats:
        """The values. They stay off the ends, where a density may have a pole."""
        if not self._is_uncut_at(scores):
            (a, b), inside = self._ends, self.log_inside
            below = np.logaddexp(log_ndtr(a), log_ndtr(scores) + inside)
            scores = score_between(below, np.logaddexp(log_ndtr(-b), log_ndtr(-scores) + inside))
        low, high = self.support
        values = self.shape.from_normal(scores, self.args)
        return np.clip(values, np.nextafter(low, np.inf), np.nextafter(high, -np.inf))

    def scores(self, x: Floats) -> Floats:
        """The inverse of `at`; infinite outside the support."""
        if self._is_uncut_at(z := self.shape.to_normal(x, self.args)):
            return z
        (a, b), inside = self._ends, self.log_inside
        return score_between(_log_mass(a, z) - inside, _log_mass(z, b) - inside)

    def log(self, x: Floats) -> Floats:
        logs = self.shape.log_density(x, self.args) - self.log_inside
        return np.where((x >= self.range.low) & (x <= self.range.high), logs, -np.inf)
