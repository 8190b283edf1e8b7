"""The truth or prior of a continuous variable: a density on its range, or a formula."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite

import numpy as np

from leakgauge.errors import InputError
from leakgauge.model.axis import Axis
from leakgauge.model.density import Density, ScipyShape
from leakgauge.model.families.uniform import Uniform
from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.tabulated import Tabulated
from leakgauge.model.values import Range
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import EPS, Floats, Mask, Rng, Values, is_text

_DENSITIES = "normal, lognormal, laplace, student_t, gamma, exponential, beta, uniform or weights"


@dataclass(frozen=True, eq=False)
class ContinuousLaw(VariableLaw):
    """Its arrays are [states or 1, entries or 1]. It has no list of values or of weights."""

    values: Range

    @property
    def example(self) -> Values:
        return np.broadcast_to(self.points[0], (1, self.size)) if self.size else self.points

    @property
    def has_density(self) -> bool:
        return self._law is None or self._law.is_random

    def is_fixed(self, frame: Frame) -> bool:
        return not self.has_density

    @cached_property
    def _tabulated(self) -> Tabulated:
        return Tabulated(self.name, self.arguments[0], Axis(self.values.low, self.values.high))

    def density(self, frame: Frame) -> Density:
        """It raises no error in a state where it is invalid: `check` does."""
        if self.names <= frame.space.constants.keys():
            if not self._in_every_state:
                self._in_every_state.append(self._density(Frame(frame.space, {})))
            return self._in_every_state[0]
        return self._density(frame)

    @cached_property
    def _in_every_state(self) -> list[Density]:
        return []

    def _density(self, frame: Frame) -> Density:
        if self._law is not None:
            args, valid = self._law.where_valid(frame)
            return Density(self._law.family, args, self.values, valid)
        if self._is_flat:
            ends = np.full((1, 1), self.values.low), np.full((1, 1), self.values.high)
            return Density(Uniform(), ends, self.values)
        if self.expression is None:
            return Density(ScipyShape(self.given), (), self.values)
        return Density(self._tabulated, (self._tabulated.numbers(frame)[:, None],), self.values)

    def fixed(self, frame: Frame) -> tuple[Floats, Mask]:
        """A formula's values, and the states in which they are in the range."""
        values = frame.at_once(self.expressions[0])
        values = values.reshape(len(values), -1)
        low, high, slack = self.values.low, self.values.high, 32 * EPS * np.abs(values)
        inside = self.free | ((values + slack >= low) & (values - slack <= high))
        return values, in_every_entry(inside & np.isfinite(values))

    def column(self, frame: Frame, values: Floats) -> Floats:
        values = np.broadcast_to(values, (frame.size, self.size or 1))
        return values if self.size else values[:, 0]

    def outside(self, frame: Frame) -> Floats:
        if not self.has_density:
            return np.zeros(frame.size)
        return frame.spread(-np.expm1(self.density(frame).log_inside).mean(axis=1))

    def unresolved(self, frame: Frame) -> float:
        """The probability of the values that floating point does not tell apart, in one state."""
        scores, density = np.linspace(-7, 7, 281)[:, None], self.density(frame)
        is_lost = ~(np.abs(density.scores(density.at(scores)) - scores) < 0.05)
        chances = np.exp(-(scores**2) / 2)
        return float((chances * is_lost).sum(axis=0).max() / chances.sum())

    def draw(self, rng: Rng, frame: Frame) -> Values:
        self.check(frame)
        if not self.has_density:
            return self.column(frame, self.fixed(frame)[0])
        scores = rng.standard_normal((frame.size, self.size or 1))
        return self.column(frame, self.density(frame).at(scores))

    def check(self, frame: Frame) -> None:
        """Refuse a law that is no density or formula, or is invalid in one of these states."""
        self._check_kind()
        if self._law is not None:
            self._check_length(frame)
        if not self.has_density:
            if is_text(values := frame.value(formula := self.expressions[0])):
                raise InputError(self.where, f"is a label, and {self.name} is a number. Give one.")
            valid = self.fixed(frame)[1]
            advice = f"{self.name} is {self.values!r}. Widen its range."
            shown = values.reshape(len(values), -1)
            worst = np.maximum(self.values.low - shown, shown - self.values.high).argmax(axis=1)
            frame.require(valid, shown[np.arange(len(shown)), worst], formula, "the value", advice)
            return
        if self._law is not None:
            self._law.arguments(frame)
        if not (valid := self.density(frame).is_valid).all():
            state = frame.take(slice(int(valid.argmin()), int(valid.argmin()) + 1))
            raise InputError(
                self.where,
                f"cannot be normalised{state.describe(self.names)}: it has no mass between "
                f"{self.values.low:g} and {self.values.high:g}. Change it, or the range.",
            )

    def _check_kind(self) -> None:
        if self._is_flat and not isfinite(self.values.high - self.values.low):
            raise InputError(
                self.where,
                f"uniform() cannot be normalised, since {self.name} has an infinite range. Give "
                "'from' and 'to' finite ends, or write a wide density such as normal(0, 100).",
            )
        if self.expression is None and not isinstance(self.given, list | dict):
            self._check_scipy()
        is_mass = self._law is not None and self._law.is_random and self._law.family.discrete
        if is_mass or (self.expression is None and not self.is_density):
            raise InputError(
                self.where,
                f"gives probabilities to single values, and {self.name} is continuous. Write a "
                f"density ({_DENSITIES}), or add a 'step' to the values.",
            )

    def _check_scipy(self) -> None:
        try:
            if self.is_density:
                shape = ScipyShape(self.given)
                float(shape.to_normal(shape.from_normal(np.zeros(1), ()), ()).item())
        except Exception as error:  # the caller's own class may raise anything
            raise InputError(
                self.where,
                f"{error}. Give a frozen scalar distribution, such as stats.norm(40, 7).",
            ) from error
