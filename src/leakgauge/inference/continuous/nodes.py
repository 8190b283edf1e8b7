"""Put continuous variables on Gauss-Legendre nodes, so that a list of states integrates them."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import roots_legendre

from leakgauge.inference.continuous.drawing import scores_in, states_at, variables_of
from leakgauge.inference.continuous.model import Model
from leakgauge.model.axis import Axis
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.rounding import takes_steps
from leakgauge.model.steps import steps_of
from leakgauge.model.syntax import Expression, descendants, operands
from leakgauge.model.table import Table
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Floats, distinct, finite_or_zero, logsumexp_by
from leakgauge.parallel.streams import probe

_RADII = np.array([0, 1.5, 3, 4.8, 7.0])
_ATOM = -60.0
"""The log width of a node that is there only because one world fixes the variable at it."""
_MOST_STEPS = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeLaw(VariableLaw):
    source: ContinuousLaw

    def unnormalised(self, frame: Frame) -> tuple[Floats, Floats]:
        assert self.log_widths is not None
        density = self.source.density(frame)
        logs = density.log(self.points[None]) + self.log_widths
        return np.where(density.is_valid[:, None], logs, -np.inf), np.zeros(1)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Panels reach from one quantile of either world to the next, and end at thresholds."""

    models: Sequence[Model]
    needed: Collection[str]
    secrets: Sequence[Expression]
    depth: float = 1.0
    """How many times further than it should need to the second world is followed."""

    @cached_property
    def names(self) -> list[str]:
        """The variables that get nodes."""
        found = (name for model in self.models for name in model.densities_behind(self.needed))
        return list(dict.fromkeys(found))

    def _shell(self, model: Model, radius: float) -> Frame:
        """The valid states whose continuous scores are so far out."""
        names = variables_of(model, self.needed)
        is_dense = np.repeat(
            [*map(model.has_density, names)], [scores_in(model, [n]) for n in names]
        )
        scores = 3 * probe().standard_normal((512, len(is_dense)))
        angles = np.arange(len(scores))[:, None] / 16 * np.pi + np.pi / 2 * np.arange(
            is_dense.sum()
        )
        ways = np.cos(angles) if is_dense.sum() > 1 else np.sign(np.cos(angles + 0.01))
        scores[:, is_dense] = radius * ways
        frame, valid = states_at(model, names, scores)
        return frame.take(np.flatnonzero(valid))

    @cached_property
    def _shells(self) -> list[tuple[Model, Frame]]:
        """The second world is followed until it has left behind all that explains the first."""
        true, other = self.models
        shells = [(model, self._shell(model, r)) for model in self.models for r in _RADII]
        reach = _RADII[-1]
        for radius, (_, frame) in zip(_RADII, shells, strict=False):
            squares = np.zeros(1)
            for name in filter(frame.columns.__contains__, other.densities_behind(self.needed)):
                law = other.laws[name]
                assert isinstance(law, ContinuousLaw)
                if law.names <= {*frame.columns, *frame.space.constants}:
                    scores = law.density(frame).scores(frame.columns[name][:, None])
                    squares = squares + finite_or_zero(scores[:, 0]) ** 2
            reach = max(reach, np.sqrt(max(squares.max(initial=0) + 40 - radius**2, 0)))
        further = np.linspace(
            _RADII[-1],
            reach * self.depth,
            min(int(np.ceil((reach * self.depth - _RADII[-1]) / 3)), 8) + 1,
        )
        return shells + [(other, self._shell(other, radius)) for radius in further[1:]]

    def _columns(self, name: str, has_density: bool) -> Iterator[Floats]:
        for model, frame in self._shells:
            if (
                name in frame.columns
                and frame.size
                and bool(model.densities_behind([name])) == has_density
            ):
                yield frame.columns[name]

    def _panels(self, name: str) -> tuple[Axis, Floats]:
        edges = np.unique([[x.min(), x.max()] for x in self._columns(name, True)])
        edges = edges[np.isfinite(edges)]
        ends = [
            law.density(frame).support
            for model, frame in self._shells
            if name in frame.columns and frame.size and model.has_density(name)
            if isinstance(law := model.laws[name], ContinuousLaw)
        ]
        low, high = min(x.min() for x, _ in ends), max(x.max() for _, x in ends)
        quartiles = np.quantile(edges, [0.25, 0.5, 0.75])
        axis = Axis(float(low), float(high), quartiles[1], quartiles[2] - quartiles[0])
        places = np.unique(axis.places(np.append(edges, self._steps(name, edges[0], edges[-1]))))
        return axis, places[np.isfinite(places)]

    @cached_property
    def _all_panels(self) -> dict[str, tuple[Axis, Floats]]:
        return {name: self._panels(name) for name in self.names}

    def _steps(self, name: str, low: float, high: float) -> Floats:
        """Where a threshold or a corner lies that no other continuous variable moves."""
        found = [np.zeros(0)]
        for model, states in self._shells[: 2 * len(_RADII) : len(_RADII)]:
            space, law = model.world.space, model.laws[name]
            fixed = {
                n
                for n in states.columns
                if not model.densities_behind([n]) or not isinstance(model.laws[n], ContinuousLaw)
            }
            for test in self._tests(model):
                used = space.reached(test.names) - {*space.constants, *space.definitions}
                if name in used and used <= {name, *fixed}:
                    frame = states.take(
                        distinct(map(states.columns.__getitem__, used & fixed), states.size)[0][:32]
                    )
                    steps = steps_of(
                        frame,
                        name,
                        [test],
                        np.full(frame.size, low),
                        np.full(frame.size, high),
                        _MOST_STEPS,
                    )
                    found += [steps[1]] if steps else []
            if (
                isinstance(law, ContinuousLaw)
                and law.has_density
                and law.names <= {*fixed, *space.constants}
            ):
                found.append(law.density(states).corners[:32])
        steps = np.concatenate(found)
        return steps[(steps > low) & (steps < high)]

    def _tests(self, model: Model) -> list[Expression]:
        named = {**model.world.variables, **model.world.outputs}.items()
        parts = [part for name, law in named if name in self.needed for part in law.expressions]
        nodes = [
            (part.where, node)
            for part in (*self.secrets, *parts)
            for node in descendants(part.tree)
        ]
        return [
            Expression(where, test) for where, node in nodes for test in _flips(node, model.world)
        ]

    def count(self, order: int) -> int:
        """Joint nodes."""
        return int(np.prod([order * (len(edges) - 1) for _, edges in self._all_panels.values()]))

    def worlds(self, worlds: Sequence[World], order: int) -> tuple[World, World]:
        """With so many nodes in each panel."""
        rules = {
            name: self._rule(name, order)
            for name, law in worlds[0].variables.items()
            if name in self.needed and isinstance(law, ContinuousLaw)
        }
        true, other = (
            world.with_variables(
                {
                    name: _on_nodes(
                        world.variables[name], *rule, bool(model.densities_behind([name]))
                    )
                    for name, rule in rules.items()
                }
            )
            for world, model in zip(worlds, self.models, strict=True)
        )
        return true, other

    def _rule(self, name: str, order: int) -> tuple[Floats, Floats | None]:
        """The nodes, and the logs of their widths if the variable has a density in some world."""
        atoms = np.unique(np.concatenate([np.zeros(0), *self._columns(name, False)]))
        if name not in self.names:
            return atoms if len(atoms) else np.zeros(1), None
        (axis, edges), (roots, weights) = self._all_panels[name], roots_legendre(order)
        halves = np.diff(edges)[:, None] / 2
        places = (edges[:-1, None] + halves * (1 + roots)).ravel()
        logs = np.log(halves * weights).ravel() + axis.log_slopes(places)
        points, groups = np.unique(np.append(axis.values(places), atoms), return_inverse=True)
        logs = np.append(logs, np.full(len(atoms), logs.min() + _ATOM))
        return points, logsumexp_by(groups, logs, len(points))


def _on_nodes(
    law: VariableLaw, points: Floats, log_widths: Floats | None, varies: bool
) -> VariableLaw:
    """A formula that `varies` with a continuous variable takes whatever value it gives."""
    assert isinstance(law, ContinuousLaw)
    given: dict[str, Any] = {field.name: getattr(law, field.name) for field in fields(VariableLaw)}
    given |= {"values": points, "points": points, "log_widths": log_widths}
    if law.has_density:
        return NodeLaw(**given, source=law)
    return VariableLaw(**given | {"free": law.free or varies})


def _flips(node: ast.expr, world: World) -> Iterator[ast.expr]:
    """Conditions that flip where a node has a step or a corner."""
    name, parts = world.space.built_in(node), list(operands(node))
    if takes_steps(node, world.space):
        yield node
    elif name in ("abs", "min", "max", "clip"):
        for other in parts[1:] or [ast.Constant(0)]:
            yield ast.Compare(parts[0], [ast.Lt()], [other])
    elif name == "interp" and isinstance(
        table := world.space.constants.get(ast.unparse(parts[0])), Table
    ):
        if table.rows is not None and len(table.rows) <= _MOST_STEPS:
            knots = ast.List([ast.Constant(row) for row in table.rows.tolist()])
            yield ast.Compare(parts[1], [ast.Lt()], [knots])
