"""Find the states that cannot matter to a block of spectra, and score only the others.

The slopes of the linear form are close to a low-rank matrix. Its product with the readings, plus
the Cauchy-Schwarz bound on the remainder and on float32 rounding, is an upper bound on every
score. The states that pass it are scored in float64: in a longer basis where the same bound shows
that to be as good, and otherwise in full.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leakgauge.inference.grid.basis import LEADING, leading_basis, whole_basis
from leakgauge.inference.grid.direct import Direct
from leakgauge.numerics import BLOCK, Floats, Ints, Values, slices
from leakgauge.parallel.streams import probe
from leakgauge.parallel.workers import Workers

_Singles = NDArray[np.float32]
_FLOAT32_ERROR = (LEADING + 6) * 2.0**-23
_SCORE_ERROR = 1e-6
_LONGEST_BASIS, _COORDINATES = 128, 10**8


def _packed(rows: Floats, coordinates: Floats, last: Floats | float) -> tuple[_Singles, Floats]:
    """Each row's leading coordinates, the length of its remainder and `last`; and its length."""
    leading, squares = coordinates[:, :LEADING], np.vecdot(rows, rows)
    packed = np.empty((len(rows), leading.shape[1] + 2), np.float32)
    packed[:, :-2], packed[:, -1] = leading, last
    packed[:, -2] = np.sqrt(np.maximum(squares - np.vecdot(leading, leading), 0))
    return packed, np.sqrt(squares)


@dataclass(frozen=True, eq=False)
class Screen:
    leaf: Direct
    centre: Floats
    scale: Floats
    basis: Floats
    packed: _Singles
    lengths: Floats
    offsets: Floats
    coordinates: Floats
    left_out: Floats
    """The length of what its `coordinates` lack of each state's slopes; infinite if it has none."""

    @staticmethod
    def of(leaf: Direct, workers: Workers) -> "Screen":
        leaf.hold_slopes(workers)
        rng, size = probe(), leaf.frame.size
        pairs = leaf.draw(rng, np.repeat(rng.choice(leaf.typical, 48), 2))[0][leaf.name]
        features = leaf.law.family.features(pairs, 1, leaf.reference)
        noise = np.sqrt(np.mean((features[::2] - features[1::2]) ** 2, axis=0) / 2)
        centre, scale = features.mean(axis=0), np.maximum(noise, 0.1)
        sample = leaf.slopes(leaf.typical)[0] * scale
        leading = leading_basis(sample, rng)
        worth = len(leading) // 2 if leaf.is_held else len(leading)
        whole = whole_basis(sample, leading, min(worth, _LONGEST_BASIS, _COORDINATES // size), rng)
        basis, left_out = leading if whole is None else whole, np.full(size, np.inf)
        coordinates = np.empty((size, 0 if whole is None else basis.shape[1]))

        def project(rows: slice) -> tuple[_Singles, Floats, Floats]:
            slopes, offsets, walls = leaf.slopes(rows)
            own = (scaled := slopes * scale) @ basis
            if whole is not None:
                coordinates[rows], rest = own, scaled - own @ basis.T
                is_walled = walls is not None and walls.any(axis=1)
                left_out[rows] = np.where(is_walled, np.inf, np.sqrt(np.vecdot(rest, rest)))
            return *_packed(scaled, own, 1), slopes @ centre - offsets

        parts = workers.here(
            project, slices(size, BLOCK * (1 if leaf.is_held else 4) // leaf.width)
        )
        packed, lengths, offsets = map(np.concatenate, zip(*parts, strict=True))
        return Screen(leaf, centre, scale, basis, packed, lengths, offsets, coordinates, left_out)

    def contenders(
        self, x: Values, n: int, near: Ints, least: Floats, most: Floats
    ) -> tuple[Ints, Floats] | None:
        """The states whose score plus `most` can reach the `near` state's plus `least`, and their
        relative scores."""
        features = self.leaf.features(x, n)
        if features is None:
            return None
        rows, index = np.unique(near, return_inverse=True)
        slopes, offsets, _ = self.leaf.slopes(rows)
        to_beat = np.vecdot(slopes[index], features) - n * offsets[index] + least[near]
        own = (centred := (features - n * self.centre) / self.scale) @ self.basis
        block, lengths = _packed(centred, own, -to_beat)
        rounding = _FLOAT32_ERROR * (self.lengths * lengths.max() + np.abs(to_beat).max())
        kept = self._passing(block, n * self.offsets + most + 4 * rounding, near[len(near) // 2])
        remainder = block[:, -2].max() + 1e-7 * lengths.max()
        is_spanned = self.left_out[kept] * remainder <= _SCORE_ERROR
        if not is_spanned.any():
            return kept, self.leaf.score(x, n, True, kept)
        scores = self.coordinates[kept] @ own.T
        scores += n * self.offsets[kept, None]
        if not is_spanned.all():
            scores[~is_spanned] = self.leaf.score(x, n, True, kept[~is_spanned])
        return kept, scores

    def _passing(self, block: _Singles, bonus: Floats, pivot: int) -> Ints:
        states = np.flatnonzero(~(self._for_whole_block(block, pivot) + bonus < 0))
        best = np.empty(len(states))
        for part in slices(len(states), 4 * BLOCK // len(block)):
            best[part] = (block @ self.packed[states[part]].T).max(axis=0)
        return np.asarray(states[~(best + bonus[states] < 0)])

    def _for_whole_block(self, block: _Singles, pivot: int) -> Floats:
        """A looser bound at a cost of one draw: all the draws lie in a ball around their mean."""
        centre, anchor = block.mean(axis=0), self.packed[pivot]
        apart, offsets = self.packed[:, :-1] - anchor[:-1], block - centre
        radius = np.sqrt(np.square(offsets[:, :-1]).sum(axis=1).max())
        distances = np.sqrt(np.einsum("ij,ij->i", apart, apart))
        return np.asarray(self.packed @ centre + radius * distances + (offsets @ anchor).max())

    def neighbourly_order(self) -> Ints:
        """The states, with those that give like readings next to each other (a k-d tree)."""
        spread = self.packed[:, :-2].astype(float)[:: max(1, len(self.packed) // 4096)]
        directions = np.linalg.eigh(np.atleast_2d(np.cov(spread.T)))[1][:, -4:]
        points = self.packed[:, :-2] @ directions.astype(np.float32)
        order = places = np.arange(len(points))
        for level in range(min(9, len(points).bit_length() - 2)):
            groups, group = np.arange(2**level), places * 2**level // len(points)
            starts, ordered = np.searchsorted(group, groups), points.take(order, axis=0)
            high, low = np.maximum.reduceat(ordered, starts), np.minimum.reduceat(ordered, starts)
            widest = (high - low).argmax(axis=1)
            before, after = (
                (high + low)[(groups + k).clip(0, groups[-1]), widest] for k in (-1, 1)
            )
            towards_next = np.where(after < before, -1, 1)
            order = order[np.lexsort((ordered[places, widest[group]] * towards_next[group], group))]
        return order
