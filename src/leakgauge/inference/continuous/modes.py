"""Climb to the posterior's modes by Fisher scoring, from one start or from many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.curvature import Quadratic
from leakgauge.inference.continuous.integral import resampled
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.inference.continuous.starts import further_starts
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, Rng, shares_of, slices

_STEPS = 40
_NEAR = 0.03
"""Nats below a peak, from where one more step is taken on trust."""
_NEGLIGIBLE = 14
"""Nats below the highest mode."""
_MOST_MODES = 64


class Summit(NamedTuple):
    """The `scores` are those of all unknowns, and the `precision` that of the level's own."""

    scores: Floats
    precision: Floats
    value: Floats
    log_volume: Floats
    is_reached: Mask

    @staticmethod
    def joined(parts: Sequence["Summit"]) -> "Summit":
        return Summit(*map(np.concatenate, zip(*parts, strict=True)))

    def masses(self, index: Ints) -> Floats:
        """The logs for these climbs, of which -1 is none."""
        return np.where(index >= 0, np.fmax(self.value + self.log_volume, -np.inf)[index], -np.inf)


def climbed(level: Level, cases: Cases, rows: Rows, start: Floats, is_tied: bool = False) -> Summit:
    """A climb that `is_tied` takes its start as the prior's centre, and so ends on the posterior's
    ridge about as a draw from it would."""
    if not level.all_unknowns:
        nothing = np.zeros(len(rows))
        return Summit(start, np.zeros((len(rows), 0, 0)), nothing, nothing, nothing == 0)
    size = (level.unknowns + 1) * (level.width + level.unknowns) + 4 * level.all_unknowns
    parts = slices(len(rows), int(2 * BLOCK // size))
    found = [_climbed(level, cases, rows.take(part), start[part], is_tied) for part in parts]
    return Summit.joined(found)


def _climbed(level: Level, cases: Cases, rows: Rows, start: Floats, is_tied: bool) -> Summit:
    count, own = len(rows), level.unknowns
    centre, scores, steps = start[:, :own] * is_tied, start.copy(), np.zeros(start.shape)
    value, gain, volume, stride = np.full(count, -np.inf), *np.zeros((2, count)), np.ones(count)
    precision, active = np.tile(np.eye(own), (count, 1, 1)), np.arange(count)
    for _ in range(_STEPS):
        trial = scores[active] + stride[active, None] * steps[active]
        near = Quadratic.at(level, cases, rows.take(active), trial)
        pull = np.vecdot(trial[:, :own], centre[active])
        peak = replace(near, value=near.value + pull, slope=near.slope + centre[active]).peak()
        rise = peak.value - value[active]
        expected = gain[active] * stride[active] * (2 - stride[active])
        moved = active[is_higher := rise > 0]
        scores[moved], value[moved] = trial[is_higher], peak.value[is_higher]
        gain[moved], volume[moved] = peak.gain[is_higher], peak.log_volume[is_higher]
        precision[moved] = peak.normal.precision[is_higher]
        steps[moved] = peak.normal.step(np.zeros((len(active), 0)))[is_higher]
        growth = np.select([~is_higher, rise < expected / 3], [0.25, 0.5], 2)
        stride[active] = np.minimum(stride[active] * growth, 1)
        # A long step may overflow, or land in a place from which there is no way back.
        reach = (4 + np.abs(scores[moved]).max(axis=1)) / np.abs(steps[moved]).max(axis=1)
        stride[moved] = np.minimum(stride[moved], reach)
        if not len(active := active[(gain * np.sqrt(stride))[active] > _NEAR]):
            break
    is_reached = (gain <= _NEAR) & (value > -np.inf)
    scores += (stride * is_reached)[:, None] * steps
    value += gain * is_reached - np.vecdot(scores[:, :own], centre)
    return Summit(scores, precision, value, volume, is_reached)


@dataclass(frozen=True, eq=False)
class Modes:
    """The first four are [rows, modes, ...]. A row with fewer modes has no share in the others."""

    scores: Floats
    precision: Floats
    shares: Floats
    is_lone: Mask
    """Whether just one further start led there, or only the last wave of them. Their shares tell
    what more starts would add."""
    highest: Floats
    """Each row's value at its first mode."""
    summit: Floats
    """That mode's scores, with those of the levels below."""
    is_split: Mask
    """Whether those may have other modes too."""
    keeps_start: Mask
    """Whether the start leads to a mode that matters. In a wrong model, the true state need not."""

    @staticmethod
    def of(
        level: Level, cases: Cases, rows: Rows, start: Floats, starts: float, rng: Rng
    ) -> "Modes":
        """With under one further start for each row, so many of the rows get one."""
        scouts, waves = np.flatnonzero(rng.random(len(rows)) < starts), math.ceil(math.sqrt(starts))
        index, own = np.full((len(rows), 1 + waves**2), -1), level.unknowns
        index[:, 0], owners = np.arange(len(rows)), np.arange(len(rows))
        found = climbed(level, cases, rows, start)
        for wave in range(waves * bool(len(scouts) and level.all_unknowns)):
            some, masses = rows.take(scouts.repeat(waves)), found.masses(index[scouts])
            picks = resampled(shares_of(masses / 2), waves, rng)
            known = Summit(
                *(x[np.take_along_axis(index[scouts], picks, axis=1).ravel()] for x in found)
            )
            more = climbed(
                level,
                cases,
                some,
                further_starts(level, cases, some, known.scores, known.precision, rng),
            )
            places = len(owners) + np.arange(len(some)).reshape(-1, waves)
            index[scouts, 1 + wave * waves : 1 + (wave + 1) * waves] = places
            found, owners = Summit.joined([found, more]), np.append(owners, scouts.repeat(waves))
        chosen, logs, is_lone = _distinct(
            found.scores[:, :own], found.precision, index, found.masses(index), waves
        )
        first, shares = chosen[:, 0], shares_of(logs)
        gaps = np.abs(found.scores - found.scores[first[owners]])[:, own:].max(axis=1, initial=0)
        is_apart = gaps > np.exp(found.log_volume / level.all_unknowns)
        is_apart &= found.is_reached & found.is_reached[first[owners]]
        is_split = (np.bincount(owners, is_apart) > 0) | (shares[:, 0] < 0.99) & (starts >= 1)
        normals = found.scores[chosen, :own], found.precision[chosen], shares
        is_left = found.masses(index[:, 0]) < logs[:, 0] - _NEGLIGIBLE
        keeps_start = ~(is_left & found.is_reached[index[:, 0]])
        summit = found.value[first], found.scores[first]
        return Modes(*normals, is_lone, *summit, is_split, keeps_start)


def _distinct(
    scores: Floats, precision: Floats, index: Ints, masses: Floats, last: int
) -> tuple[Ints, Floats, Mask]:
    """Of the climbs `index` [rows, starts]: one for each mode, its log mass, and if it is lone."""
    left = masses > masses.max(axis=1, keepdims=True) - _NEGLIGIBLE
    every, kept = np.arange(len(index)), list[tuple[Ints, Floats, Mask]]()
    while not kept or (left.any() and len(kept) < _MOST_MODES):
        best = every, np.where(left, masses, -np.inf).argmax(axis=1)
        gaps = scores[index] - scores[index[best], None]
        near = left & (np.vecdot(gaps @ precision[index[best]], gaps) < 1)
        is_lone = ((near.sum(axis=1) == 1) | ~near[:, :-last].any(axis=1)) & ~near[:, 0]
        kept.append((index[best], np.where(left[best], masses[best], -np.inf), is_lone))
        left &= ~near
    chosen, logs, is_lone = map(np.column_stack, zip(*kept, strict=True))
    return chosen, logs, is_lone | left.any(axis=1, keepdims=True)
