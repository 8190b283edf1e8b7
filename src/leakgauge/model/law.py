"""A distribution whose arguments are expressions: what an output follows in each state."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.model.evaluate import unequal
from leakgauge.model.families import FAMILIES, Arguments, Family
from leakgauge.model.families.choices import Categorical, Fixed
from leakgauge.model.frame import Frame
from leakgauge.model.syntax import Expression, bind, called, formula, literal, reference
from leakgauge.numerics import Floats, Ints, Mask, Rng, Values, is_text, locate, ranges

_TAILS = (-6.5, -4.5, -2.5, 2.5, 4.5, 6.5)
"""In standard deviations of the sum of a reading's entries."""


def rescaled(probabilities: Floats, frame: Frame, source: Expression) -> Floats:
    """Rows of probabilities that sum to 1, if they were within 1% of it."""
    totals: Floats = probabilities.sum(axis=1)
    advice = "It must be 1: wrap them in normalize(), or in weights() for a variable."
    close = np.abs(totals - 1) <= 0.01 + 1e-12
    frame.require(close, totals, source, "the sum of the probabilities", advice)
    return probabilities / totals[:, None]


@dataclass(frozen=True, eq=False)
class Law:
    where: str
    family: Family
    expressions: tuple[Expression, ...]

    @staticmethod
    def of(expression: Expression, own_functions: frozenset[str] = frozenset()) -> "Law":
        """A distribution where the whole expression calls one, else the plain expression."""
        name, where = called(expression.tree), expression.where
        if name not in FAMILIES or name in own_functions:
            return Law.plain(expression)
        assert isinstance(expression.tree, ast.Call)
        nodes = bind(expression.tree, tuple(FAMILIES[name].parameters), where)
        return Law(where, FAMILIES[name], tuple(Expression(where, node) for node in nodes))

    @staticmethod
    def copying(name: str, where: str) -> "Law":
        return Law.plain(reference(name, where))

    @staticmethod
    def plain(expression: Expression) -> "Law":
        return Law(expression.where, Fixed(), (expression,))

    def replacing(self, trees: Mapping[str, ast.expr]) -> "Law":
        return replace(self, expressions=tuple(x.replacing(trees) for x in self.expressions))

    @property
    def call(self) -> Expression:
        """A random one, as it would be written."""
        trees = [part.tree for part in self.expressions]
        return Expression(self.where, ast.Call(ast.Name(self.family.name), trees, []))

    def summed(self, count: int) -> "Law":
        """That of the sum of so many readings, for a family that has `common` arguments."""
        family, factors = self.family.summed(count, (np.ones(1),) * len(self.expressions))
        added = [literal(1, self.where)] * (len(factors) - len(self.expressions))
        parts = zip([*added, *self.expressions], factors, strict=True)
        scaled = (formula("k * x", x.where, k=k.item(), x=x) if k != 1 else x for x, k in parts)
        return Law(self.where, family, tuple(scaled))

    @property
    def is_random(self) -> bool:
        return not isinstance(self.family, Fixed)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(expression.names for expression in self.expressions))

    def __str__(self) -> str:
        return f"{self.family.name}({', '.join(map(str, self.expressions))})"

    def length(self, frame: Frame) -> int | None:
        """The length of the output's vector, or None for a scalar."""
        if isinstance(self.family, Categorical):
            return None
        one = frame.take(slice(1))
        shapes = [one.raw(expression).shape for expression in self.expressions]
        return max((shape[1] for shape in shapes if len(shape) == 2), default=None)

    def arguments(self, frame: Frame) -> Arguments:
        """Checked arguments, each [states or 1, length or 1]."""
        if not self.is_random:
            value = frame.merged(self.expressions[0])
            return (value.reshape(len(value), -1),)
        found = [
            self._argument(frame, name, expression)
            for name, expression in zip(self.family.parameters, self.expressions, strict=True)
        ]
        if len({value.shape[1] for value in found if value.ndim == 2}) > 1:
            pairs = zip(map(frame.named, self.expressions), found, strict=True)
            raise unequal(self.where, {name: x.shape[1] for name, x in pairs if x.ndim == 2})
        args = tuple(value.reshape(len(value), -1) for value in found)
        if not (is_wide := self.family.has_width(args)).all():
            whole, advice = self.call, "It must be above 0: put the ends in order, and apart."
            frame.require(is_wide, args[1] - args[0], whole, "high - low", advice)
        return args

    def _argument(self, frame: Frame, name: str, expression: Expression) -> Floats:
        value, domain = frame.value(expression, name), self.family.parameters[name]
        if is_text(value):
            raise InputError(self.where, f"{name} is a label. Look its number up in a table.")
        if not (valid := domain.holds(value)).all():  # 0.1 * 3 + 0.7 is still a probability
            end, slack = np.clip(np.rint(value), 0, 1), 2 * frame.rounding(expression)
            value = np.where(~valid & (np.abs(value - end) <= slack), end, value)
            advice = f"It must be {domain.description}."
            frame.require(domain.holds(value), value, expression, name, advice)
        if self.family.probabilities is not None:
            vector = name == self.family.probabilities
            if vector != (value.ndim == 2):
                kind = "a vector of probabilities, such as table[x]" if vector else "one number"
                raise InputError(self.where, f"{name} must be {kind}.")
            if vector:
                return rescaled(value, frame, expression)
        return (np.rint(value) if domain.whole else value) + 0.0  # NumPy takes -0 as negative

    def where_valid(self, frame: Frame) -> tuple[Arguments, Mask]:
        """The `arguments`, and the states in which they are valid. The others get harmless ones."""
        found, valid, domains = [], np.ones(1, bool), self.family.parameters.items()
        for (name, domain), expression in zip(domains, self.expressions, strict=True):
            value = frame.at_once(expression)
            found.append(value := value.reshape(len(value), -1))
            if is_text(value):
                continue
            if domain.whole or not domain.holds(np.array([value.min(), value.max()])).all():
                value = np.where((value > 1) & (value < 1 + 1e-14), 1, value)
                holds = domain.holds(value)
                found[-1] = np.where(holds, np.rint(value) if domain.whole else value, 1.0)
                valid = valid & holds.all(axis=1)
            if name == self.family.probabilities:
                totals = found[-1].sum(axis=1, keepdims=True)
                close = np.abs(totals - 1) <= 0.01 + 1e-12
                found[-1] = np.where(close, found[-1] / totals, 1 / value.shape[1])
                valid = valid & close[:, 0]
        if not (is_wide := self.family.has_width(tuple(found))).all():
            found = [np.where(is_wide, end, harmless) for harmless, end in enumerate(found)]
            valid = valid & is_wide.all(axis=1)
        return tuple(found), valid

    def outcomes(self, frame: Frame) -> Values | None:
        """The outcomes of `categorical`; None for any other family."""
        if not isinstance(self.family, Categorical):
            return None
        count = self.arguments(frame.take(slice(1)))[0].shape[1]
        labels = frame.space.vector_labels(self.expressions[0].tree, self.where)
        return np.arange(float(count)) if labels is None else labels

    def draw(self, rng: Rng, frame: Frame) -> Values:
        """One reading for each state, [states, length or 1]."""
        return labelled(self.family.draw(rng, self._spread_arguments(frame)), self.outcomes(frame))

    def draw_tilted(self, rng: Rng, frame: Frame, tilted: Mask) -> tuple[Values, Floats]:
        """The same, with the ratio of `Family.tilt`. Half of the tilted rows go into a tail."""
        family, args = self.family, self._spread_arguments(frame)
        drawn, sds = family.draw(rng, args), np.array(_TAILS) / args[0].shape[1] ** 0.5
        tails = [moved for shift in sds if (moved := family.shifted(args, shift))]
        picks = rng.integers(2 * len(tails) or 1, size=frame.size)
        for place, moved in enumerate(tails):
            if len(rows := np.flatnonzero(tilted & (picks == place))):
                drawn[rows] = family.draw(rng, tuple(arg[rows] for arg in moved))
        drawn, ratio = family.tilt(rng, drawn, args, tilted & (picks >= len(tails)))
        if tails:
            logs = np.array([family.log_joint(drawn, each) for each in (args, *tails)])
            ratio = (ratio + np.exp(logs[1:] - logs[0]).mean(axis=0)) / 2
        return labelled(drawn, self.outcomes(frame)), ratio

    def ends(self, rng: Rng, frame: Frame, high: Floats, depth: float) -> Values:
        """Those of `Family.ends`."""
        ends = self.family.ends(rng, self._spread_arguments(frame), high, depth)
        return labelled(ends, self.outcomes(frame))

    def _spread_arguments(self, frame: Frame) -> Arguments:
        return tuple(np.broadcast_arrays(*map(frame.spread, self.arguments(frame))))

    def log_density(self, frame: Frame, readings: Values) -> Floats:
        """The log density of each state's own reading."""
        positions = unlabelled(readings, self.outcomes(frame))
        return self.family.log_joint(positions, self.arguments(frame))

    def branches(self, frame: Frame, depth: float, most: int) -> tuple[Ints, Values, Floats]:
        """Every value of a discrete scalar in every state: the state, the value, its log mass."""
        args = self.arguments(frame)
        low, high = (frame.spread(end[:, 0]) for end in self.family.window(depth, args))
        counts = np.ceil(high) - np.floor(low) + 1
        if not counts.sum() <= most:
            raise TooLargeError(
                self.where,
                f"summing over this output takes {counts.sum():.3g} states, and the limit is "
                f"{limits.STATES:,}. Use fewer values or lower rates, or reveal it.",
            )
        states, steps = ranges(counts.astype(np.int64))
        values = np.floor(low)[states] + steps
        if (outcomes := self.outcomes(frame)) is not None:
            log_mass = np.log(frame.spread(args[0])).ravel()
            values = outcomes[steps]
        else:
            log_mass = self.family.log_mass(values, tuple(frame.spread(a)[states, 0] for a in args))
        possible = log_mass > -np.inf
        return states[possible], values[possible], log_mass[possible]


def labelled(drawn: Values, outcomes: Values | None) -> Values:
    if outcomes is not None:
        return outcomes[drawn]
    return drawn if is_text(drawn) else drawn.astype(float, copy=False)


def unlabelled(readings: Values, outcomes: Values | None) -> Values:
    return readings if outcomes is None else locate(outcomes, readings)
