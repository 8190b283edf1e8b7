"""Whether the readings can tell places within one of a variable's cells apart.

A cell stands for its middle. That is harmless while the noise hides a cell's width, and beyond it
the leak saturates at about log(cells). The measure is d, a cell's width in standard deviations of
what the data say about the variable when the others are known.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from leakgauge.errors import InputError
from leakgauge.inference.coarseness import Coarseness
from leakgauge.inference.grid.groups import independent_groups
from leakgauge.inference.grid.instrument import Instrument
from leakgauge.inference.grid.simulated import Simulated
from leakgauge.inference.grid.staging import build_instrument
from leakgauge.model.frame import Frame
from leakgauge.model.states import drawn_states
from leakgauge.model.variable_law import VariableLaw
from leakgauge.model.world import World
from leakgauge.numerics import BLOCK, Floats, Ints, Rng, Values, logsumexp
from leakgauge.parallel.streams import probe
from leakgauge.parallel.workers import Workers

_FEW_STATES, _MANY_STATES = 48, 128
_EDGE = 0.4999
_NUDGES = np.array([0, -_EDGE, _EDGE, -0.33, 0.33, -0.17, 0.17])
"""In cells. The inner ones find a peak; the outer stop short of a threshold on the edge."""
_TERMS = 2e6
_DEPTH = 20.0
"""That of hidden counts: far past the distance at which a cell is too coarse."""


def coarseness_of(
    worlds: Sequence[World], revealed: Sequence[str], secret: Collection[str]
) -> tuple[Coarseness, ...]:
    """At states of the first world, for the likelihood of each. `secret` names variables."""
    truth, found = worlds[0], list[Coarseness]()
    used = set().union(*(world.ancestors(revealed) for world in worlds))
    wanted = used.difference(set(revealed) - set(secret))  # a public mask's value is not inferred
    names = [name for name, v in truth.variables.items() if name in wanted and v.cell_width]
    if not names:
        return ()
    drawn = {name for name, law in truth.outputs.items() if law.is_random and name in used}
    is_cheap = drawn <= set(revealed) and not truth.space.tables(used)
    rng, count = probe(), _MANY_STATES if is_cheap else _FEW_STATES
    states = drawn_states(truth, truth.ancestors(used), count, rng)
    for world in worlds:
        for name in filter(world.ancestors(revealed).__contains__, names):
            with suppress(InputError):  # it has a meaning at the middles only, as labels do
                for moved in _distances(world, states, truth.variables[name], revealed, rng):
                    found += _summary(world.variables[name], *moved)
    return tuple(found)


def _summary(
    variable: VariableLaw, source: str, distances: Floats, noise: float
) -> Iterator[Coarseness]:
    """`distances` [nudges, states] are Bhattacharyya's: d squared / 8, for a Normal."""
    made = partial(Coarseness, variable.name, len(variable.points), variable.scope, source)
    if noise:
        yield made(4 / (8 * noise / _EDGE**2), None, variable.has_cells)
    distances = np.nan_to_num(distances - noise - 1e-14, posinf=np.inf)
    # A step between two listed values is no fault of theirs, so there both sides must tell.
    telling = distances.max(axis=0) if variable.has_cells else distances[:2].min(axis=0)
    if not len(squares := np.sort(8 * telling[telling > 0] / _EDGE**2)[::-1]):
        return
    # The error of a state is about log(d / 2), from d = 2 on. The onset is where the mean is 0.01.
    excess = 0.02 * len(telling) - np.cumsum(np.log(squares / 4))
    onset = np.exp(excess / np.arange(1, len(squares) + 1)).min()
    typical = squares[min(len(telling) // 10, len(squares) - 1)]
    yield made(float(onset), float(typical), variable.has_cells)


def _nudged(variable: VariableLaw, column: Values) -> Floats:
    assert variable.cell_width is not None
    nudges = np.repeat(_NUDGES, len(column) // len(_NUDGES)) * variable.cell_width
    if variable.size:  # one entry in each state
        entries = np.arange(len(column)) % (len(column) // len(_NUDGES)) % variable.size
        nudges = nudges[:, None] * (entries[:, None] == np.arange(variable.size))
    moved: Floats = column + nudges
    return moved if variable.has_cells else moved.clip(variable.points.min(), variable.points.max())


def _distances(
    world: World, states: Frame, variable: VariableLaw, revealed: Sequence[str], rng: Rng
) -> Iterator[tuple[str, Floats, float]]:
    """How far the readings, and each variable drawn from this one, move when it is nudged.

    Each comes with its scope, and with the distance that a simulation's noise alone could give.
    """
    name, count = variable.name, states.size
    redrawn = world.ancestors([name]) & set(states.columns) & set(world.redrawn)
    world = world.with_variables({n: replace(world.variables[n], scope="item") for n in redrawn})
    lasting = {n: column for n, column in states.columns.items() if n not in world.redrawn}
    frame = Frame(world.space, lasting, count).take(np.tile(np.arange(count), len(_NUDGES)))
    frame, moved = frame.including(name, _nudged(variable, frame.columns[name])), {name}
    for other, law in world.variables.items():
        if other not in frame.columns or law.names.isdisjoint(moved):
            continue
        if law.is_fixed(frame):
            frame = frame.including(other, replace(law, free=True).branches(frame)[1])
            moved.add(other)
        else:
            logs = law.log_weights(frame)[0].reshape(len(_NUDGES), count, -1, len(law.points))
            yield law.scope, -logsumexp((logs[0] + logs[1:]) / 2, axis=3).sum(axis=2), 0.0
    total, noise = np.full((len(_NUDGES) - 1, count), np.inf if name in revealed else 0.0), 0.0
    for group in independent_groups([world], [n for n in revealed if n not in lasting]):
        if not moved.isdisjoint(world.ancestors(group)):
            instrument, inputs = build_instrument(world, frame, group, (_DEPTH,))
            instrument = instrument.with_simulated(_fitted)
            total += _between(instrument, inputs.reshape(len(_NUDGES), -1), rng)
            fitted = (leaf for leaf in instrument.leaves if isinstance(leaf, Simulated))
            noise += sum(2 * leaf.counts.shape[1] / leaf.draws for leaf in fitted)
    yield "measurement", total, noise


def _fitted(leaf: Simulated) -> Simulated:
    draws = max(64, int(10 * _TERMS / leaf.numbers_per_draw))
    with Workers(1) as workers:
        return leaf.fitted(draws, (0,), workers)


def _between(instrument: Instrument, inputs: Ints, rng: Rng) -> Floats:
    """The distance from the first row of inputs to each of the others."""
    if (leaf := instrument.only_leaf) and leaf.is_held:
        args = [x.reshape(*inputs.shape, -1) for x in leaf.drawing(inputs.ravel(), 1)[1]]
        own, nudged = (tuple(x[rows] for x in args) for rows in (slice(1), slice(1, None)))
        if (distances := leaf.law.family.bhattacharyya(own, nudged)) is not None:
            return np.asarray(distances.sum(axis=2))
    terms = instrument.breadth * sum(leaf.width for leaf in instrument.leaves) * inputs.shape[1]
    each = int(np.clip(4 * _TERMS / terms, 8, 128))
    sources = np.repeat(inputs, each, axis=1)
    tilted = None if instrument.is_chained else np.less(rng.random(sources.shape[1]), 0.25)
    readings, ratio = instrument.draw(rng, sources[0], tilted)
    logs = np.empty(sources.shape)
    for part, scores in instrument.in_blocks(readings, 8 * BLOCK // instrument.breadth, True):
        logs[:, part] = np.take_along_axis(scores, sources[:, part], axis=0)
    # The coefficient is about the mean of sech(half the log ratio), which has little variance.
    half = np.abs(logs[1:] - logs[0]) / 2
    log_sech = (np.log(2) - np.logaddexp(half, -half)).reshape(len(half), -1, each)
    log_weights = -np.log(np.broadcast_to(0.75 + 0.25 * ratio, sources.shape[1])).reshape(-1, each)
    return logsumexp(log_weights, axis=1) - logsumexp(log_sech + log_weights, axis=2)
