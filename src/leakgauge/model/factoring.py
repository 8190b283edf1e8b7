"""The vector parts of an expression that follow from one variable, worked out once for each value.

On a grid of several variables, each value of one comes up in many states.
"""

import ast
from collections.abc import Iterator, Mapping

import numpy as np

from leakgauge.model.evaluate import Evaluation, is_entrywise
from leakgauge.model.namespace import Namespace
from leakgauge.model.syntax import Expression, operands
from leakgauge.numerics import BLOCK, Ints, Values

_REPEATS = 4
_HELD = 16 * BLOCK


def factored(
    space: Namespace, columns: Mapping[str, Values], expression: Expression, width: int
) -> dict[ast.expr, tuple[Values, Ints]]:
    """For each such part: its distinct values, and each state's place among them."""
    if space.functions or width == 1 or len(columns) < 2:
        return {}
    found, room, distinct = {}, _HELD, dict[str, tuple[Values, Ints]]()
    for part, name in _of_one_column(space, columns, expression):
        if columns[name].ndim > 1 or not space.tables(part.names):
            continue
        if name not in distinct:
            distinct[name] = np.unique(columns[name], return_inverse=True)
        values, places = distinct[name]
        if _REPEATS * len(values) <= len(places) and len(values) * width <= room:
            table = Evaluation(space, {name: values}, part).value(part.tree)
            found[part.tree] = np.broadcast_to(table, (len(values), *table.shape[1:])), places
            room -= table.size
    return found


def _of_one_column(
    space: Namespace, columns: Mapping[str, Values], expression: Expression
) -> Iterator[tuple[Expression, str]]:
    """The largest parts that use one column, and its name."""
    defined = space.reached(expression.names).difference(columns)
    stack = [expression, *(part for name, part in space.definitions.items() if name in defined)]
    while stack:
        part = stack.pop()
        used = space.reached(part.names) & set(columns)
        if len(used) == 1 and not part.bare_name:
            yield part, used.pop()
        elif used and is_entrywise(part.tree, space):
            stack.extend(Expression(part.where, each) for each in operands(part.tree))
