"""Whether a variable's values do justice to the density that is put on them."""

from dataclasses import replace

import numpy as np

from leakgauge.errors import InputError
from leakgauge.model.frame import Frame
from leakgauge.model.values import Grid, cell_edges
from leakgauge.model.variable_law import VariableLaw
from leakgauge.numerics import Floats, logsumexp

TOO_COARSE, UNCHECKED = "are too coarse for", "it is not known whether"
UNRESOLVED = "do not resolve the density"
_NUMBERS = 2**21
_MOST_CELLS = 20_000
_MISSED_MASS = 0.005
_MISPLACED_MASS = 0.05
"""Higher, since the middles of a smooth density are better in a sum than they are one by one."""


def density_warning(variable: VariableLaw, parents: Frame) -> str | None:
    """`parents` are some typical states of the variables that it depends on."""
    parents = parents.take(parents.equivalent(variable.expressions)[0])
    parents = parents.take(slice(max(1, _NUMBERS // 16 // _cells(variable))))
    if variable.has_cells and (variable.is_density or variable.is_formula):
        return None if _is_resolved(variable, parents) else _unresolved(variable, parents)
    if variable.is_density and not isinstance(variable.values, Grid) and len(variable.points) > 2:
        return _uneven(variable, parents)
    return None


def _cells(variable: VariableLaw) -> int:
    return len(variable.points) * (variable.size or 1)


def _on_finer(variable: VariableLaw, times: int) -> VariableLaw:
    assert isinstance(variable.values, Grid)
    grid = variable.values.finer(times)
    return replace(variable, values=grid, points=grid.points())


def _is_resolved(variable: VariableLaw, parents: Frame) -> bool:
    """Hold the density at each cell's middle against its mean over the cell."""
    points, count = int(np.clip(_NUMBERS // _cells(variable), 2, 16)), len(variable.points)
    try:
        middles = variable.unnormalised(parents)[0].reshape(-1, count)
        within = _on_finer(variable, points).unnormalised(parents)[0]
    except InputError:  # it has a meaning at the middles only, or there are millions of those
        return True
    means = logsumexp(within.reshape(-1, count, points), axis=2) - np.log(points)
    missed = np.abs(logsumexp(middles, axis=1) - logsumexp(means, axis=1))
    return bool(missed.mean() <= _MISSED_MASS and _moved(middles, means) <= _MISPLACED_MASS)


def _moved(a: Floats, b: Floats) -> float:
    """The total variation between rows of log weights."""
    p, q = (np.exp(logs - logsumexp(logs, axis=1)[:, None]) for logs in (a, b))
    return float(np.abs(p - q).sum(axis=1).mean() / 2)


def _unresolved(variable: VariableLaw, parents: Frame) -> str:
    cells, few = len(variable.points), parents.take(slice(4))
    most = min(_MOST_CELLS, 8 * _NUMBERS // (variable.size or 1))
    options = (f for f in (2, 5, 10, 20, 50, 100, 1000) if f * cells <= most)
    times = next((f for f in options if _is_resolved(_on_finer(variable, f), few)), None)
    advice = (
        f"Leave 'cells' out to make it continuous, or write cells = {times * cells}."
        if times
        else "It has a pole or a very narrow peak. Narrow the range, put the cells on another "
        f"scale such as log({variable.name}), or list each cell's probability."
    )
    return (
        f"The {cells:,} cells of {variable.name} {UNRESOLVED} in {variable.where}, which is taken "
        f"at their middles, so the numbers are those of another distribution. {advice}"
    )


def _uneven(variable: VariableLaw, parents: Frame) -> str | None:
    order = np.argsort(variable.points)
    logs = variable.log_weights(parents)[0].reshape(-1, len(order))[:, order]
    moved = _moved(logs, logs + np.log(np.diff(cell_edges(variable.points[order]))))
    if not moved > _MISSED_MASS:
        return None
    return (
        f"The values of {variable.name} are unevenly spaced, and the density in {variable.where} "
        "is taken as each one's mass, whatever its distance from the next. That misplaces "
        f"{100 * moved:.2g}% of the probability. For a continuous quantity, write "
        "{ from, to }; or list the probabilities."
    )
