"""Sum a wide hidden count out over few of its values: a band for each reading, in strides."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.mixture import Logs, Mixture
from leakgauge.inference.grid.nodes import Windows
from leakgauge.model.families.continuous import Normal
from leakgauge.numerics import (
    BLOCK,
    EPS,
    Floats,
    Ints,
    Mask,
    Values,
    is_text,
    logsumexp,
    quiet,
    ranges,
    slices,
)

_FEWEST_STATES = 2048
_LEAST_STEP, _MOST_TILES = 64, 512
_STRIDE = 0.3
"""In standard deviations. A bell that is summed at twice this stride is off by exp(-54)."""
_OVERLAP = 1.25
"""Bells that are so many times as wide as they are apart have ripples of exp(-30)."""
_ROUGH, _AGREED = 1e-6, 1e-10
_TERMS_OF_A_MASS = 6
"""No two states or readings share any of its work."""


class _Tile(NamedTuple):
    """What the readings between two edges need."""

    states: Ints
    """Those of the band, and then the nearest of each far row."""
    near: Ints
    sums: Mixture
    """The near rows thrice: over the even strides, the odd ones, and what is summed in full."""
    far: Ints
    of_far: Floats


class Bands:
    """The last stage of an instrument with its leaf, whose states are ranked by the hidden value.

    A state is left out for the readings past its window. That loses no more of a row's mass than
    the cut in the hidden count's own tails has. A row with no state in the band is scored at its
    nearest one, so that a distant reading stays merely rare.
    """

    @staticmethod
    def of(stage: Mixture, leaf: Direct, depth: float) -> "Bands | None":
        """None where they would save little."""
        is_number = leaf.law.is_random and leaf.width == 1 and not leaf.law.family.probabilities
        if stage.shape[1] < _FEWEST_STATES or depth == np.inf or not (is_number and leaf.is_held):
            return None
        bands = Bands(stage, leaf, depth)
        return bands if bands.masses < stage.shape[1] / 2 else None

    @quiet
    def __init__(self, stage: Mixture, leaf: Direct, depth: float) -> None:
        self.leaf, self._tiles, size = leaf, dict[tuple[int, bool], _Tile](), stage.shape[1]
        self._faint = math.sqrt(depth) - depth  # the log weight a stride before the tails are cut
        self._states = _in_order(stage, leaf)
        self._ranks = np.argsort(self._states, kind="stable")
        ranks = self._ranks[stage.columns]
        order = np.argsort(stage.rows * size + ranks, kind="stable")
        self._weights = replace(stage, columns=ranks[order], logs=stage.logs[order])
        self._by_rank = np.argsort(self._weights.columns, kind="stable")
        self._starts = np.append(0, np.cumsum(np.bincount(ranks, minlength=size)))
        args = [np.broadcast_to(x, (size, 1))[:, 0] for x in leaf.arguments(self._states)]
        self._low, self._high = leaf.law.family.window(depth, tuple(args))
        self._middles = (self._low + self._high) / 2
        self._find_smoothness(args)
        self._extremes = _extremes(self._weights, self._middles)
        self._edges = _edges(self._middles, self._high)
        some = self._middles[size // 32 :: size // 16]
        self.masses = int(np.mean([len(self._tile(x, True).states) for x in self._places(some)]))
        """Those that a usual reading takes."""

    def _find_smoothness(self, args: list[Floats]) -> None:
        """For each rank: the stride that it allows, and the smoothness of the rows' readings."""
        family, weights, size = self.leaf.law.family, self._weights, len(self._states)
        self._strides, self._scales = np.ones(size, int), np.zeros(size)
        if not (family.discrete or isinstance(family, Normal)):  # it may have a kink
            return
        ranks, logs = weights.columns, weights.logs
        is_gap = np.diff(weights.rows * (size + 1) + ranks, prepend=-2, append=-1) != 1
        is_near = np.convolve(is_gap[:-1] | is_gap[1:], np.ones(3, bool), "same")
        is_sudden = np.where(is_near, logs > self._faint, np.abs(_difference(logs, 3)) > _ROUGH)
        bends = np.full(size, 1 / size**2)
        np.maximum.at(bends, ranks, np.where(is_near, 0, np.abs(_difference(logs, 2))))
        bends[ranks[is_sudden]] = np.inf
        for x in args:
            steps = np.abs(_difference(x, 1)) + np.ptp(x) / size  # x may have a peak
            bends[np.abs(_difference(x, 3)) > _ROUGH * steps + 64 * EPS * np.abs(x)] = np.inf
        moves, noise = np.abs(_difference(self._middles, 1)), family.smoothness(tuple(args))
        strides = np.nan_to_num(_STRIDE / np.sqrt(bends + (moves / noise) ** 2))
        scales = np.where(noise >= _OVERLAP * moves, moves / np.sqrt(bends), 0)
        matters = np.bincount(ranks[logs > self._faint], minlength=size) > 0
        self._strides = np.where(matters, np.maximum(strides, 1), size).astype(int)
        self._scales = np.where(matters, scales, np.ptp(self._middles))

    @property
    def terms(self) -> int:
        """For one reading."""
        return min(_TERMS_OF_A_MASS * self.masses, len(self._states))

    @property
    def outermost(self) -> Ints:
        """The states at the ends of each row, which bound its support."""
        is_new = np.diff(self._weights.rows, prepend=-1, append=-1) != 0
        return np.asarray(self._states[self._weights.columns[is_new[:-1] | is_new[1:]]])

    def smoothed(self, windows: Windows, states: Ints) -> Windows:
        """Those of these states. Where each overlaps the next, a row is as smooth as its count."""
        if len(windows.scale) < len(states):
            return windows
        scales = self._scales[self._ranks[states], None]
        return replace(windows, scale=np.maximum(windows.scale, scales))

    def log_density(self, x: Values, relative: bool) -> Floats:
        """[rows, readings]"""
        found = np.full((self._weights.shape[0], len(x)), -np.inf)
        if is_text(x):
            return found
        for place in np.unique(places := self._places(x[:, 0])):
            own = np.flatnonzero(places == place)
            found[:, own], is_settled = self._scored(self._tile(place, True), x[own], relative)
            if len(own := own[~is_settled]):
                found[:, own], _ = self._scored(self._tile(place, False), x[own], relative)
        return found

    def _places(self, x: Floats) -> Ints:
        return np.searchsorted(self._edges[1:-1], x)

    def _scored(self, tile: _Tile, x: Values, relative: bool) -> tuple[Floats, Mask]:
        """Also gives where the odd and the even strides agree."""
        found, is_settled = np.empty((self._weights.shape[0], len(x))), np.ones(len(x), bool)
        for part in slices(len(x), max(BLOCK // len(tile.states), 8)):
            logs = self.leaf.score(x[part], 1, relative, tile.states)
            inside, outside = np.split(logs, [tile.sums.shape[1]])
            found[tile.far, part] = outside + tile.of_far[:, None]
            sums = tile.sums.apply(Logs(inside)).reshape(3, len(tile.near), -1)
            found[tile.near, part] = total = logsumexp(sums)
            even, odd = np.exp(sums[:2] - total)
            allowed = _AGREED + np.exp(inside.max(axis=0) + self._faint - total)
            is_settled[part] = ~(np.abs(even - odd) > allowed).any(axis=0)
        return found, is_settled

    def _tile(self, place: int, may_stride: bool) -> _Tile:
        if known := self._tiles.get((place, may_stride)):
            return known
        weights, (low, high) = self._weights, self._edges[place : place + 2]
        band = np.flatnonzero((self._high >= low) & (self._low <= high))
        starts = np.flatnonzero(np.diff(band, prepend=-2) > 1)  # a reading may rise and fall again
        lengths = np.diff(starts, append=len(band))
        strides = np.minimum(np.minimum.reduceat(self._strides[band], starts), lengths // 32)
        strides = np.maximum(strides * may_stride, 1)
        runs, places = ranges(-(-lengths // strides))
        band, strides = band[starts[runs] + places * strides[runs]], strides[runs]
        columns, steps = ranges(self._starts[band + 1] - self._starts[band])
        entries = self._by_rank[self._starts[band][columns] + steps]
        is_near = np.bincount(weights.rows[entries], minlength=weights.shape[0]) > 0
        near, far = np.flatnonzero(is_near), np.flatnonzero(~is_near)
        parts = np.where(strides > 1, places % 2, 2)[columns]
        rows = np.cumsum(is_near)[weights.rows[entries]] - 1 + parts * len(near)
        order, logs = (
            np.argsort(rows, kind="stable"),
            weights.logs[entries] + np.log(strides)[columns],
        )
        sums = Mixture(rows[order], columns[order], logs[order], (3 * len(near), len(band)))
        least, most = self._extremes[:, far]
        nearest = np.where(self._middles[weights.columns[least]] > low, least, most)
        states = self._states[np.append(band, weights.columns[nearest])]
        tile = _Tile(states, near, sums, far, weights.logs[nearest])
        return self._tiles.setdefault((place, may_stride), tile)


def _in_order(stage: Mixture, leaf: Direct) -> Ints:
    """By the hidden value, which is the last column; within each row, if they share no states."""
    *_, hidden = leaf.frame.columns.values()
    if len(stage.columns) > stage.shape[1]:
        return np.argsort(hidden, kind="stable")
    return stage.columns[np.lexsort((hidden[stage.columns], stage.rows))]


def _edges(middles: Floats, highs: Floats) -> Floats:
    """Readings about a window apart, but with many states between them."""
    order, least = np.argsort(middles, kind="stable"), max(_LEAST_STEP, len(middles) // _MOST_TILES)
    middles, ends = middles[order], (2 * highs - middles)[order]
    found, place = [-np.inf, np.inf], 0
    while (place := max(int(np.searchsorted(middles, ends[place])), place + least)) < len(middles):
        found.append(middles[place])
    return np.unique(found)


def _extremes(weights: Mixture, values: Floats) -> Ints:
    """[2, rows]: the entries at whose columns the values are least and greatest."""
    own, starts = values[weights.columns], np.flatnonzero(np.diff(weights.rows, prepend=-1))
    ends = (f.reduceat(own, starts)[weights.rows] for f in (np.minimum, np.maximum))
    found = (np.flatnonzero(own == end) for end in ends)
    return np.array([entries[np.searchsorted(entries, starts)] for entries in found])


def _difference(x: Floats, order: int) -> Floats:
    """Centred, and as long as x."""
    return np.pad(np.diff(x, order), (order // 2, order - order // 2), mode="edge")
