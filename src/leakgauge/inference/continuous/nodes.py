"""Put continuous variables on Gauss-Legendre nodes, so that a list of states integrates them."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import roots_legendre

from leakgauge.inference.continuous.corners import corners_of
from leakgauge.inference.continuous.drawing import scores_in, states_at, variables_of
from leakgauge.inference.continuous.model import Model
from leakgauge.model.axis import Axis
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.syntax import Expression
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import Floats, Values, finite_or_zero, logsumexp_by
from leakgauge.parallel.streams import probe

_RADII = np.array([0, 1.5, 3, 4.8, 7.0])
_ATOM = -60.0
"""The log width of a node that is there only because it is marked, or one world's value."""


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
    marked: Mapping[str, Values] = field(default_factory=dict)
    """Values that must be among the nodes."""
    beside: "Nodes | None" = None
    """Those of other worlds, whose readings can draw the posterior as far as they reach."""
    scanned: dict[Hashable, dict[tuple[int, int], Floats]] = field(default_factory=dict, init=False)
    """The sums that `resolution.py` has taken on them."""

    @cached_property
    def names(self) -> list[str]:
        """The variables that get nodes."""
        found = (name for model in self.models for name in model.densities_behind(self.needed))
        return list(dict.fromkeys(found))

    def count(self, order: int) -> int:
        """Joint nodes."""
        return math.prod(order * (len(edges) - 1) for _, edges in self._panels.values())

    def worlds(
        self, worlds: Sequence[World], order: int, met: Mapping[str, Values] = {}
    ) -> tuple[World, World]:
        """With so many nodes in each panel, and those that are `met` in other worlds."""
        laws = worlds[0].variables.items()
        names = (n for n, law in laws if n in self.needed and isinstance(law, ContinuousLaw))
        rules = {name: self._values(name, order, met.get(name, [])) for name in names}

        def on_nodes(world: World, model: Model) -> World:
            own = {n: _on_nodes(world.variables[n], model, *rule) for n, rule in rules.items()}
            return world.with_variables(own)

        true, other = map(on_nodes, worlds, self.models)
        return true, other

    def _shell(self, model: Model, radius: float) -> Frame:
        """The valid states whose continuous scores are so far out."""
        names = variables_of(model, self.needed)
        counts = [scores_in(model, [name]) for name in names]
        is_dense = np.repeat(np.array([*map(model.has_density, names)], bool), counts)
        scores, angles = (
            3 * probe().standard_normal((512, len(is_dense))),
            np.arange(512) * np.pi / 16,
        )
        ways = (
            [np.cos(angles), np.sin(angles)] if is_dense.sum() > 1 else [(-1.0) ** np.arange(512)]
        )
        scores[:, is_dense] = radius * np.transpose(ways)
        frame, valid = states_at(model, names, scores)
        return frame.take(np.flatnonzero(valid))

    @cached_property
    def _shells(self) -> list[tuple[Model, Frame]]:
        """The second world is followed until it has left behind all that explains the first."""
        other, shells = (
            self.models[1],
            [(m, self._shell(m, r)) for m in self.models for r in _RADII],
        )
        reach = _RADII[-1]
        for radius, (_, frame) in zip(_RADII, shells, strict=False):
            known, squares = {*frame.columns, *frame.space.constants}, np.zeros(frame.size)
            for name in other.densities_behind(self.needed):
                if {name, *other.laws[name].names} <= known:
                    scores = other.density(name, frame).scores(frame.columns[name][:, None])
                    squares += finite_or_zero(scores[:, 0]) ** 2
            reach = np.fmax(reach, np.sqrt(squares.max(initial=0) + 40 - radius**2))
        count = min(math.ceil((reach * self.depth - _RADII[-1]) / 3), 8)
        further = np.linspace(_RADII[-1], reach * self.depth, count + 1)[1:]
        return shells + [(other, self._shell(other, radius)) for radius in further]

    def _with(self, name: str) -> list[tuple[Model, Frame]]:
        return [(m, frame) for m, frame in self._shells if name in frame.columns and frame.size]

    @cached_property
    def _panels(self) -> dict[str, tuple[Axis, Floats]]:
        return {name: self._panels_of(name) for name in self.names}

    def _panels_of(self, name: str) -> tuple[Axis, Floats]:
        shells = [pair for pair in self._with(name) if pair[0].densities_behind([name])]
        edges = np.unique([(f.columns[name].min(), f.columns[name].max()) for _, f in shells])
        edges = edges[np.isfinite(edges)]
        ends = [m.density(name, frame).support for m, frame in shells if m.has_density(name)]
        low, high = min(x.min() for x, _ in ends), max(x.max() for _, x in ends)
        for _, frame in self.beside._with(name) if self.beside else ():
            reach = np.array([frame.columns[name].min(), frame.columns[name].max()])
            is_further = (reach < edges.min()) | (reach > edges.max())
            edges = np.union1d(edges, reach[is_further & (low < reach) & (reach < high)])
        lower, middle, upper = np.quantile(edges, [0.25, 0.5, 0.75])
        axis = Axis(float(low), float(high), middle, upper - lower)
        found = [edges]
        for model, centre in self._shells[: 2 * len(_RADII) : len(_RADII)]:
            if name in centre.columns and centre.size:
                # In a line-up, the outputs know it by the name of the variable that picks it.
                picking = (n for n, x in model.laws.items() if x.cases == () and name in x.names)
                for own in (name, *picking):
                    found.append(corners_of(own, model, centre, self.needed, self.secrets, edges))
        places = np.unique(axis.places(np.hstack(found)))
        return axis, places[np.isfinite(places)]

    def rule(self, name: str, order: int, pieces: int = 1) -> tuple[Floats, Floats]:
        """Nodes and the logs of their widths, with each panel cut into so many pieces."""
        (axis, edges), (roots, weights) = self._panels[name], roots_legendre(order)
        edges = np.append(np.linspace(edges[:-1], edges[1:], pieces, endpoint=False).T, edges[-1])
        halves = np.diff(edges)[:, None] / 2
        places = (edges[:-1, None] + halves * (1 + roots)).ravel()
        return axis.values(places), np.log(halves * weights).ravel() + axis.log_slopes(places)

    def nudged(self, name: str, values: Floats, share: float) -> Floats:
        """Each moved by this share of its panel."""
        axis, edges = self._panels[name]
        places = axis.places(values)
        widths = np.diff(edges)[edges[1:-1].searchsorted(places)]
        return axis.values(places + share * widths)

    def _values(self, name: str, order: int, met: ArrayLike) -> tuple[Floats, Floats | None]:
        """The same with the values at which a world fixes the variable; no widths if both do."""
        fixed = (f.columns[name] for m, f in self._with(name) if not m.densities_behind([name]))
        atoms = np.unique(np.hstack([np.ravel(self.marked.get(name, [])), met, *fixed]))
        if name not in self.names:
            return atoms if len(atoms) else np.zeros(1), None
        points, logs = self.rule(name, order)
        points, groups = np.unique(np.append(points, atoms), return_inverse=True)
        logs = np.append(logs, np.full(len(atoms), logs.min() + _ATOM))
        return points, logsumexp_by(groups, logs, len(points))


def _on_nodes(law: VariableLaw, model: Model, points: Floats, widths: Floats | None) -> VariableLaw:
    """A formula of a continuous variable takes whatever value it gives."""
    assert isinstance(law, ContinuousLaw)
    given: dict[str, Any] = {each.name: getattr(law, each.name) for each in fields(VariableLaw)}
    given |= {"values": points, "points": points, "log_widths": widths}
    if law.has_density:
        return NodeLaw(**given, source=law)
    given["free"] |= bool(model.densities_behind([law.name]))
    return VariableLaw(**given)
