"""How far rounding can have moved a value, and where to allow for that."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leakgauge.model import functions
from leakgauge.model.namespace import Namespace
from leakgauge.model.syntax import bind, descendants, is_product, operands
from leakgauge.numerics import EPS, Floats, Mask, Values, finite_or_zero, is_text, same

_CHOOSING = ("abs", "min", "max", "clip", "where")


def takes_steps(node: ast.expr, space: Namespace) -> bool:
    """Whether a node moves in steps, even if its operands move smoothly."""
    return (
        isinstance(node, ast.Compare | ast.BoolOp)
        or isinstance(getattr(node, "op", None), ast.Not | ast.FloorDiv)
        or space.built_in(node) in ("floor", "round")
    )


def _size(change: Floats) -> Floats:
    return finite_or_zero(np.abs(change))


@dataclass(frozen=True)
class Rounding:
    """Works on one evaluation, through its `value`, `align`, `product` and `entries`."""

    space: Namespace
    value: Callable[[ast.expr], Values]
    align: Callable[[list[Values], ast.AST], list[Values]]
    product: Callable[[ast.expr, Callable[[Floats], Floats]], Floats]
    entries: Callable[[ast.Subscript, Floats], Floats]
    remembered: dict[object, Values]

    def bound(self, node: ast.expr) -> Floats:
        if is_text(value := self.value(node)):
            return np.zeros(value.shape)
        own: Floats = 2 * EPS * np.abs(value)
        if isinstance(node, ast.Name) and node.id in self.space.definitions:
            return self._inherited(Rounding.bound, node.id)
        if is_product(node):
            return 8 * EPS * self.product(node, np.abs)
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.FloorDiv):
            sides = node.left, node.right
            a, b, da, db = self.align([*map(self.value, sides), *map(self.bound, sides)], node)
            apply = functions.ARITHMETIC[type(node.op)]
            if isinstance(node.op, ast.Mod):
                return np.asarray(own + da + np.abs(a / b) * db)
            centre = apply(a, b)
            return own + (_size(apply(a + da, b) - centre) + _size(apply(a, b + db) - centre))
        if isinstance(node, ast.Subscript) and not self._is_stored(node.value):
            return self.entries(node, self.bound(node.value))
        name = self.space.built_in(node)
        if name in ("exp", "log", "sqrt", "sin", "cos"):
            inner = next(operands(node))
            moved = functions.FUNCTIONS[name].apply(self.value(inner) + self.bound(inner))
            return own + _size(moved - value)
        if name in ("sum", "mean", "roll", "rebin"):
            assert isinstance(node, ast.Call)
            function = functions.FUNCTIONS[name]
            vector, *others = bind(node, function.parameters or (), "")
            return np.asarray(own + function.apply(self.bound(vector), *map(self.value, others)))
        if name in _CHOOSING or isinstance(node, ast.UnaryOp | ast.List):
            for part in operands(node):
                size, x, dx = self.align([np.abs(value), self.value(part), self.bound(part)], node)
                own = np.maximum(own, np.where(np.abs(x) == size, dx, 0))
        return own

    def _is_stored(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id not in self.space.definitions

    def ties(self, a: Values, b: Values, sides: tuple[ast.expr, ast.expr]) -> Mask:
        """Where the values of two sides differ only by rounding. A difference such as 55 - 54.8
        keeps the rounding of its far larger terms."""
        if is_text(a):
            return same(a, b)
        gaps = np.abs(a - b)
        if not (near := gaps <= 1e-6 * np.abs(a)).any():
            return np.asarray(near)
        near, left, right = self.align([near, *map(self.applies, sides)], sides[0])
        if not (near := near & left & right).any():
            return np.asarray(near)
        if (near & ~(ties := same(a, b))).any():
            gaps, left, right = self.align([gaps, *map(self.bound, sides)], sides[0])
            ties = ties | (gaps <= np.minimum(left + right, 0.25))
        return np.asarray(near & ties)

    def applies(self, node: ast.expr) -> Mask:
        """Where to allow for rounding: not on a continuous reading, where that moves thresholds."""
        names = (part.id for part in descendants(node) if isinstance(part, ast.Name))
        if self.space.continuous.isdisjoint(self.space.reached(names)):
            return np.ones(1, bool)
        if isinstance(node, ast.Name):
            is_defined = node.id in self.space.definitions
            return self._inherited(Rounding.applies, node.id) if is_defined else np.zeros(1, bool)
        if takes_steps(node, self.space) or is_text(value := self.value(node)):
            return np.ones(1, bool)
        found = np.ones(value.shape, bool)
        for part in operands(node):
            allowed = self.applies(part)
            if self.space.built_in(node) in _CHOOSING:
                size, x, allowed = self.align([np.abs(value), self.value(part), allowed], node)
                allowed = allowed | (np.abs(x) != size)
            else:
                allowed = functions.in_every_entry(allowed)
            found = np.logical_and(*self.align([found, allowed], node))
        return found

    def _inherited(self, method: Callable[["Rounding", ast.expr], Values], name: str) -> Values:
        """The method's answer for a plain output, found in order so that no recursion piles up."""
        if (method, name) not in self.remembered:
            needed = self.space.reached([name])
            for earlier, definition in self.space.definitions.items():
                if earlier in needed and (method, earlier) not in self.remembered:
                    self.remembered[method, earlier] = method(self, definition.tree)
        return self.remembered[method, name]


def merge_close(values: Floats, errors: Floats) -> Floats:
    """Give values that are within rounding error of each other one shortest decimal."""
    order = np.argsort(values, kind="stable")
    ordered, slack = values[order], errors[order]
    starts = np.append(True, np.diff(ordered) > slack[1:] + slack[:-1])
    chosen = ordered[starts]
    slack = np.maximum.reduceat(slack, np.flatnonzero(starts))
    scale = 10.0 ** np.clip(-np.ceil(np.log10(slack)) - 1, 0, 22)
    short = np.round(chosen * scale) / scale
    merged = np.empty_like(values)
    merged[order] = np.where(np.abs(short - chosen) <= slack, short, chosen)[np.cumsum(starts) - 1]
    return merged + 0.0  # no negative zero
