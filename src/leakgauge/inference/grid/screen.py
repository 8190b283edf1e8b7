"""Find the states that cannot matter to a block of spectra, without scoring them.

The slopes of the linear form are close to a low-rank matrix. Its product with the readings, plus
the Cauchy-Schwarz bound on the remainder and on float32 rounding, is an upper bound on every
score. Only that bound is approximate: the states that pass it are scored in full, in float64.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leakgauge.inference.grid.direct import Direct
from leakgauge.numerics import BLOCK, Floats, Ints, Values, slices
from leakgauge.parallel.workers import Workers

_Singles = NDArray[np.float32]
_RANK = 30
_FLOAT32_ERROR = (_RANK + 6) * 2.0**-23


def _packed(rows: Floats, basis: Floats, last: Floats) -> tuple[_Singles, Floats]:
    """Each row's coordinates, the length of its remainder and `last`; and its own length."""
    coordinates, squares = rows @ basis, np.einsum("ij,ij->i", rows, rows)
    remainder = np.sqrt(np.maximum(squares - np.einsum("ij,ij->i", coordinates, coordinates), 0))
    return np.column_stack([coordinates, remainder, last]).astype(np.float32), np.sqrt(squares)


@dataclass(frozen=True, eq=False)
class Screen:
    leaf: Direct
    centre: Floats
    scale: Floats
    basis: Floats
    packed: _Singles
    lengths: Floats
    offsets: Floats

    @staticmethod
    def of(leaf: Direct, workers: Workers) -> "Screen":
        leaf.hold_slopes(workers)
        rng = np.random.default_rng(0)  # any basis gives a valid bound, so no result depends on it
        pairs = leaf.draw(rng, np.repeat(rng.choice(leaf.typical, 48), 2))[0][leaf.name]
        features = leaf.law.family.features(pairs, 1, leaf.reference)
        noise = np.sqrt(np.mean((features[::2] - features[1::2]) ** 2, axis=0) / 2)
        centre, scale = features.mean(axis=0), np.maximum(noise, 0.1)
        sample = leaf.slopes(leaf.typical)[0] * scale
        basis = np.linalg.qr(sample.T @ rng.standard_normal((len(sample), _RANK)))[0]
        basis = np.linalg.qr(sample.T @ np.linalg.qr(sample @ basis)[0])[0]

        def project(rows: slice) -> tuple[_Singles, Floats, Floats]:
            slopes, offsets, _walls = leaf.slopes(rows)
            return *_packed(slopes * scale, basis, np.ones(len(slopes))), slopes @ centre - offsets

        parts = workers.here(project, slices(leaf.frame.size, 2 * BLOCK // leaf.width))
        packed, lengths, offsets = map(np.concatenate, zip(*parts, strict=True))
        return Screen(leaf, centre, scale, basis, packed, lengths, offsets)

    def contenders(self, x: Values, n: int, near: Ints, least: Floats, most: Floats) -> Ints | None:
        """The states whose score plus `most` can reach the `near` state's plus `least`."""
        features = self.leaf.features(x, n)
        if features is None:
            return None
        rows, index = np.unique(near, return_inverse=True)
        slopes, offsets, _ = self.leaf.slopes(rows)
        to_beat = np.einsum("ij,ij->i", slopes[index], features) - n * offsets[index]
        to_beat += least[near]
        block, lengths = _packed((features - n * self.centre) / self.scale, self.basis, -to_beat)
        rounding = _FLOAT32_ERROR * (self.lengths * lengths.max() + np.abs(to_beat).max())
        bonus = n * self.offsets + most + 4 * rounding
        states = np.flatnonzero(~(self._for_whole_block(block, near[len(near) // 2]) + bonus < 0))
        best = np.empty(len(states))
        for part in slices(len(states), 4 * BLOCK // len(x)):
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
