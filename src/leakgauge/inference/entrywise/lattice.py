"""Sum over the one reading of each type of component, for all types together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Effort
from leakgauge.inference.entrywise.leaves import Leaf
from leakgauge.inference.entrywise.side import Code, Side
from leakgauge.model.scenario import TRUTH
from leakgauge.numerics import BLOCK, Floats, Ints, finite_or_zero, is_text, slices

Terms = Callable[[Sequence[Side], Sequence[Code], Floats], Floats]
"""From some types' sides and codes, and readings [nodes, types]: the [1 + numbers, nodes, types] to
sum, of which the first is the true mass."""

_SMOOTH = 8.0
_SETTLED = 1e-11


def lattice_sums(
    terms: Terms, sides: Sequence[Side], codes: Sequence[Code], effort: Effort
) -> Floats | None:
    """[types, numbers], or None if the sides' readings do not allow it, or it is too much work."""
    if not (axis := _axis_of(sides)):
        return None
    lattice, nodes = _Lattice(terms, sides, codes, *axis), _nodes(sides, *axis[:3])
    if not 2 * nodes.sum() <= effort.most_terms:
        return None
    order = np.argsort(nodes, kind="stable")
    ends = np.flatnonzero(np.diff(np.cumsum(nodes[order]) // (BLOCK // 2))) + 1
    found = list(effort.workers.here(lattice.settled, np.split(order, ends), "summing", BLOCK))
    sums = [own for own in found if own is not None]
    return np.vstack(sums)[np.argsort(order)] if len(sums) == len(found) else None


def lattice_terms(sides: Sequence[Side]) -> float:
    """The least work in `lattice_sums`; infinite if the sides' readings do not allow it."""
    return 2 * float(_nodes(sides, *axis[:3]).sum()) if (axis := _axis_of(sides)) else np.inf


def _axis_of(sides: Sequence[Side]) -> tuple[Floats, Floats, Floats, float] | None:
    leaves = [leaf for side in sides for leaf in side.leaves]
    if leaves and not (len(leaves) == len(sides) and _is_plain(*leaves)):
        return None
    return _axis(leaves, sides[TRUTH].log_item.shape[2])


def _nodes(sides: Sequence[Side], low: Floats, high: Floats, step: Floats) -> Floats:
    return ((high - low) / step + 1) * sum(side.states for side in sides)


def _is_plain(true: Leaf, other: Leaf) -> bool:
    """Whether readings are whole numbers, or have a density without corners or heavy tails."""
    if is_text(true.args[0]) or not true.ends_like(other):
        return False
    if true.family.discrete:
        return true.is_random or not any((leaf.args[0] % 1).any() for leaf in (true, other))
    return not (true.family.corners(true.args).size or true.family.has_heavy_tail)


def _axis(leaves: list[Leaf], count: int) -> tuple[Floats, Floats, Floats, float]:
    """For each type, the truth's lowest and highest reading and a first step; and the least."""
    if not leaves:
        return np.zeros(count), np.zeros(count), np.ones(count), 1.0
    true, (low, high) = leaves[TRUTH], leaves[TRUTH].window(limits.DEPTH)
    scales = (np.broadcast_to(x.family.smoothness(x.args), x.args[0].shape) for x in leaves)
    scale = np.min([x.min(axis=(0, 1, 2, 4)) for x in scales], axis=0)
    step = 2 ** np.floor(np.log2(scale / 1.1))
    if true.family.discrete:
        return np.floor(low), np.ceil(high), np.where(scale >= _SMOOTH, step, 1.0), 1.0
    return low, high, step, 0.0


@dataclass
class _Lattice:
    """The trapezoid rule, which converges exponentially on a smooth bell."""

    terms: Terms
    sides: Sequence[Side]
    codes: Sequence[Code]
    low: Floats
    high: Floats
    step: Floats
    least: float

    def settled(self, types: Ints) -> Floats | None:
        """Each halving of the step adds the readings between those that there are."""
        step = self.step[types]
        sums = self._sums(types, self.low[types], step) * step[:, None]
        active = np.flatnonzero(step > self.least)
        for _ in range(limits.HALVINGS // 2):
            if not len(active):
                break
            own, half, before = types[active], step[active] / 2, sums[active]
            finer = before / 2 + self._sums(own, self.low[own] + half, 2 * half) * half[:, None]
            change = finite_or_zero(np.abs(finer - before) / (1 + np.abs(finer)))
            sums[active], step[active] = finer, half
            active = active[(change.max(axis=1) > _SETTLED) & (half > self.least)]
        if len(active) or not np.abs(sums[:, 0] - 1).max() < 1e-9:
            return None
        return sums[:, 1:] / sums[:, :1]

    def _sums(self, types: Ints, start: Floats, step: Floats) -> Floats:
        sides, total = [side.of_types(types) for side in self.sides], np.zeros((1, 1))
        codes = [Code(code.of_states.take(types, axis=2), code.size) for code in self.codes]
        count = max(int(((self.high[types] - start) / step).max()) + 1, 1)
        for nodes in slices(count, BLOCK // (len(types) * sum(side.states for side in sides))):
            readings = start + step * np.arange(nodes.start, nodes.stop)[:, None]
            total = total + self.terms(sides, codes, readings).sum(axis=1).T
        return total
