"""A variable's truth or prior, as log weights over its values."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed, shown
from leakgauge.model.families import Arguments
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law, rescaled
from leakgauge.model.syntax import Expression, bind, called, literal, parse, reference, renaming
from leakgauge.model.table import as_labels, as_numbers, check_distinct, is_number
from leakgauge.model.values import AnyValues, Grid, cell_edges, position_of
from leakgauge.numerics import Floats, Ints, Mask, Values, is_text, locate, logsumexp, ranges, same

CASE = "the case"
"""The variable that tells the worlds of a line-up apart. No study can write this name."""
_TO_FIX_ENTRIES = " To fix each entry, put the list among the constants, and write its name."


def as_variable_law(given: Any) -> Any:
    """Check the form of a truth or prior; what it means depends on the values."""
    expected = 'a distribution such as "normal(40, 7)", probabilities, or one value'
    if isinstance(given, str) or hasattr(given, "logpdf") or hasattr(given, "logpmf"):
        return given
    if hasattr(given, "keys"):  # a pandas Series too
        given = dict(given)
        if as_numbers(list(given.values()), expected).ndim == 1:
            return {str(label): float(value) for label, value in given.items()}
    elif (numbers := as_numbers(given, expected)).ndim < 2:
        return numbers.tolist()
    raise InputError("", f"is {shown(given)}. Write {expected}.")


def expression_of(given: Any, points: Values | None, where: str) -> Expression | None:
    """The expression in a truth or prior. Text that is one of the labels is that label."""
    if isinstance(given, Expression):
        return given
    if is_number(given):
        return literal(float(given), where)
    if not isinstance(given, str):
        return None
    if points is not None and is_text(points) and given in points:
        return literal(given, where)
    return parse(given, where)


@dataclass(frozen=True, eq=False)
class VariableLaw:
    """How one world draws one variable. A `free` fixed value need not be among the values."""

    name: str
    where: str
    scope: str
    values: AnyValues
    points: Values
    given: Any
    own_functions: frozenset[str] = frozenset()
    free: bool = False
    size: int | None = None
    """That of a vector."""
    log_widths: Floats | None = None
    """Where the points stand for stretches of a range: how long each is."""
    cases: tuple[int, ...] | None = None
    """In a line-up, those in which it is drawn and used: none, if it only picks among others."""

    @cached_property
    def expression(self) -> Expression | None:
        return expression_of(self.given, self.points, self.where)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return () if self.expression is None else tuple(self.arguments or [self.expression])

    @property
    def example(self) -> Values:
        """A column with one value."""
        return self.points[:1]

    @property
    def names(self) -> frozenset[str]:
        return self.expression.names - {self.name} if self.expression else frozenset()

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With other names for itself, and for those that it depends on."""
        given = self.given
        if self.expression is not None and not self.expression.names.isdisjoint(names):
            given = self.expression.replacing(renaming(names))
        return replace(self, name=names.get(self.name, self.name), given=given)

    def copied_as(self, name: str) -> Self:
        """Another variable that always has this one's value."""
        return replace(self, name=name, given=reference(self.name, self.where), free=True)

    def agrees_with(self, other: "VariableLaw") -> bool:
        """Whether both are written alike, and have the same scope."""
        if isinstance(self.given, Expression) and isinstance(other.given, Expression):
            is_alike = str(self.given) == str(other.given)
        else:
            is_alike = self.given is other.given or self.given == other.given
        return is_alike and (self.scope, self.free) == (other.scope, other.free)

    @property
    def _call(self) -> str:
        name = called(self.expression.tree) if self.expression else ""
        return "" if name in self.own_functions else name

    @property
    def _is_flat(self) -> bool:
        return self._call == "uniform" and str(self.expression) == "uniform()"

    @cached_property
    def _law(self) -> Law | None:
        """None for uniform() and weights(), and where there is no expression."""
        if self.expression is None or self._is_flat or self._call == "weights":
            return None
        law = Law.of(self.expression, self.own_functions)
        return replace(law, family=law.family.for_variable())

    @property
    def family(self) -> str:
        """The name of its distribution, if it calls one whose arguments are plain numbers."""
        law = self._law
        return self._call if law and law.is_random and law.family.probabilities is None else ""

    @cached_property
    def arguments(self) -> tuple[Expression, ...]:
        """Those of its distribution, or else its formula."""
        if self.expression is not None and self._call == "weights":
            assert isinstance(self.expression.tree, ast.Call)
            return (Expression(self.where, *bind(self.expression.tree, ("w",), self.where)),)
        return self._law.expressions if self._law else ()

    @cached_property
    def is_density(self) -> bool:
        """Whether it is a continuous distribution, other than the plain `uniform()`."""
        if self.expression is not None:
            return self._law is not None and not self._law.family.discrete
        if not (hasattr(self.given, "logpdf") and hasattr(self.given, "logpmf")):
            return hasattr(self.given, "logpdf")
        # SciPy's newer classes have both methods. A discrete one's density is 0 or infinite.
        logs = self.given.logpdf(self.points)
        return bool(np.isfinite(logs).any() or not np.isposinf(logs).any())

    @property
    def has_cells(self) -> bool:
        return isinstance(self.values, Grid) and self.values.cells

    @cached_property
    def cell_width(self) -> float | None:
        """Also for a density on many even, fractional values, which stands for a continuous one."""
        if isinstance(self.values, Grid) and self.has_cells:
            return float(self.values.step)
        if not self.is_density or len(self.points) < 10 or not (self.points % 1).any():
            return None
        gaps = np.diff(np.sort(self.points))
        return float(gaps[0]) if np.allclose(gaps, gaps[0], rtol=1e-6, atol=0) else None

    @property
    def is_formula(self) -> bool:
        """Whether it is weights(...) of the variable's own value."""
        return self._call == "weights" and self.name in self.arguments[0].names

    def is_fixed(self, frame: Frame) -> bool:
        return self._law is not None and not self._law.is_random and self._law.length(frame) is None

    def log_weights(self, frame: Frame) -> tuple[Floats, Floats]:
        """Normalised log weights [states, values], and the mass that the values cut off."""
        self.check_size(frame.size)
        first, group = frame.equivalent(self.expressions)
        parents = frame.take(first)
        logs, outside = self._normalised(parents)
        return parents.spread(logs)[group], parents.spread(outside)[group]

    def outside(self, frame: Frame) -> Floats:
        """The mass that the values cut off, in each state."""
        return self.log_weights(frame)[1]

    def check_size(self, states: int) -> None:
        if error := self.too_many_states(states):
            raise error

    def too_many_states(self, before: int) -> TooLargeError | None:
        return self.past_limit(before * len(self.points))

    def choices(self, frame: Frame) -> Ints:
        """[states, entries]: how many values each entry can take."""
        if self.free and self.is_fixed(frame):
            return np.ones((frame.size, 1), int)
        is_possible = self.log_weights(frame)[0] > -np.inf
        return np.asarray(is_possible.sum(axis=-1).reshape(frame.size, -1))

    def past_limit(self, count: float) -> TooLargeError | None:
        if count <= limits.STATES:
            return None
        at_least = f"{count:,.0f}" if count < 1e15 else f"{min(count, 1e300):.0e}"
        return TooLargeError(
            self.where.rpartition(".")[0],
            f"with this variable the model has at least {at_least} states, and the limit is "
            f"{limits.STATES:,}. Give the variables fewer values{' or entries' * bool(self.size)}.",
        )

    def branches(self, frame: Frame) -> tuple[Ints, Values, Floats]:
        """Every possible value in every state: the state, the value, its log mass."""
        if self.free and self.expression and self.is_fixed(frame):
            value = frame.merged(self.expression)
            if not (is_text(value) or is_text(self.points)):
                return np.arange(frame.size), frame.spread(value), np.zeros(frame.size)
        logs, _ = self.log_weights(frame)
        states, places = np.nonzero(logs > -np.inf)
        return states, self.points[places], logs[states, places]

    def branches_with(
        self, others: Sequence["VariableLaw"], frame: Frame, allowed: Mask
    ) -> tuple[Ints, Values, Floats]:
        """Those of any of these worlds' laws, with log masses [worlds, branches].

        `allowed` [worlds, states] tells in which states each law need make sense.
        """
        self.check_size(frame.size)
        added = np.full((len(allowed), frame.size, len(self.points)), -np.inf)
        for world, law in enumerate([self, *others]):
            rows = np.flatnonzero(allowed[world])
            added[world, rows] = law.log_weights(frame.take(rows))[0]
        states, places = np.nonzero((added > -np.inf).any(axis=0))
        return states, self.points[places], added[:, states, places]

    def _normalised(self, frame: Frame) -> tuple[Floats, Floats]:
        logs, outside = self.unnormalised(frame)
        return self._summing_to_one(logs, frame), outside

    def _summing_to_one(self, logs: Floats, frame: Frame) -> Floats:
        source = self.expression or literal(0, self.where)
        if not (logs < np.inf).all():
            value = self.points[np.nonzero(~(logs < np.inf))[-1][0]].item()
            raise InputError(
                self.where,
                f"the density is not finite at {self.name} = {shown(value)}. "
                "Leave that value out, or use 'cells'.",
            )
        top = logs.max(axis=-1)
        advice = f"The distribution must allow one of the values of {self.name}."
        frame.require(top > -np.inf, np.zeros(top.shape), source, "every value's weight", advice)
        logs = logs - top[..., None]
        return np.asarray(logs - logsumexp(logs, axis=-1)[..., None])

    def unnormalised(self, frame: Frame) -> tuple[Floats, Floats]:
        """The same as `log_weights`, but as given, and perhaps with one row for all states."""
        nothing = np.zeros(1)
        if isinstance(self.given, list | dict):
            return np.log(self._listed(frame)), nothing
        if self.expression is None:
            return self._from_scipy()
        if self._is_flat:
            return np.zeros((1, len(self.points))), nothing
        if (law := self._law) is None:
            return self._log_weights(frame, self.arguments[0]), nothing
        if law.is_random:
            return self._from_law(frame, law)
        if law.length(frame) is None:
            return self._fixed(frame, self.expression), nothing
        weights = np.exp(self._log_weights(frame, self.expression))
        return np.log(rescaled(weights, frame, self.expression)), nothing

    def _listed(self, frame: Frame) -> Floats:
        if isinstance(self.given, dict):
            labels = np.array(list(self.given)) if is_text(self.points) else as_labels(self.given)
            check_distinct(labels, self.where)
            row = self._arranged(np.array([list(self.given.values())]), labels)
        else:
            row = self._arranged(np.array([self.given]), None)
        source = literal(0, self.where)
        frame.require(row >= 0, row, source, "a probability", "It must be 0 or more.")
        return rescaled(row, frame, source)

    def _arranged(self, rows: Floats, labels: Values | None, absent: float = 0.0) -> Floats:
        """Rows of numbers in the order of the values: by label where they have labels."""
        if labels is None:
            if rows.shape[1] == len(self.points):
                return rows
            raise InputError(
                self.where,
                f"has {rows.shape[1]} entries, and {self.name} has {len(self.points)} values. "
                "Give one for each value." + _TO_FIX_ENTRIES * (rows.shape[1] == self.size),
            )
        places = locate(self.points, labels)
        if (places < 0).any():
            raise InputError(
                self.where,
                f"{shown(labels[places < 0][0].item())} is not a value of {self.name}. "
                f"Its values are {listed(self.points.tolist())}.",
            )
        arranged = np.full((len(rows), len(self.points)), absent)
        arranged[:, places] = rows
        return arranged

    def _log_weights(self, frame: Frame, expression: Expression) -> Floats:
        count, own = len(self.points), self.name in expression.names
        if own:
            states, places = ranges(np.full(frame.size, count))
            frame = frame.take(states).including(self.name, self.points[places])
        weights = frame.value(expression, "a weight")
        if is_text(weights) or (own and weights.ndim == 2 and not self.size):
            raise InputError(self.where, "weights must be one number for each value.")
        frame.require(weights >= 0, weights, expression, "a weight", "It must be 0 or more.")
        logs = np.log(weights)
        if (tiny := weights < 1e-300).any():
            logs = np.where(tiny, np.fmax(frame.logarithm(expression), -np.inf), logs)
        if logs.ndim == 1:
            return logs.reshape(-1, count) if own else np.repeat(logs[:, None], count, axis=1)
        if own:  # one for each entry
            return logs.reshape(-1, count, logs.shape[1]).swapaxes(1, 2)
        labels = frame.space.vector_labels(expression.tree, self.where)
        comparable = labels is not None and is_text(labels) == is_text(self.points)
        return self._arranged(logs, labels if comparable else None, absent=-np.inf)

    def _fixed(self, frame: Frame, expression: Expression) -> Floats:
        value = frame.merged(expression)
        places = position_of(self.values, self.points, value)
        known = repr(self.values) if isinstance(self.values, Grid) else listed(self.points.tolist())
        advice = f"It must be one of the values of {self.name}: {known}."
        frame.require(places >= 0, value, expression, "the fixed value", advice)
        return np.where(places[..., None] == np.arange(len(self.points)), 0.0, -np.inf)

    def _ends(self) -> Floats:
        if is_text(self.points):
            raise InputError(
                self.where,
                f"this distribution is over numbers, and {self.name} takes labels. "
                'Write "uniform()" or a table of probabilities.',
            )
        if isinstance(self.values, Grid) and self.has_cells:
            half = float(self.values.step) / 2
            return np.array([self.points[0] - half, self.points[-1] + half])
        return cell_edges(np.sort(self.points))[[0, -1]]

    def _from_law(self, frame: Frame, law: Law) -> tuple[Floats, Floats]:
        ends, args = self._ends(), law.arguments(frame)
        self._check_length(frame)
        return self._on_values(law, args, ends)

    def _check_length(self, frame: Frame) -> None:
        for expression in self.expressions:
            value = frame.take(slice(1)).raw(expression)
            if value.ndim == 2 and self.size is None:
                raise InputError(
                    self.where,
                    f"has a vector argument, and {self.name} is one number. Pick one entry, or "
                    f"give {self.name} a 'size'.",
                )
            if value.ndim == 2 and value.shape[1] != self.size:
                raise InputError(
                    self.where,
                    f"{frame.named(expression)} has {value.shape[1]:,} entries, and {self.name} "
                    f"has size = {self.size}. Make them equal.",
                )

    def _on_values(self, law: Law, args: Arguments, ends: Floats) -> tuple[Floats, Floats]:
        logs = law.family.log_mass(self.points[None], args)
        if law.family.discrete:
            return logs, 1 - np.exp(logs).sum(axis=1)
        return logs, 1 - np.diff(law.family.cdf(ends[None], args))[:, 0]

    def _from_scipy(self) -> tuple[Floats, Floats]:
        ends = self._ends()
        try:
            if np.size(self.given.cdf(0.0)) != 1:
                raise ValueError("its arguments are vectors")
            if self.is_density:
                logs = np.reshape(_log_density(self.given, self.points), (1, len(self.points)))
                return logs, 1 - np.diff(self.given.cdf(ends))
            logs = np.reshape(self.given.logpmf(self.points), (1, len(self.points)))
            return logs, 1 - np.exp(logs).sum(axis=1)
        except Exception as error:  # the caller's own class may raise anything
            raise InputError(
                self.where,
                f"{error}. Give a frozen scalar distribution, such as stats.norm(40, 7).",
            ) from error


def _log_density(given: Any, points: Values) -> Floats:
    """As in uniform(0, 0.3), a value that misses a hard edge by rounding alone lies on it."""
    logs = np.asarray(given.logpdf(points))
    if hasattr(given, "support") and np.isneginf(logs).any():
        for end, inwards in zip(given.support(), (1, -1), strict=True):
            inside = given.logpdf(end + inwards * 1e-14 * abs(end)) if np.isfinite(end) else -np.inf
            is_hard = np.isfinite(inside) and inside > logs.max() - 10
            logs = np.where(same(points, np.array(end)) & np.isneginf(logs) & is_hard, inside, logs)
    return logs
