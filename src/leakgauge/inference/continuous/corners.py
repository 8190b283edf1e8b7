"""Where the integrand over one continuous variable has a step or a kink, for a panel to end."""

import ast
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from leakgauge.inference.continuous.model import Model
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.namespace import Namespace
from leakgauge.model.rounding import takes_steps
from leakgauge.model.steps import steps_of
from leakgauge.model.syntax import Expression, descendants, operands
from leakgauge.model.table import Table
from leakgauge.numerics import Floats, distinct, ranges

_MOST_STEPS, _MOST_STATES = 256, 32


def corners_of(
    name: str,
    model: Model,
    states: Frame,
    needed: Collection[str],
    secrets: Sequence[Expression],
    edges: Floats,
) -> Floats:
    """Those within the edges that no other continuous variable moves."""
    space, found = model.world.space, [np.zeros(0)]
    moving = (n for n in states.columns if isinstance(model.laws[n], ContinuousLaw))
    steady = states.columns.keys() - {n for n in moving if model.densities_behind([n])}
    laws = (model.world.variables.get(n) or model.world.outputs.get(n) for n in sorted(needed))
    for part in (*secrets, *(part for law in laws if law for part in law.expressions)):
        flips = (flip for node in descendants(part.tree) for flip in _flips(node, space))
        for test in (x for flip in flips for x in _at_ends(Expression(part.where, flip), model)):
            used = space.reached(test.names) - {*space.constants, *space.definitions}
            if used - steady == {name}:
                first, _ = distinct(
                    (states.columns[n] for n in sorted(used & steady - {*model.world.settings})),
                    states.size,
                )
                frame = states.take(first[:_MOST_STATES])
                for setting in filter(used.__contains__, model.world.settings):
                    points = model.laws[setting].points
                    rows, places = ranges(np.full(min(frame.size, _MOST_STATES), len(points)))
                    frame = frame.take(rows).including(setting, points[places])
                low, high = np.repeat(edges[[0, -1], None], frame.size, axis=1)
                steps = steps_of(frame, name, [test], low, high, max(_MOST_STEPS, 4 * frame.size))
                found += [steps[1]] if steps else []
    if model.has_density(name) and model.laws[name].names <= {*steady, *space.constants}:
        found.append(model.density(name, states).corners[:_MOST_STATES])
    corners: Floats = np.concatenate(found)
    return corners.compress((corners > edges[0]) & (corners < edges[-1]))


def _at_ends(test: Expression, model: Model) -> Iterator[Expression]:
    """Itself, and with a hidden reading at each end of its density, where its chance has a kink."""
    yield test
    for name in sorted(test.names & model.hidden.keys()):
        if (law := model.hidden[name]).family.has_ends:
            ends = [x.tree for x in law.expressions] if law.family.is_flat else [ast.Constant(0)]
            yield from (test.replacing({name: end}) for end in ends)


def _flips(node: ast.expr, space: Namespace) -> Iterator[ast.expr]:
    """Conditions that flip where a node has a step or a kink."""
    name, parts = space.built_in(node), list(operands(node))
    if takes_steps(node, space):
        yield node
    elif name in ("abs", "min", "max", "clip"):
        yield from (ast.Compare(parts[0], [ast.Lt()], [x]) for x in parts[1:] or [ast.Constant(0)])
    elif name == "interp":
        table = space.constants.get(ast.unparse(parts[0]))
        if isinstance(table, Table) and table.rows is not None and len(table.rows) <= _MOST_STEPS:
            knots = ast.List([ast.Constant(row) for row in table.rows.tolist()])
            yield ast.Compare(parts[1], [ast.Lt()], [knots])
