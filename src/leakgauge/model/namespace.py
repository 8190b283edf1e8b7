"""What the names in an expression stand for."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from leakgauge.errors import InputError
from leakgauge.model.own_functions import OwnFunction
from leakgauge.model.syntax import Expression, called, is_product, operands
from leakgauge.model.table import Constant, Table
from leakgauge.numerics import Values

_UNLABELLED = ("sum", "mean", "rebin", "roll", "range", "flatten")


@dataclass(frozen=True, eq=False)
class Namespace:
    """What names stand for in every state. `definitions` are the plain outputs, in order."""

    constants: Mapping[str, Constant]
    functions: Mapping[str, OwnFunction] = field(default_factory=dict)
    definitions: Mapping[str, Expression] = field(default_factory=dict)
    continuous: frozenset[str] = frozenset()
    """The outputs that are drawn from a density."""

    def built_in(self, node: ast.expr) -> str:
        """The name of the built-in function that a node calls, or ''."""
        return "" if (name := called(node)) in self.functions else name

    def reached(self, names: Iterable[str]) -> set[str]:
        """These names, and every name that their definitions use."""
        found = set(names)
        for name in reversed(list(self.definitions)):
            if name in found:
                found |= self.definitions[name].names
        return found

    def tables(self, names: Iterable[str]) -> list[Table]:
        found = (self.constants.get(name) for name in sorted(self.reached(names)))
        return [table for table in found if isinstance(table, Table)]

    def vector_labels(self, node: ast.expr, where: str) -> Values | None:
        """The labels along a vector: those of the tables whose rows it is made of."""
        found: list[Values] = []
        stack, seen = [node], set()
        while stack:
            node = stack.pop()
            indexed = isinstance(node, ast.Subscript) or called(node) == "interp"
            source = next(operands(node)) if indexed else node
            name = source.id if isinstance(source, ast.Name) else ""
            table = self.constants.get(name)
            if isinstance(table, Table):
                if table.vector_labels is not None and table.values.ndim == 1 + indexed:
                    found.append(table.vector_labels)
            elif name in self.definitions and not indexed and name not in seen:
                seen.add(name)
                stack.append(self.definitions[name].tree)
            elif not (indexed or is_product(node) or self.built_in(node) in _UNLABELLED):
                stack.extend(operands(node))
        if any(not np.array_equal(labels, found[0]) for labels in found):
            raise InputError(
                where, "combines tables whose labels differ. Give them the same, in one order."
            )
        return found[0] if found else None
