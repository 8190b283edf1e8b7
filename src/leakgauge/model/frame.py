"""A set of states, one column for each name, on which expressions are evaluated."""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from leakgauge.errors import InputError, shown
from leakgauge.model.evaluate import Evaluation
from leakgauge.model.factoring import factored
from leakgauge.model.namespace import Namespace
from leakgauge.model.rounding import merge_close
from leakgauge.model.syntax import Expression, operands
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, Values, distinct, is_text, slices


@dataclass(frozen=True, eq=False)
class Frame:
    space: Namespace
    columns: Mapping[str, Values]
    size: int = 1
    is_lenient: bool = False
    """Whether invalid values are let through, to come out as NaN."""

    def take(self, rows: Ints | slice) -> "Frame":
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Frame(self.space, columns, size, self.is_lenient)

    def repeated(self, count: int) -> "Frame":
        """One state, so many times. Its columns take no room, and are evaluated once."""
        columns = {n: np.broadcast_to(x, (count, *x.shape[1:])) for n, x in self.columns.items()}
        return Frame(self.space, columns, count, self.is_lenient)

    def including(self, name: str, column: Values) -> "Frame":
        return Frame(self.space, {**self.columns, name: column}, self.size, self.is_lenient)

    def spread(self, values: Values) -> Values:
        """Values with one row for each state, where one row stood for all."""
        return np.broadcast_to(values, (self.size, *values.shape[1:]))

    def raw(self, expression: Expression) -> Values:
        """The expression's value in each state, which may be NaN or infinite."""
        return self._in_blocks(expression, Evaluation.value)

    def at_once(self, expression: Expression) -> Values:
        """The same, for a caller who keeps the frame small."""
        return Evaluation(self.space, self.columns, expression).value(expression.tree)

    def logarithm(self, expression: Expression) -> Floats:
        return self._in_blocks(expression, Evaluation.logarithm)

    def rounding(self, expression: Expression) -> Floats:
        bounds: Floats = self._in_blocks(expression, Evaluation.rounding)
        return np.nan_to_num(bounds)

    def named(self, expression: Expression) -> str:
        """That of `Evaluation.named`."""
        return self.first(expression).named(expression.tree)

    def first(self, expression: Expression) -> Evaluation:
        """An evaluation in the first state, for the parts of this expression."""
        return Evaluation(self.space, self.take(slice(1)).columns, expression)

    def value(self, expression: Expression, role: str = "the value") -> Values:
        values = self.raw(expression)
        if not is_text(values):
            advice = "Look for an overflow, a division by 0, or the log or root of a negative."
            self.require(np.isfinite(values), values, expression, role, advice)
        return values

    def merged(self, expression: Expression) -> Values:
        """The value, with results that differ only by rounding made equal."""
        values = self.value(expression)
        if (
            is_text(values)
            or expression.bare_name in self.columns
            or (values == np.floor(values)).all()
        ):
            return values
        errors = np.broadcast_to(self.rounding(expression), values.shape)
        return merge_close(values.ravel(), errors.ravel()).reshape(values.shape)

    def require(
        self, valid: Mask, values: Values, expression: Expression, role: str, advice: str
    ) -> None:
        """Refuse an invalid value, naming a state in which it happens."""
        if self.is_lenient or valid.all():
            return
        place = np.unravel_index(np.argmin(valid), valid.shape)
        state = self.take(slice(int(place[0]), int(place[0]) + 1))
        if not is_text(values) and np.isnan(values[place]):
            evaluation = Evaluation(self.space, state.columns, expression)
            evaluation.value(expression.tree)
            advice = f"The cause: {evaluation.faults[0]}." if evaluation.faults else advice
        entry = f" in entry {place[1]}" if len(place) > 1 and valid.shape[1] > 1 else ""
        found = f"{role} is {shown(values[place].item())}{entry}{state.describe(expression.names)}"
        raise InputError(expression.where, f"{found}. {advice}")

    def describe(self, names: Iterable[str]) -> str:
        """' at a = 1, b = 2' for the first state, or '' where no variable matters."""
        used = self.space.reached(names)
        scalars = {n: c[0].item() for n, c in self.columns.items() if n in used and c.ndim == 1}
        text = ", ".join(f"{name} = {shown(value)}" for name, value in scalars.items())
        return f" at {text}" if text else ""

    def equivalent(self, expressions: Iterable[Expression]) -> tuple[Ints, Ints]:
        """Group the states that these expressions cannot tell apart, whatever is drawn later."""
        one = self.take(slice(1))

        def fits(part: Expression) -> bool:
            return part.bare_name in self.columns or one.raw(part).ndim == 1

        parts = {str(part): part for part in self.largest_parts(expressions, self.columns, fits)}
        return distinct(map(self.raw, parts.values()), self.size)

    def largest_parts(
        self,
        expressions: Iterable[Expression],
        using: Collection[str],
        fits: Callable[[Expression], bool],
    ) -> Iterator[Expression]:
        """Those that use some of these names, need only them and the columns, and fit."""
        stack, seen, definitions = list(expressions), set(), self.space.definitions
        known = {*using, *self.columns, *self.space.constants, *definitions}
        while stack:
            part = stack.pop()
            names, bare = self.space.reached(part.names), part.bare_name
            if names.isdisjoint(using):
                continue
            if names <= known and not isinstance(part.tree, ast.Slice) and fits(part):
                yield part
            elif bare and bare in definitions and bare not in seen:
                seen.add(bare)
                stack.append(definitions[bare])
            else:
                stack.extend(Expression(part.where, node) for node in operands(part.tree))

    def _in_blocks(
        self, expression: Expression, method: Callable[[Evaluation, ast.expr], Values]
    ) -> Values:
        used = self.space.reached(expression.names)
        columns = {name: column for name, column in self.columns.items() if name in used}
        count, blocks = self.size if columns else 1, []
        width = self.first(expression).width(expression) if count > 1 else 1
        is_large = count * width > BLOCK
        parts = factored(self.space, columns, expression, width) if is_large else {}
        for rows in slices(count, BLOCK // 4 // width):
            block = {n: x[rows] if x.strides[0] else x[:1] for n, x in columns.items()}
            given = ((node, x[places[rows]]) for node, (x, places) in parts.items())
            value = method(Evaluation(self.space, block, expression, given), expression.tree)
            blocks.append(np.broadcast_to(value, (rows.stop - rows.start, *value.shape[1:])))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
