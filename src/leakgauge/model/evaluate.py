"""Evaluate an expression's tree over a block of states."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from leakgauge.errors import InputError, listed, shown
from leakgauge.model import functions
from leakgauge.model.namespace import Namespace
from leakgauge.model.rounding import Rounding
from leakgauge.model.syntax import Expression, bind, called, descendants, is_product, operands
from leakgauge.model.table import Table
from leakgauge.numerics import EPS, Floats, Ints, Values, is_text, locate


class Evaluation:
    """One pass over a block of states.

    A failed look-up gives NaN and leaves its reason in `faults`, since where() may discard it.
    """

    def __init__(
        self,
        space: Namespace,
        columns: Mapping[str, Values],
        source: Expression,
        given: Iterable[tuple[ast.expr, Values]] = (),
    ) -> None:
        """`given` has the values of some nodes."""
        self.space, self.known = space, dict(columns)
        self.faults: list[str] = []
        self._remembered: dict[object, Values] = dict(given)
        wanted = space.reached(source.names)
        for name, definition in space.definitions.items():
            if name in wanted and name not in self.known:
                self.where = definition.where
                self.known[name] = self.value(definition.tree)
        self.where = source.where

    def fail(self, node: ast.AST, problem: str) -> InputError:
        return InputError(self.where, f"{shown(ast.unparse(node))} {problem}")

    def value(self, node: ast.expr) -> Values:
        if node in self._remembered:
            return self._remembered[node]
        match node:
            case ast.Constant(value=str() as label):
                return np.array([label])
            case ast.Constant(value=int() | float() as number):
                return np.array([float(number) if abs(number) < 1.7e308 else np.inf])
            case ast.Name():
                return self._name(node)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._added(node)
            case ast.BinOp(op=ast.MatMult()):
                return self._product(node)
            case ast.BinOp():
                pair = self._numbers(node.left, node.right)
                return functions.ARITHMETIC[type(node.op)](*pair)
            case ast.UnaryOp():
                (x,) = self._numbers(node.operand)
                if isinstance(node.op, ast.Not):
                    return functions.truth_of(x == 0, x)
                return -x if isinstance(node.op, ast.USub) else x
            case ast.BoolOp():
                return _combine(self._numbers(*node.values), isinstance(node.op, ast.Or))
            case ast.Compare():
                return self._compare(node)
            case ast.Call():
                return self._call(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.List(elts=[_, *_]):
                entries = list(map(self.value, node.elts))
                entries = entries if all(map(is_text, entries)) else self._numbers(*node.elts)
                if all(entry.ndim == 1 for entry in entries):
                    return np.stack(np.broadcast_arrays(*entries), axis=1)
        raise self.fail(node, "is not allowed here. A list holds one or more single numbers.")

    def width(self, source: Expression) -> int:
        """About the length of the longest vector on the way to an expression's value."""
        used = self.space.reached(source.names)
        trees = [source.tree, *(d.tree for n, d in self.space.definitions.items() if n in used)]
        nodes = [node for tree in trees for node in descendants(tree)]
        made = (n for n in nodes if is_product(n) or self.space.built_in(n) in ("range", "flatten"))
        vectors = [*(x for name, x in self.known.items() if name in used), *map(self.value, made)]
        widths = [table.values.shape[-1] for table in self.space.tables(used)]
        return max([1, *widths, *(vector.shape[1] for vector in vectors if vector.ndim == 2)])

    def logarithm(self, node: ast.expr) -> Floats:
        """The log of a node's size, taken operand by operand, so that it outlasts an underflow."""
        if self.space.built_in(node) == "exp":
            return self.value(next(operands(node)))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div | ast.Pow):
            right = self.value if isinstance(node.op, ast.Pow) else self.logarithm
            a, b = self._align([self.logarithm(node.left), right(node.right)], node)
            if isinstance(node.op, ast.Pow):
                return np.where(b == 0, 0, a * b)
            return a + b if isinstance(node.op, ast.Mult) else a - b
        plain: Floats = np.log(np.abs(self.value(node)))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and plain.min() < -690:
            a, b = self._align([self.logarithm(node.left), self.logarithm(node.right)], node)
            is_positive = ~np.signbit(np.broadcast_arrays(*self._numbers(node.left, node.right)))
            return np.where(is_positive.all(axis=0), np.logaddexp(a, b), plain)
        return plain

    def rounding(self, node: ast.expr) -> Floats:
        """A bound on the rounding error in a numeric node, by which equal values are recognised."""
        return self._rounding.bound(node)

    @property
    def _rounding(self) -> Rounding:
        return Rounding(
            self.space, self.value, self._align, self._product, self._entries, self._remembered
        )

    def _added(self, node: ast.BinOp) -> Floats:
        """A sum or difference. Terms that cancel but for rounding give 0, as in 0.3 - 0.1 * 3."""
        a, b = self._numbers(node.left, node.right)
        total = functions.ARITHMETIC[type(node.op)](a, b)
        smaller = a if a.size < b.size else b
        if total.min() > (most := 1e-9 * max(smaller.max(), -smaller.min())):
            return total
        size = np.abs(total)
        if np.count_nonzero(size > most) == np.count_nonzero(size > 0):
            return total
        if not ((size > 0) & (size < 1e-9 * np.abs(smaller))).any():
            return total
        self._remembered[node] = total  # its rounding is worked out from this
        is_residue = (size <= self.rounding(node) / 2) & (size < 0.25)
        self._remembered[node] = np.where(is_residue & self._rounding.applies(node), 0.0, total)
        return self._remembered[node]

    def _table(self, node: ast.expr) -> Table | None:
        found = self.space.constants.get(node.id) if isinstance(node, ast.Name) else None
        return found if isinstance(found, Table) else None

    def _name(self, node: ast.Name) -> Values:
        if node.id in self.known:
            return self.known[node.id]
        constant = self.space.constants[node.id]
        if not isinstance(constant, Table):
            return np.array([constant], float)
        if constant.values.ndim == 2:
            raise self.fail(
                node,
                f"is a table with several columns. Pick a row: {node.id}[x]. If it is an image, "
                f"write flatten({node.id}). Put a product in brackets: 2 * ({node.id} @ v).",
            )
        return constant.values[None]

    def matrix(self, node: ast.expr) -> Floats | None:
        """A table with several columns, or a product of such; else None."""
        if is_product(node):
            left, right = map(self.matrix, operands(node))
            return None if left is None or right is None else self._times(node, left, right)
        table = self._table(node)
        return table.values if table is not None and table.values.ndim == 2 else None

    def _product(self, node: ast.expr, change: Callable[[Floats], Floats] = np.asarray) -> Floats:
        """As NumPy's `@`, of the operands after a `change`."""
        sides = list(operands(node))
        left, right = matrices = list(map(self.matrix, sides))
        if left is not None and right is not None:
            raise self.fail(node, "is a table with several columns. Multiply it by a vector.")
        pairs = zip(sides, matrices, strict=True)
        a, b = (change(self._numbers(side)[0] if m is None else m) for side, m in pairs)
        if a.ndim == 1 or b.ndim == 1:
            raise self.fail(
                node, "needs two vectors, or a table and a vector. Write * for numbers."
            )
        if right is not None:
            return self._times(node, a, b)
        if left is not None:
            return self._times(node, a, b.T).T
        return np.asarray(np.multiply(*self._align([a, b], node)).sum(axis=1))

    def _times(self, node: ast.expr, a: Floats, b: Floats) -> Floats:
        if a.shape[1] == len(b):
            return a @ b
        left, right = operands(node)
        across = "entries" if self.matrix(left) is None else "columns"
        down = "entries" if self.matrix(right) is None else "rows"
        raise InputError(
            self.where,
            f"in {shown(ast.unparse(node))}, {self.named(left)} has {a.shape[1]:,} {across}, and "
            f"{self.named(right)} has {len(b):,} {down}. Make them equal.",
        )

    def named(self, node: ast.expr) -> str:
        """For a message: the name from which a vector has its length, or else its text."""
        if is_entrywise(node, self.space):
            vectors = [part for part in operands(node) if self.value(part).ndim == 2]
            return self.named(vectors[0]) if vectors else shown(ast.unparse(node))
        return shown(ast.unparse(node))

    def _align(self, values: list[Values], node: ast.AST | Sequence[ast.expr]) -> list[Values]:
        """`node` is what combines the values, or else their own nodes."""
        if len(lengths := {value.shape[1] for value in values if value.ndim == 2}) > 1:
            parts = operands(node) if isinstance(node, ast.AST) else node
            found = ((self.named(part), self.value(part)) for part in parts)
            raise unequal(self.where, {name: x.shape[1] for name, x in found if x.ndim == 2})
        return [v[:, None] if lengths and v.ndim == 1 else v for v in values]

    def _numbers(self, *nodes: ast.expr) -> list[Floats]:
        values = [self.value(node) for node in nodes]
        for node, value in zip(nodes, values, strict=True):
            if is_text(value):
                raise self.fail(
                    node, "is a label, not a number. Compare it with ==, or look it up in a table."
                )
        return self._align(values, nodes)

    def _compare(self, node: ast.Compare) -> Floats:
        sides = [node.left, *node.comparators]
        values = self._align([self.value(side) for side in sides], node)
        if any(map(is_text, values)):
            only_equality = all(isinstance(op, ast.Eq | ast.NotEq) for op in node.ops)
            if not (only_equality and all(map(is_text, values))):
                raise self.fail(node, "misuses a label. Compare labels with labels, by == or !=.")
        results = []
        for operator, (a, b), pair in zip(node.ops, pairwise(values), pairwise(sides), strict=True):
            results.append(functions.compared(operator, a, b, self._rounding.ties(a, b, pair)))
        return results[0] if len(results) == 1 else _combine(results, either=False)

    def _call(self, node: ast.Call) -> Values:
        name = called(node)
        if name in self.space.functions:
            return self._call_own(node)
        if name == "interp":
            return self._interp(*bind(node, functions.INTERP_PARAMETERS, self.where))
        function = functions.FUNCTIONS[name]
        nodes = bind(node, function.parameters, self.where) if function.parameters else node.args
        if name == "where":
            values = self._align([*self._numbers(nodes[0]), *map(self.value, nodes[1:])], node)
            if is_text(values[1]) != is_text(values[2]):
                raise self.fail(node, "mixes a label and a number. Give two of one kind.")
            if is_text(values[1]) and np.isnan(values[0]).any():
                raise self.fail(nodes[0], "is not a number in some state. Check its arithmetic.")
        elif name == "flatten" and (matrix := self.matrix(nodes[0])) is not None:
            return function.apply(matrix)
        elif name == "flatten":
            raise self.fail(node, "needs a table with several columns, such as an image.")
        elif function.is_entrywise:
            values = self._numbers(*nodes)
        else:
            first = self.value(nodes[0]) if name == "roll" else self._numbers(nodes[0])[0]
            values = [first, *(self._numbers(other)[0] for other in nodes[1:])]
        if function.takes_vector and values[0].ndim == 1:
            raise self.fail(node, "needs a vector, and got a single number.")
        try:
            result = function.apply(*values)
        except InputError as error:
            raise type(error)(self.where, self.fail(node, error.message).message) from None
        if name == "floor":
            is_short = self._rounding.ties(result + 1, values[0], (ast.Constant(0), nodes[0]))
            result = result + (is_short & (result < values[0]))
        if name == "round":
            half = np.floor(values[0]) + 0.5
            is_half = self._rounding.ties(half, values[0], (ast.Constant(0), nodes[0]))
            result = np.where(is_half & (result != values[0]), np.rint(half), result)
        if function.fault and np.isnan(result).any():
            self.faults.append(function.fault)
        return result

    def _call_own(self, node: ast.Call) -> Values:
        values = self._align([self.value(part) for part in operands(node)], node)
        try:
            return self.space.functions[called(node)](node, values)
        except InputError as error:
            raise self.fail(node, error.message) from error.__cause__

    def _interp(self, source: ast.expr, at: ast.expr) -> Floats:
        table, (x,) = self._table(source), self._numbers(at)
        if table is None or table.rows is None or is_text(table.rows):
            raise self.fail(source, "must be a table whose row labels are numbers, for interp().")
        if x.ndim + table.values.ndim > 3:
            raise self.fail(at, "is a vector. Give interp() a single number with this table.")
        order = np.argsort(table.rows)
        knots = table.rows[order]
        slack = 32 * EPS * np.abs(knots).max()
        inside = (x >= knots[0] - slack) & (x <= knots[-1] + slack)
        if not inside.all():
            self.faults.append(
                f"interp() reaches outside the rows of {ast.unparse(source)}, "
                f"{shown(knots[0])} to {shown(knots[-1])}"
            )
        low = np.clip(np.searchsorted(knots, x, side="right") - 1, 0, len(knots) - 1)
        high = np.minimum(low + 1, len(knots) - 1)
        share = np.where(high > low, np.maximum(x - knots[low], 0) / (knots[high] - knots[low]), 0)
        share = np.where(inside, share, np.nan)
        share = share[:, None] if table.values.ndim == 2 else share
        blend: Floats = (1 - share) * table.values[order[low]] + share * table.values[order[high]]
        return blend

    def _subscript(self, node: ast.Subscript) -> Floats:
        table = self._table(node.value)
        if table is not None and not isinstance(node.slice, ast.Slice):
            index = self._positions(node, table.rows, len(table.values))
            if index.ndim + table.values.ndim > 3:
                raise self.fail(node, "picks several rows of a table. Pick one.")
            picked = table.values[index]
            picked[index < 0] = np.nan
            return picked
        return self._entries(node, self.value(node.value))

    def _entries(self, node: ast.Subscript, vector: Values) -> Floats:
        if vector.ndim == 1:
            raise self.fail(node, "indexes a single number. Only vectors and tables take [ ].")
        if isinstance(node.slice, ast.Slice):
            return vector[:, self.stretch(node.slice, vector.shape[1])]
        labels = self.space.vector_labels(node.value, self.where)
        index = self._positions(node, labels, vector.shape[1], by_place=True)
        picked = np.take_along_axis(vector, index.reshape(len(index), -1), axis=1)
        picked = picked[:, 0] if index.ndim == 1 else picked
        if not is_text(picked):
            return np.where(index < 0, np.nan, picked)
        if (index < 0).any():
            raise self.fail(node, f"fails: {self.faults[-1]}.")
        return picked

    def _positions(
        self, node: ast.Subscript, labels: Values | None, size: int, by_place: bool = False
    ) -> Ints:
        wanted = self.value(node.slice)
        if labels is None or (by_place and not is_text(wanted)):
            labels = np.arange(float(size))
            if not is_text(wanted):
                is_literal = not Expression(self.where, node.slice).names
                if isinstance(node.slice, ast.UnaryOp) and is_literal:
                    wanted = np.where(wanted < 0, wanted + size, wanted)
                wanted = np.where(np.abs(wanted - np.rint(wanted)) < 1e-9, np.rint(wanted), wanted)
        index = locate(labels, wanted)
        if (index < 0).any():
            missing = shown(wanted[index < 0][0].item())
            entries = listed(labels[:6].tolist())
            entries += f" and {len(labels) - 6:,} more" * (len(labels) > 6)
            self.faults.append(f"{ast.unparse(node.value)} has no entry {missing}, only {entries}")
        return index

    def stretch(self, node: ast.Slice, size: int) -> slice:
        ends: list[int | None] = []
        for end in (node.lower, node.upper, node.step):
            if end is None:
                ends.append(None)
                continue
            (value,) = self._numbers(end)
            varies = not Expression(self.where, end).names.isdisjoint(self.known)
            if varies or value.size != 1 or not abs(value.item()) <= size or value.item() % 1:
                raise self.fail(node, f"must have constant whole ends within the {size} entries.")
            ends.append(int(value.item()))
        if ends[2] == 0 or not range(size)[slice(*ends)]:
            raise self.fail(node, "selects nothing. Write [first:last + 1].")
        return slice(*ends)


def is_entrywise(node: ast.expr, space: Namespace) -> bool:
    """Whether a node makes each entry from that entry of its operands."""
    if function := functions.FUNCTIONS.get(space.built_in(node)):
        return function.is_entrywise
    is_operator = isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Compare)
    return is_operator and not is_product(node)


def unequal(where: str, lengths: Mapping[str, int]) -> InputError:
    """The error for vectors, by name, that should have one length."""
    (first, length), *others = lengths.items()
    second, other = next(pair for pair in others if pair[1] != length)
    return InputError(
        where,
        f"{first} has {length:,} entries, and {second} has another length, {other:,}. "
        "Make them equal.",
    )


def _combine(values: list[Floats], either: bool) -> Floats:
    """`or` and `and`: once the answer is settled, later faults do not count."""
    result = functions.truth_of(values[0] != 0, values[0])
    for value in values[1:]:
        result = np.where(result == (not either), functions.truth_of(value != 0, value), result)
    return result
