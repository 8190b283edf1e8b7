"""How the entries of an expression's value follow from those of its operands."""

import ast
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leakgauge.errors import InputError
from leakgauge.inference.backend import Kind
from leakgauge.model import functions, vectors
from leakgauge.model.evaluate import Evaluation
from leakgauge.model.frame import Frame
from leakgauge.model.states import drawn_measurement, few_states
from leakgauge.model.syntax import Expression, bind, called, is_product, operands, reference
from leakgauge.model.world import World
from leakgauge.numerics import Floats, Ints, Values, is_text, ranges
from leakgauge.parallel.streams import probe

_FEW_TERMS = 64


class Entrywise(NamedTuple):
    """Each entry comes from that entry of these operands."""

    operands: list[ast.expr]


class Moved(NamedTuple):
    """The entries are those of an operand at these places."""

    operand: ast.expr
    places: Ints


class Linear(NamedTuple):
    """Each entry is a short sum of an operand's. Arrays are [entries, terms], padded with 0."""

    operand: ast.expr
    places: Ints
    weights: Floats


def with_operands(node: ast.expr, changes: dict[ast.expr, ast.expr]) -> ast.expr:
    kept = {id(part): changes.get(part, part) for part in operands(node)}
    return deepcopy(node, kept)


@dataclass
class Forms:
    """For one world, with a few drawn states in which to try expressions."""

    world: World
    trial: Frame
    kinds: dict[str, Kind]
    _values: dict[ast.expr, Values] = field(default_factory=dict)

    @staticmethod
    def of(world: World, needed: Collection[str]) -> "Forms":
        frame, kinds = drawn_measurement(world, set(needed), few_states(world), probe()), {}
        for name in filter(needed.__contains__, [*world.variables, *world.outputs]):
            family, value = (
                (law := world.law_of(name)).family,
                frame.raw(reference(name, law.where)),
            )
            length = value.shape[1] if value.ndim == 2 else None
            kinds[name] = Kind(length, not family.discrete, is_text(value), family.non_negative)
        return Forms(world, frame, kinds)

    def _evaluation(self, node: ast.expr, where: str = "") -> Evaluation:
        return Evaluation(self.trial.space, self.trial.columns, Expression(where, node))

    def value(self, node: ast.expr, where: str = "") -> Values:
        if node not in self._values:
            self._values[node] = self._evaluation(node, where).value(node)
        return self._values[node]

    def length(self, node: ast.expr, where: str = "") -> int | None:
        return value.shape[1] if (value := self.value(node, where)).ndim == 2 else None

    def _matrix(self, node: ast.expr) -> Floats | None:
        return None if self.sources(node) else self._evaluation(node).matrix(node)

    def is_table(self, node: ast.expr) -> bool:
        return self._matrix(node) is not None

    def sources(self, node: ast.expr) -> set[str]:
        """The variables and random outputs that it uses."""
        return self.trial.space.reached(Expression("", node).names) & self.trial.columns.keys()

    def form(self, node: ast.expr, local: Collection[str]) -> Entrywise | Moved | Linear | None:
        """None where each entry may depend on all that are `local` in it."""
        parts, name = list(operands(node)), self.trial.space.built_in(node)
        if isinstance(node, ast.Call) and name:
            function = functions.FUNCTIONS.get(name)
            parameters = function.parameters if function else functions.INTERP_PARAMETERS
            parts = bind(node, parameters, "") if parameters else parts
            if function and function.is_entrywise:
                return Entrywise(parts)
        elif isinstance(node, ast.Call):
            return Entrywise(parts) if self._acts_by_entry(node) else None
        if is_product(node):
            return self._product(node)
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Compare):
            return Entrywise(parts)
        if not (isinstance(node, ast.Subscript) or name in ("interp", "roll", "rebin")):
            return None
        whole, setting = parts
        if name not in ("roll", "rebin") and self.sources(whole).isdisjoint(local):
            return None if self.is_table(whole) else Entrywise([setting])  # a look-up
        has_entries = any(self.kinds[n].length for n in self.sources(whole) if n in local)
        if self.sources(setting) or not has_entries:
            return None
        return self._rebinned(whole, setting) if name == "rebin" else self._moved(node, whole)

    def _moved(self, node: ast.expr, operand: ast.expr) -> Moved | None:
        counting = {"the places": np.arange(float(self.length(operand) or 0))[None]}
        moved = Expression("", with_operands(node, {operand: ast.Name("the places")}))
        try:
            places = Frame(self.trial.space, counting).raw(moved)[0]
        except InputError:  # it is picked by its label
            return None
        return Moved(operand, np.array(places, int)) if np.isfinite(places).all() else None

    def _rebinned(self, operand: ast.expr, setting: ast.expr) -> Linear | None:
        (edges,) = vectors.edges_within(self.value(setting), self.length(operand) or 0)
        rows, steps = ranges(np.diff(edges))
        return _linear(operand, rows, edges[rows] + steps, np.ones(len(rows)), len(edges) - 1)

    def _product(self, node: ast.expr) -> Linear | None:
        left, right = operands(node)
        for weights, operand in ((left, right), (right, left)):
            if not self.sources(weights):
                matrix = self._matrix(weights)
                if matrix is None:
                    matrix = self.value(weights)
                elif weights is right:
                    matrix = matrix.T
                if np.count_nonzero(matrix, axis=1).max() <= _FEW_TERMS:
                    rows, places = np.nonzero(matrix)
                    return _linear(operand, rows, places, matrix[rows, places], len(matrix))
        return None

    def _acts_by_entry(self, call: ast.Call) -> bool:
        values = [self.value(part) for part in operands(call)]
        return self.trial.space.functions[called(call)].acts_by_entry(call, values)


def _linear(
    operand: ast.expr, rows: Ints, places: Ints, weights: Floats, count: int
) -> Linear | None:
    counts = np.bincount(rows, minlength=count)
    if counts.max() > _FEW_TERMS:
        return None
    shape, terms = (count, max(counts.max(), 1)), ranges(counts)[1]
    found = Linear(operand, np.zeros(shape, int), np.zeros(shape))
    found.places[rows[terms == 0]] = places[terms == 0, None]
    found.places[rows, terms], found.weights[rows, terms] = places, weights
    return found
