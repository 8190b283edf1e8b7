"""Bounds on an expression while one continuous reading ranges over an interval.

A search that only tries points could step over a narrow window. These bounds cannot: where they
meet, the expression is constant on the whole interval.
"""

import ast
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise, product

import numpy as np

from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.namespace import Namespace
from leakgauge.model.rounding import takes_steps
from leakgauge.model.syntax import Expression, descendants, operands
from leakgauge.numerics import Floats, Mask, Values, is_text

_CHOICES = ("min", "max", "clip", "where")
_MONOTONE = ("exp", "log", "sqrt", "floor", "round", "min", "max", "clip", "sum", "mean")
"""In each argument, so that the extremes lie at the corners."""
_TURNING_AT_ZERO = ("abs", "where")


class UnboundedError(Exception):
    """The reading itself goes into something of which no bounds are known."""


@dataclass(frozen=True)
class Interval:
    low: Values
    high: Values

    @property
    def is_constant(self) -> Mask:
        """For each row. A value that is undefined throughout counts as constant."""
        equal = (self.low == self.high) | ((self.low != self.low) & (self.high != self.high))
        return in_every_entry(equal)

    @property
    def nearest_zero(self) -> Floats:
        return np.asarray(np.clip(0.0, self.low, self.high))


def smooth_names(space: Namespace, readings: frozenset[str]) -> frozenset[str]:
    """These readings, and the plain outputs that move smoothly with them."""
    for name, definition in space.definitions.items():
        if is_smooth(definition.tree, space, readings):
            readings |= {name}
    return readings


def is_smooth(node: ast.expr, space: Namespace, names: frozenset[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in names
    return not takes_steps(node, space) and any(is_smooth(n, space, names) for n in operands(node))


class Intervals:
    """For each state of the frame, the reading `name` runs from `low` to `high`."""

    def __init__(self, frame: Frame, name: str, low: Floats, high: Floats) -> None:
        self.space, self.name = frame.space, name
        self.at_low = frame.including(name, low)
        self._smooth = smooth_names(self.space, frozenset([name]))
        self._named = {name: Interval(low, high)}
        self._found: dict[ast.expr, Interval] = {}

    def of(self, expression: Expression) -> Interval:
        self.where, needed = expression.where, self.space.reached(expression.names)
        for name, definition in self.space.definitions.items():
            if name in needed and name not in self._named and self._moves(definition.tree):
                self._named[name] = self._over(definition.tree)
        return self._over(expression.tree)

    def _moves(self, node: ast.expr) -> bool:
        return any(isinstance(n, ast.Name) and n.id in self._named for n in descendants(node))

    def _over(self, node: ast.expr) -> Interval:
        if isinstance(node, ast.Name):
            return self._named[node.id]
        if node not in self._found:
            moving = {part: self._over(part) for part in operands(node) if self._moves(part)}
            if not self._is_known(node):
                self._found[node] = self._if_constant(node, moving)
            elif (simpler := self._in_pairs(node)) is not node:
                self._found[node] = self._over(simpler)
            else:
                self._found[node] = self._from_corners(node, moving)
        return self._found[node]

    def _is_known(self, node: ast.expr) -> bool:
        name, one = self.space.built_in(node), self.at_low.take(slice(1))
        if isinstance(node, ast.Compare) or name == "where":
            return not any(is_text(one.raw(Expression(self.where, n))) for n in operands(node))
        is_operator = isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp)
        has_no_order = isinstance(getattr(node, "op", None), ast.Mod | ast.MatMult)
        return (is_operator and not has_no_order) or name in (*_MONOTONE, *_TURNING_AT_ZERO)

    def _in_pairs(self, node: ast.expr) -> ast.expr:
        """The same value, from operations on two operands that are monotone in each."""
        match node:
            case ast.Compare(ops=[_, _, *_]):
                steps = zip(node.ops, pairwise(operands(node)), strict=True)
                return ast.BoolOp(ast.And(), [ast.Compare(a, [op], [b]) for op, (a, b) in steps])
            case ast.Compare(left=a, ops=[ast.Eq() | ast.NotEq() as op], comparators=b):
                sides = [ast.Compare(a, [ast.Lt()], b), ast.Compare(a, [ast.Gt()], b)]
                differs = ast.BoolOp(ast.Or(), [*sides])
                return ast.UnaryOp(ast.Not(), differs) if isinstance(op, ast.Eq) else differs
            case ast.BoolOp(op=logic, values=[_, _, _, *_]):
                return reduce(lambda a, b: ast.BoolOp(logic, [a, b]), node.values)
            case ast.Call(func=ast.Name(id="min" | "max") as function, args=[_, _, _, *_]):
                return reduce(lambda a, b: ast.Call(function, [a, b], []), node.args)
        return node

    def _if_constant(self, node: ast.expr, moving: dict[ast.expr, Interval]) -> Interval:
        if any(is_smooth(part, self.space, self._smooth) for part in moving):
            raise UnboundedError
        value = self.at_low.raw(Expression(self.where, node))
        loose = _by_row(~_all_constant(moving), value)
        if is_text(value):
            return Interval(value, np.where(loose, "\0 any label", value))
        return Interval(np.where(loose, -np.inf, value), np.where(loose, np.inf, value))

    def _from_corners(self, node: ast.expr, moving: dict[ast.expr, Interval]) -> Interval:
        smooth = [is_smooth(part, self.space, self._smooth) for part in moving]
        values = self._corners(node, moving, smooth)
        if any(smooth) and takes_steps(node, self.space) and self._has_choices(node):
            # A choice can pin the reading to a number, for which rounding is then allowed for.
            allowing = self._corners(node, moving, [False] * len(smooth))
            pinned = _by_row(_all_constant(moving), values[0])
            values = np.concatenate([np.where(pinned, allowing, values), allowing])
        undefined = np.isnan(values)
        loose = np.logical_and(undefined.any(axis=0), ~undefined.all(axis=0))
        loose |= _by_row(self._has_pole(node, moving), loose)
        low, high = values.min(axis=0), values.max(axis=0)
        return Interval(np.where(loose, -np.inf, low), np.where(loose, np.inf, high))

    def _corners(
        self, node: ast.expr, moving: dict[ast.expr, Interval], smooth: list[bool]
    ) -> Values:
        names = [f"operand {place}" for place in range(len(moving))]
        stand_ins = {id(part): ast.Name(name) for part, name in zip(moving, names, strict=True)}
        operation = Expression(self.where, deepcopy(node, stand_ins))
        strict = frozenset(name for name, is_strict in zip(names, smooth, strict=True) if is_strict)
        space = replace(self.space, continuous=strict)
        turns = isinstance(getattr(node, "op", None), ast.Pow | ast.Not | ast.And | ast.Or)
        turns |= self.space.built_in(node) in _TURNING_AT_ZERO
        options = [[s.low, s.high, *([s.nearest_zero] if turns else [])] for s in moving.values()]
        corners = (dict(zip(names, corner, strict=True)) for corner in product(*options))
        columns = ({**self.at_low.columns, **corner} for corner in corners)
        return np.array([Frame(space, c, self.at_low.size).raw(operation) for c in columns])

    def _has_choices(self, node: ast.expr) -> bool:
        used = self.space.reached(Expression(self.where, node).names) & self._smooth
        trees = [node, *(self.space.definitions[name].tree for name in used - {self.name})]
        return any(self.space.built_in(n) in _CHOICES for tree in trees for n in descendants(tree))

    def _has_pole(self, node: ast.expr, moving: dict[ast.expr, Interval]) -> Mask:
        """Where a divisor, or the base of a power that may be negative, passes through 0."""
        if not isinstance(node, ast.BinOp) or isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            return np.zeros(1, bool)
        is_power = isinstance(node.op, ast.Pow)
        critical = node.left if is_power else node.right
        value = self.at_low.spread(self.at_low.raw(Expression(self.where, critical)))
        bounds = moving.get(critical, Interval(value, value))
        if is_power and node.right in moving:  # a negative base has no order in its powers
            found = bounds.low < 0
        elif is_power and (self.at_low.raw(Expression(self.where, node.right)) >= 0).all():
            return np.zeros(1, bool)
        else:
            found = bounds.nearest_zero == 0
        return ~(in_every_entry(~found) | _all_constant(moving))


def _all_constant(moving: dict[ast.expr, Interval]) -> Mask:
    return reduce(np.logical_and, (bounds.is_constant for bounds in moving.values()))


def _by_row(flags: Mask, like: Values) -> Mask:
    return flags[:, None] if like.ndim == 2 else flags
