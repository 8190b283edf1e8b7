"""Tell a secret that only picks a table's row from one that measures something."""

import ast
from collections.abc import Iterator

import numpy as np

from leakgauge.model.families import FAMILIES
from leakgauge.model.study import Study
from leakgauge.model.syntax import Expression, called, operands, parse
from leakgauge.model.table import Table
from leakgauge.model.values import Rows
from leakgauge.model.world import World


def row_number_of(study: Study, world: World, name: str) -> tuple[bool, str | None]:
    """Whether a variable is a row number, between which there is no distance; and a warning."""
    variable = world.variables[name]
    names, parts = {name}, []
    for owner, part in _expressions(study, world):
        if part.bare_name in names:
            names.add(owner)  # another name for the same number
        else:
            parts.append(part)
    uses = [use for part in parts for each in sorted(names) for use in _uses(part.tree, each)]
    uses += [(variable.values.name, True)] if isinstance(variable.values, Rows) else []
    tables = [world.base.constants.get(table) for table, _ in uses]
    if not (uses and all(table for table, _ in uses) and all(map(_counts_rows, tables))):
        return False, None
    family = FAMILIES.get(called(variable.expression.tree)) if variable.expression else None
    is_ordered = family is not None and family.name not in ("uniform", "bernoulli")
    has_labels = any(isinstance(table, Table) and table.rows is not None for table in tables)
    if is_ordered or has_labels or not all(is_bare for _, is_bare in uses):
        return False, (
            f"{name} only picks a row of {uses[0][0]}. The MAP error and the span take the row's "
            "number as a quantity, and mean nothing unless it is one."
        )
    return True, (
        f"{name} is a row number into {uses[0][0]}, so it counts as a label: the MAP error is the "
        "share of wrong guesses, and there is no span. If it is a quantity, label the rows with it."
    )


def _counts_rows(table: object) -> bool:
    if not isinstance(table, Table) or table.rows is None:
        return True
    return any(np.array_equal(table.rows, np.arange(len(table.rows)) + first) for first in (0, 1))


def _expressions(study: Study, world: World) -> Iterator[tuple[str, Expression]]:
    """Each variable's and output's, in order."""
    yield from ((name, v.expression) for name, v in world.variables.items() if v.expression)
    for protocol in study.protocols.values():
        texts = [*protocol.formulas.items(), *protocol.assumed.items()]
        yield from ((name, parse(text, "")) for name, text in texts)


def _uses(node: ast.expr, name: str, table: str = "") -> Iterator[tuple[str, bool]]:
    """For each use, the table that it indexes or '', and whether it is the whole index."""
    if isinstance(node, ast.Name) and node.id == name:
        yield table, False
    elif isinstance(node, ast.Subscript):
        yield from _uses(node.value, name, table)
        indexed = ast.unparse(node.value)
        if isinstance(node.slice, ast.Name) and node.slice.id == name:
            yield indexed, True
        else:
            yield from _uses(node.slice, name, indexed)
    elif not (isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq)):
        for part in operands(node):
            yield from _uses(part, name, table)
