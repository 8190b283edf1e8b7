"""Rewrite a plate as one of its components, in scalars. What differs between them is a column."""

import ast
import math
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from leakgauge.inference.entrywise.forms import Entrywise, Linear, Moved, with_operands
from leakgauge.inference.entrywise.layout import Layout, Places
from leakgauge.model.families.choices import Fixed
from leakgauge.model.law import Law
from leakgauge.model.scenario import Role, Scenario
from leakgauge.model.syntax import Expression, operands
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.vector_law import VectorLaw
from leakgauge.model.world import World
from leakgauge.numerics import Ints, Values


class Slot(NamedTuple):
    """One entry of a name, in every component of a plate."""

    name: str
    number: int


class Lookup(NamedTuple):
    """A vector that depends on what is shared, and each component's entry of it."""

    vector: Expression
    places: Ints


class Scalars:
    """In one world. If it is `alone`, there is one component, and it needs no columns."""

    def __init__(self, layout: Layout, role: Role, places: Places, alone: bool = False) -> None:
        self.layout, self.forms, self.places, self.alone = layout, layout.forms[role], places, alone
        self.local, whole = layout.local, self.forms.world
        self.columns: dict[str, Values] = {}
        self.lookups: dict[str, Lookup] = {}
        self._outputs: dict[str, Law] = {}
        self._aliases: dict[tuple[str, bytes], ast.expr] = {}
        self._taken: set[str] = set()
        variables = {n: v for n, v in whole.variables.items() if alone and n in layout.shared}
        for name in (name for name in whole.outputs if alone and name in layout.shared):
            self._define(name, whole.outputs[name], np.zeros(1, int))
        for name in (name for name in whole.variables if name in places):
            for slot, entries in self._slots(name):
                if name in self.local:
                    variables[slot] = self._variable(whole.variables[name], slot, entries)
                elif slot != name:
                    self._define(slot, whole.law_of(name), entries)
        for name in (
            name for name in whole.outputs if name in places and name not in layout.shared
        ):
            if (law := whole.outputs[name]).is_random or name in layout.shown:
                for slot, entries in self._slots(name):
                    self._define(slot, law, entries)
        self.probes = {
            Slot(name, number): self._expression(expression, entries)
            for name, expression in layout.probes.items()
            if name in places
            for number, (_, entries) in enumerate(self._slots(name))
        }
        self.world = World(whole.base, variables, self._outputs)

    def name_of(self, slot: Slot) -> str:
        is_vector = self.layout.length(slot.name) is not None
        return f"{slot.name}[i{slot.number or ''}]" if is_vector else slot.name

    def _slots(self, name: str) -> list[tuple[str, Ints]]:
        return [(self.name_of(Slot(name, n)), row) for n, row in enumerate(self.places[name])]

    def _variable(self, law: VariableLaw, name: str, entries: Ints) -> VariableLaw:
        given = law.given
        if law.expression is not None and law.arguments:
            by_entry = isinstance(law, VectorLaw) and law.is_by_entry
            self._where = law.where
            changes = {
                part.tree: self._at(part.tree, entries) if by_entry else self._whole(part.tree)
                for part in law.arguments
            }
            tree = law.expression.tree
            given = Expression(law.where, changes.get(tree) or with_operands(tree, changes))
        own = {field.name: getattr(law, field.name) for field in fields(law)}
        return replace(VariableLaw(**own), name=name, given=given, size=None)

    def _define(self, name: str, law: Law, entries: Ints) -> None:
        self._where = law.where
        takes_all = law.family.probabilities is not None
        trees = [
            self._whole(e.tree) if takes_all else self._at(e.tree, entries) for e in law.expressions
        ]
        self._outputs[name] = Law(
            law.where, law.family, tuple(Expression(law.where, t) for t in trees)
        )

    def _expression(self, expression: Expression, entries: Ints) -> Expression:
        self._where = expression.where
        return Expression(expression.where, self._at(expression.tree, entries))

    def _has_entries(self, node: ast.expr) -> bool:
        return any(self.forms.kinds[n].length for n in self.forms.sources(node) & self.local)

    def _kept(self, node: ast.expr) -> ast.expr:
        """The node itself, with the plain outputs that it needs."""
        whole, reached = (
            self.forms.world,
            self.forms.trial.space.reached(Expression("", node).names),
        )
        for name in (name for name in whole.space.definitions if name in reached):
            self._outputs.setdefault(name, whole.outputs[name])
        return node

    def _whole(self, node: ast.expr) -> ast.expr:
        if not self._has_entries(node):
            return self._kept(node)
        if (length := self.forms.length(node)) is None:
            return self._at(node, np.zeros(1, int))
        return ast.List([self._at(node, np.array([entry])) for entry in range(length)])

    def _at(self, node: ast.expr, entries: Ints) -> ast.expr:
        """Each component's entry of the node; the node's value, if that is a scalar."""
        forms, is_vector = self.forms, self.forms.length(node) is not None
        sources = forms.sources(node)
        if not (is_vector or self._has_entries(node)):
            return self._kept(node)
        if not sources:
            return self._column(ast.unparse(node), forms.value(node)[0][entries])
        if isinstance(node, ast.Name) and node.id in forms.trial.space.definitions:
            return self._alias(node.id, entries)
        if isinstance(node, ast.Name) and node.id in self.local:
            number = int(np.argmax(self.places[node.id][:, 0] == entries[0]))
            return ast.Name(self.name_of(Slot(node.id, number)))
        is_shared = sources.isdisjoint(self.local)
        if isinstance(node, ast.List) and not is_shared:
            return self._at(node.elts[entries[0]], entries)
        match forms.form(node, self.local):
            case Entrywise(parts) if not is_shared or len(parts) == len([*operands(node)]):
                changes = {part: self._kept(part) for part in operands(node) if part not in parts}
                return with_operands(
                    node, changes | {part: self._at(part, entries) for part in parts}
                )
            case Moved(operand, places):
                return self._at(operand, places[entries] if is_vector else places[None])
            case Linear(operand, places, weights) if self._has_entries(node):
                rows = entries if is_vector else np.zeros(1, int)
                terms: list[ast.expr] = [
                    ast.BinOp(self._column("weight", w), ast.Mult(), self._at(operand, p))
                    for p, w in zip(places[rows].T, weights[rows].T, strict=True)
                    if w.any()
                ]
                return reduce(lambda a, b: ast.BinOp(a, ast.Add(), b), terms or [ast.Constant(0)])
        if is_shared and not self.alone:
            self.lookups[name := self._fresh(ast.unparse(node))] = Lookup(
                Expression(self._where, node), entries
            )
            return ast.Name(name)
        whole = with_operands(node, {part: self._whole(part) for part in operands(node)})
        return ast.Subscript(whole, self._column("entry", entries * 1.0)) if is_vector else whole

    def _alias(self, name: str, entries: Ints) -> ast.expr:
        """A plain output at these entries."""
        if (key := (name, entries.tobytes())) not in self._aliases:
            definition, where = self.forms.trial.space.definitions[name], self._where
            found = self._expression(definition, entries)
            self._outputs[alias := self._fresh(name)] = Law(found.where, Fixed(), (found,))
            self._aliases[key], self._where = ast.Name(alias), where
        return self._aliases[key]

    def _column(self, text: str, values: Values) -> ast.expr:
        if (values == values[0]).all() or len(values) == 1:
            if isinstance(value := values[0].item(), str) or math.isfinite(value):
                return ast.Constant(value)
            sign = 0.0 if math.isnan(value) else math.copysign(1, value)
            return ast.BinOp(ast.Constant(sign), ast.Div(), ast.Constant(0))
        self.columns[name := self._fresh(text)] = values
        return ast.Name(name)

    def _fresh(self, text: str) -> str:
        """A name that no study can have, and that reads well in a message."""
        name = f"entry of {text[:40]}"
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name


def scenario_of(
    layout: Layout, places: Places, shown: Sequence[Slot], secret: Sequence[Slot], name: str = ""
) -> Scenario:
    """One component alone, with these slots revealed and these secret."""
    true, other = (Scalars(layout, role, places, alone=True) for role in Role)
    whole = layout.scenario
    found = Scenario(whole.where, (true.world, other.world), [*map(true.name_of, shown)])
    return (
        replace(found, secrets={name: [true.probes[slot] for slot in secret]}) if secret else found
    )
