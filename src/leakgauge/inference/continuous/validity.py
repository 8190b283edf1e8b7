"""Look for invalid arguments as far out as the probability 1e-12."""

import ast
from collections.abc import Iterator

import numpy as np

from leakgauge.inference.continuous.drawing import (
    States,
    complain,
    measured,
    scores_in,
    states_at,
    variables_of,
)
from leakgauge.inference.continuous.even import even_scores
from leakgauge.inference.continuous.model import Model
from leakgauge.model.families.domains import REAL
from leakgauge.model.frame import Frame
from leakgauge.model.law import Law
from leakgauge.model.syntax import Expression, called, descendants, operands
from leakgauge.numerics import BLOCK, Floats, finite_or_zero, is_text
from leakgauge.parallel.streams import probe

RAREST = 7.03
"""The score with 1e-12 beyond it."""
_RADII = np.array([1, 2.5, 4, 5.5])
_NUDGE = 0.2
_MOST_WATCHED = 16


def probes_of(model: Model, world: str) -> Frame:
    """Valid states out to that far: along each score, and the quickest ways to the limits of the
    arguments. An invalid one is an error."""
    count, rng = scores_in(model, variables_of(model)), probe()
    most = max(8, 4 * BLOCK // (model.width + count))
    axes = rng.permutation(np.eye(count))[: most // 4]
    ways = np.vstack([axes, -axes, rng.standard_normal((min(most, 256), count))])
    if count:
        ways = np.vstack([ways, *(_towards_limits(model, part, axes) for part in _watched(model))])
    ways = ways + 0.005 * rng.standard_normal(ways.shape)  # one point, such as 0, has no chance
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    within = rng.uniform(0, RAREST, (len(ways), 1)) * ways
    dense = even_scores(rng, 1, min(most // 2, 2**15), count)[0]
    for scores in (*(r * ways for r in _RADII), dense, np.vstack([RAREST * ways, within])):
        frame, valid = _at(model, scores)
        if not valid.all():
            complain(model, frame.take(np.array([valid.argmin()])), world)
    return frame


def _at(model: Model, scores: Floats) -> States:
    return measured(model, states_at(model, variables_of(model), scores), probe())


def _watched(model: Model) -> list[Expression]:
    return list({str(part): part for part in _with_limits(model)}.values())[:_MOST_WATCHED]


def _with_limits(model: Model) -> Iterator[Expression]:
    """Arguments with a limit, formulas, and what goes into a function that has one."""
    space, outputs = model.world.space, model.world.outputs
    laws = [law for name, law in outputs.items() if name in model.needed]
    for name in variables_of(model):
        given, own = model.laws[name].expression, model.laws[name].own_functions
        if given and called(given.tree) != "weights" and not model.is_root(name):
            laws.append(Law.of(given, own))
    for law in laws:
        is_formula = not (law.is_random or law in outputs.values())
        for domain, part in zip(law.family.parameters.values(), law.expressions, strict=True):
            risky = [part.tree] * (domain is not REAL or is_formula)
            for node in descendants(part.tree):
                if space.built_in(node) in ("log", "sqrt", "interp"):
                    risky.append([*operands(node)][-1])
                elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
                    risky += [node.left] * (not ast.unparse(node.right).isdigit())
            found = (Expression(part.where, node) for node in risky)
            yield from (each for each in found if not each.names <= space.constants.keys())


def _towards_limits(model: Model, part: Expression, axes: Floats) -> Floats:
    """The ways in which the entries that are nearest to 0 and to 1 fall and rise most steeply."""
    limits, signs = np.array([0, 0, 1, 1])[:, None], np.array([-1, 1, -1, 1])[:, None]
    ways, nudges = np.zeros((4, axes.shape[1])), np.vstack([0 * axes[:1], _NUDGE * axes])
    found, every = [], np.arange(4)
    for radius in (0, 2.5, 5.5):
        frame = _at(model, (radius * ways[:, None] + nudges).reshape(-1, axes.shape[1])).frame
        if is_text(values := frame.spread(frame.at_once(part))):
            break
        values = values.reshape(4, len(nudges), -1)
        slopes = finite_or_zero(values[:, 1:] - values[:, :1])
        distances = np.abs(values[:, 0] - limits) / np.linalg.norm(slopes, axis=1)
        nearest = np.nan_to_num(distances, nan=np.inf).argmin(axis=1)
        steepest = signs * slopes[every, :, nearest] @ axes
        ways = finite_or_zero(steepest / np.linalg.norm(steepest, axis=1, keepdims=True))
        found.append(ways)
    return np.vstack([ways[:0], *found])
