"""Climb to the posterior's modes by Fisher scoring, from one start or from many."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.curvature import Quadratic
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.numerics import BLOCK, Floats, Mask, Rng, logsumexp, slices

_STEPS = 40
_NEAR = 0.03
"""Nats below a peak, from where one more step is taken on trust."""
_NEGLIGIBLE = 14
_MOST_MODES = 64


class Summit(NamedTuple):
    """The `scores` are those of all unknowns, and the `precision` that of the level's own."""

    scores: Floats
    precision: Floats
    value: Floats
    log_volume: Floats
    is_reached: Mask


def climbed(level: Level, cases: Cases, rows: Rows, start: Floats, is_tied: bool = False) -> Summit:
    """A climb that `is_tied` takes its start as the prior's centre, and so ends on the posterior's
    ridge about as a draw from it would."""
    size = (level.unknowns + 1) * (level.width + level.unknowns) + 4 * level.all_unknowns
    parts = slices(len(rows), int(2 * BLOCK // size))
    found = [_climbed(level, cases, rows.take(part), start[part], is_tied) for part in parts]
    return Summit(*map(np.concatenate, zip(*found, strict=True)))


def _climbed(level: Level, cases: Cases, rows: Rows, start: Floats, is_tied: bool) -> Summit:
    count, own = len(rows), level.unknowns
    centre, scores, steps = start[:, :own] * is_tied, start.copy(), np.zeros(start.shape)
    value, gain, volume, stride = np.full(count, -np.inf), *np.zeros((2, count)), np.ones(count)
    precision, active = np.tile(np.eye(own), (count, 1, 1)), np.arange(count)
    for _ in range(_STEPS):
        trial = scores[active] + stride[active, None] * steps[active]
        near = Quadratic.at(level, cases, rows.take(active), trial)
        pull = (trial[:, :own] * centre[active]).sum(axis=1)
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
        reach = 4 + np.abs(scores[moved]).max(axis=1, initial=0)
        stride[moved] = np.minimum(
            stride[moved], reach / np.abs(steps[moved]).max(axis=1, initial=0)
        )
        if not len(active := active[(gain * np.sqrt(stride))[active] > _NEAR]):
            break
    is_near = gain <= _NEAR
    scores += (stride * is_near)[:, None] * steps
    return Summit(
        scores,
        precision,
        value + gain * is_near - (scores[:, :own] * centre).sum(axis=1),
        volume,
        is_near & (value > -np.inf),
    )


@dataclass(frozen=True, eq=False)
class Modes:
    """Arrays are [rows, modes, ...]. A row with fewer has no share in the others."""

    scores: Floats
    precision: Floats
    shares: Floats
    is_lone: Mask
    """Whether just one random start led there. Their shares tell what further starts would add."""
    highest: Floats
    summit: Floats
    is_split: Mask
    """For each row: the highest mode's value and all its scores, and whether a start led elsewhere."""

    @staticmethod
    def of(
        level: Level, cases: Cases, rows: Rows, start: Floats, starts: float, rng: Rng
    ) -> "Modes":
        """With under one random start for each row, so many of the rows get one."""
        scouts, each = np.flatnonzero(rng.random(len(rows)) < starts), int(np.ceil(starts))
        owners = np.append(np.arange(len(rows)), scouts.repeat(each))
        places = np.append(np.zeros(len(rows), int), np.tile(1 + np.arange(each), len(scouts)))
        # Where the readings lie far out in the prior, so may their other explanations.
        far = np.sqrt(np.mean(start[owners[len(rows) :]] ** 2, axis=1, keepdims=True))
        spread = np.maximum(far, 1) ** rng.integers(2, size=far.shape)
        others = spread * rng.standard_normal((len(far), start.shape[1]))
        found = climbed(level, cases, rows.take(owners), np.vstack([start, others]))
        index = np.zeros((len(rows), each + 1), int)
        masses, values = np.full((2, *index.shape), -np.inf)
        index[owners, places], values[owners, places] = np.arange(len(owners)), found.value
        masses[owners, places] = np.fmax(found.value + found.log_volume, -np.inf)
        left = masses > masses.max(axis=1, keepdims=True) - _NEGLIGIBLE
        every, kept, own = np.arange(len(rows)), [], found.scores[:, : level.unknowns]
        while not kept or (left.any() and len(kept) < _MOST_MODES):
            best = np.where(left, masses, -np.inf).argmax(axis=1)
            gaps = own[index] - own[index[every, best], None]
            near = left & ((gaps @ found.precision[index[every, best]] * gaps).sum(axis=2) < 1)
            is_lone = (near.sum(axis=1) == 1) & ~near[:, 0]
            mass = np.where(left[every, best], masses[every, best], -np.inf)
            kept.append((index[every, best], mass, is_lone))
            left &= ~near
        chosen, logs, lone = (np.column_stack(x) for x in zip(*kept, strict=True))
        shares = np.nan_to_num(np.exp(logs - logsumexp(logs, axis=1)[:, None]))
        lone |= left.any(axis=1)[:, None]
        summit, sd = found.scores[chosen[:, 0]], np.exp(found.log_volume / level.all_unknowns)
        apart = (
            np.abs(found.scores - summit[owners])[:, level.unknowns :].max(axis=1, initial=0) > sd
        )
        is_split = (
            np.bincount(owners, apart & found.is_reached & found.is_reached[chosen[owners, 0]]) > 0
        )
        return Modes(
            own[chosen], found.precision[chosen], shares, lone, values.max(axis=1), summit, is_split
        )
