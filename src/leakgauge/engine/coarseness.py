"""Whether the readings can tell places within one of a variable's cells apart.

A cell stands for its middle. That is harmless while the noise hides a cell's width, and beyond it
the leak saturates at about log(cells). The measure is d, a cell's width in standard deviations of
what the data say about the variable when the others are known.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from leakgauge.caller import option
from leakgauge.engine.channel import Channel
from leakgauge.engine.indirect import Simulated
from leakgauge.engine.nodes import DEPTH
from leakgauge.engine.staging import build_channel, independent_groups
from leakgauge.engine.workers import Workers, generator
from leakgauge.errors import InputError
from leakgauge.model.belief import Belief
from leakgauge.model.frame import Frame
from leakgauge.model.values import Grid
from leakgauge.model.world import World
from leakgauge.numerics import BLOCK, Array, logsumexp, quiet, round_up, slices

TOO_COARSE = "are too coarse for"
_STATES = 48
_NUDGE = 0.4
"""In cells: near an edge, and short of a threshold or a pole that lies on it."""
_TERMS = 2e6
_CHANNEL_DRAWS = 1024


@dataclass(frozen=True)
class Coarseness:
    name: str
    cells: int
    scope: str
    """The variable's, which says how many readings share one value of it."""
    source: str
    """The scope of what tells of it: "measurement" for readings, else a variable's."""
    onset: float
    """The number of repeats from which the cells are too coarse."""
    squared: float
    """d squared for one repeat, in the states where it is large."""

    def warning(self, n: int, items: int) -> str | None:
        draws = {"class": 1, "item": items, "measurement": n * items}
        repeats = draws[self.source] / draws[self.scope]
        if self.scope == "measurement":  # the ripple, exp(-2 pi^2 / d^2), adds up over readings
            repeats = 1 + math.log(n * items) / 10
        if repeats < self.onset:
            return None
        start = f"The {self.cells:,} cells of {self.name} {TOO_COARSE} this protocol"
        if self.squared == math.inf:
            return (
                f"{start}, which shows {self.name} with no noise, so the numbers depend on the "
                "cells. Add noise or rounding, or write 'step' if its values really are discrete."
            )
        enough = round_up(self.cells * max(math.sqrt(repeats * self.squared) / 1.5, 2))
        return (
            f"{start}, which can tell places within one cell apart, so the numbers may be those of "
            f"the grid. Write cells = {enough}, or check with assess and {option('refine', True)}."
        )


def too_coarse(found: Sequence[Coarseness], n: int, items: int) -> list[str]:
    """One warning for each variable that needs it."""
    warnings = {each.name: text for each in found if (text := each.warning(n, items))}
    return list(warnings.values())


@quiet
def coarseness_of(worlds: Sequence[World], revealed: Sequence[str]) -> tuple[Coarseness, ...]:
    return tuple(_coarseness(worlds, revealed))


def _coarseness(worlds: Sequence[World], revealed: Sequence[str]) -> Iterator[Coarseness]:
    """At states of the first world, for the likelihood of each."""
    used = set().union(*(world.ancestors(revealed) for world in worlds))
    variables = {name: v for name, v in worlds[0].variables.items() if name in used}
    if not (in_cells := [name for name, variable in variables.items() if variable.has_cells]):
        return
    rng = generator(0)
    states = drawn_states(worlds[0], worlds[0].ancestors(used), _STATES, rng)
    for world in worlds:
        for name in filter(world.ancestors(revealed).__contains__, in_cells):
            try:
                found = list(_distances(world, states, name, revealed, rng))
            except InputError:  # it has a meaning at the middles only, as a table's labels do
                continue
            for source, distances in found:
                yield from _summary(world.variables[name], source, distances)


@quiet
def drawn_states(world: World, names: set[str], count: int, rng: Generator) -> Frame:
    """A Latin hypercube of these variables."""
    frame = Frame(world.space, {}, count)
    for name in filter(names.__contains__, world.variables):
        belief, shares = world.variables[name], (rng.permutation(count) + 0.5) / count
        first, group = frame.equivalent(belief.expressions)
        column = []
        for place, row in enumerate(first):  # one at a time, since a row may be long
            _, values, logs = belief.branches(frame.take(slice(row, row + 1)))
            cumulative = np.cumsum(np.exp(logs))
            column.append(
                values[np.searchsorted(cumulative, shares[group == place] * cumulative[-1])]
            )
        frame = frame.including(
            name, np.hstack(column)[np.argsort(np.argsort(group, kind="stable"))]
        )
    return frame


def _summary(variable: Belief, source: str, distances: Array) -> Iterator[Coarseness]:
    """`distances` [2, states] are Bhattacharyya's to each side: d squared / 8, for a Normal."""
    squares = np.sort(8 * np.nan_to_num(distances, posinf=np.inf).min(axis=0) / _NUDGE**2)[::-1]
    if not squares[0] > 0:  # one side alone would be a threshold, which does not saturate
        return
    # The error of a state is about log(d / 2), from d = 2 on. The onset is where the mean is 0.01.
    counts = np.arange(1, np.count_nonzero(squares > 0) + 1)
    logs = np.log(squares[: len(counts)] / 4)
    onset = np.exp((0.02 * len(squares) - np.cumsum(logs)) / counts).min()
    typical = squares[min(len(squares) // 10, len(counts) - 1)]
    cells = len(variable.points)
    yield Coarseness(variable.name, cells, variable.scope, source, float(onset), float(typical))


def _distances(
    world: World, states: Frame, name: str, revealed: Sequence[str], rng: Generator
) -> Iterator[tuple[str, Array]]:
    """How far the readings, and each variable drawn from this one, move when it is nudged."""
    grid, count = world.variables[name].values, states.size
    assert isinstance(grid, Grid)
    held = world.ancestors([name]) & set(states.columns)
    world = world.believing(
        {
            n: replace(v, scope="item")
            for n in held
            if (v := world.variables[n]).scope == "measurement"
        }
    )
    lasting = {n: column for n, column in states.columns.items() if n not in world.redrawn}
    frame = Frame(world.space, lasting, count).take(np.tile(np.arange(count), 3))
    nudges = np.repeat([0, -_NUDGE, _NUDGE], count) * float(grid.step)
    frame, moved = frame.including(name, frame.columns[name] + nudges), {name}
    for other, belief in world.variables.items():
        if other not in frame.columns or belief.names.isdisjoint(moved):
            continue
        if belief.is_fixed(frame):
            frame = frame.including(other, replace(belief, free=True).branches(frame)[1])
            moved.add(other)
        else:
            logs = belief.log_weights(frame)[0].reshape(3, count, -1)
            yield belief.scope, -logsumexp((logs[0] + logs[1:]) / 2, axis=2)
    shown = [n for n in revealed if n not in lasting]
    total = np.full((2, count), np.inf if name in revealed else 0.0)
    for group in independent_groups([world], shown):
        if not moved.isdisjoint(world.ancestors(group)):
            total += _between(*build_channel(world, frame, group, (DEPTH,)), rng)
    yield "measurement", total


def _between(channel: Channel, units: Array, rng: Generator) -> Array:
    """The distance from the first third of the units to each of the other two."""
    noise, leaves = 0.0, list(channel.leaves)
    for place, leaf in enumerate(leaves):
        if isinstance(leaf, Simulated):
            draws = int(
                np.clip(
                    10 * _TERMS / (leaf.chain.frame.size * leaf.chain.width), 64, _CHANNEL_DRAWS
                )
            )
            with Workers(1) as workers:
                leaves[place] = fitted = leaf.estimated(draws, (0, place), workers)
            noise += fitted.counts.shape[1] / draws  # several times what the draws alone give
    channel, units = replace(channel, leaves=tuple(leaves)), units.reshape(3, -1)
    terms = channel.breadth * sum(leaf.width for leaf in leaves) * units.shape[1]
    each = int(np.clip(_TERMS / terms, 8, 128))
    sources = np.repeat(units, each, axis=1)
    readings, ratio = channel.draw(rng, sources[0], rng.random(sources.shape[1]) < 0.25)
    logs = np.empty(sources.shape)
    for part in slices(sources.shape[1], 8 * BLOCK // channel.breadth):
        scores = channel.log_density({name: x[part] for name, x in readings.items()}, True)
        logs[:, part] = np.take_along_axis(scores, sources[:, part], axis=0)
    # The coefficient is about the mean of sech(half the log ratio), which has little variance.
    half = np.abs(logs[1:] - logs[0]) / 2
    log_sech = (np.log(2) - np.logaddexp(half, -half)).reshape(2, -1, each)
    log_weights = -np.log(np.broadcast_to(0.75 + 0.25 * ratio, sources.shape[1])).reshape(-1, each)
    distances = logsumexp(log_weights, axis=1) - logsumexp(log_sech + log_weights, axis=2)
    return np.maximum(distances - noise - 1e-14, 0)
