"""Whether a variable's values do justice to the density that is put on them."""

from dataclasses import replace

import numpy as np

from leakgauge.errors import InputError
from leakgauge.model.frame import Frame
from leakgauge.model.values import Grid
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Floats, cell_edges, logsumexp, quiet

UNRESOLVED = "do not resolve the density"
_NUMBERS = 2**21
_MOST_CELLS = 20_000
_MISSED_MASS = 0.005
_MISPLACED_MASS = 0.05
"""Higher, since the middles of a smooth density are better in a sum than they are one by one."""


@quiet
def density_warning(belief: VariableLaw, parents: Frame) -> str | None:
    """`parents` are some typical states of the variables that it depends on."""
    parents = parents.take(parents.equivalent(belief.expressions)[0])
    parents = parents.take(slice(max(1, _NUMBERS // 16 // len(belief.points))))
    if belief.has_cells and (belief.is_density or belief.is_formula):
        return None if _is_resolved(belief, parents) else _unresolved(belief, parents)
    if belief.is_density and not isinstance(belief.values, Grid) and len(belief.points) > 2:
        return _uneven(belief, parents)
    return None


def _on_finer(belief: VariableLaw, factor: int) -> VariableLaw:
    assert isinstance(belief.values, Grid)
    grid = replace(
        belief.values, step=belief.values.step / factor, count=factor * belief.values.count
    )
    return replace(belief, values=grid, points=grid.points())


def _is_resolved(belief: VariableLaw, parents: Frame) -> bool:
    """Hold the density at each cell's middle against its mean over the cell."""
    points = int(np.clip(_NUMBERS // len(belief.points), 2, 16))
    try:
        middles = belief.unnormalised(parents)[0]
        within = _on_finer(belief, points).unnormalised(parents)[0]
    except InputError:  # it has a meaning at the middles only, or there are millions of those
        return True
    means = logsumexp(within.reshape(len(within), -1, points), axis=2) - np.log(points)
    missed = np.abs(logsumexp(middles, axis=1) - logsumexp(means, axis=1))
    return bool(missed.mean() <= _MISSED_MASS and _moved(middles, means) <= _MISPLACED_MASS)


def _moved(a: Floats, b: Floats) -> float:
    """The total variation between rows of log weights."""
    p, q = (np.exp(logs - logsumexp(logs, axis=1)[:, None]) for logs in (a, b))
    return float(np.abs(p - q).sum(axis=1).mean() / 2)


def _unresolved(belief: VariableLaw, parents: Frame) -> str:
    cells, few = len(belief.points), parents.take(slice(4))
    factors = (f for f in (2, 5, 10, 20, 50, 100, 1000) if f * cells <= _MOST_CELLS)
    factor = next((f for f in factors if _is_resolved(_on_finer(belief, f), few)), None)
    advice = (
        f"Write cells = {factor * cells}."
        if factor
        else "It has a pole or a very narrow peak. Narrow the range, put the cells on another "
        f"scale such as log({belief.name}), or list each cell's probability."
    )
    return (
        f"The {cells:,} cells of {belief.name} {UNRESOLVED} in {belief.where}, which is taken at "
        f"their middles, so the numbers are those of another distribution. {advice}"
    )


def _uneven(belief: VariableLaw, parents: Frame) -> str | None:
    order = np.argsort(belief.points)
    logs = belief.log_weights(parents)[0][:, order]
    moved = _moved(logs, logs + np.log(np.diff(cell_edges(belief.points[order]))))
    if not moved > _MISSED_MASS:
        return None
    return (
        f"The values of {belief.name} are unevenly spaced, and the density in {belief.where} is "
        "taken as each one's mass, whatever its distance from the next. That misplaces "
        f"{100 * moved:.2g}% of the probability. For a continuous quantity, write "
        "{ from, to, cells } on a scale where even cells fit, such as its logarithm; or list the "
        "probabilities."
    )
