"""Cut a hidden reading at the thresholds that it is compared with.

If all that follows from a reading moves in steps, like a light, then each piece between two steps
is one value of a discrete output, whose chance has a closed form.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.model.families.counts import Count
from leakgauge.model.frame import Frame
from leakgauge.model.functions import in_every_entry
from leakgauge.model.intervals import Intervals, UnboundedError, is_smooth, smooth_names
from leakgauge.model.law import Law
from leakgauge.model.syntax import Expression
from leakgauge.numerics import Floats, Ints, Mask, Values, is_text, ranges

_FAR = 1e150
_FEW_STEPS = 512
_NEGLIGIBLE = np.log(1e-12)
_SIGN = np.uint64(2**63)


def stepped_parts(
    frame: Frame, name: str, expressions: Iterable[Expression]
) -> list[Expression] | None:
    """The largest parts that the reading and the state decide; None if some move smoothly."""
    smooth = smooth_names(frame.space, frozenset([name]))

    def fits(part: Expression) -> bool:
        return part.bare_name == name or not is_smooth(part.tree, frame.space, smooth)

    found = list(frame.largest_parts(expressions, [name], fits))
    return None if any(part.bare_name == name for part in found) else found


def steps_of(
    frame: Frame, name: str, parts: Sequence[Expression], low: Floats, high: Floats, most: int
) -> tuple[Ints, Floats] | None:
    """Each number at which a part changes, with its state; None if they cannot all be found."""
    states, start, end = np.arange(frame.size), _rank(low), _rank(high)
    found = [(states[:0], start[:0])]
    while len(states):
        if len(states) > most:
            return None
        ways = int(np.clip(4096 // len(states), 2, 64))
        stride = (end - start - np.uint64(1)) // np.uint64(ways) + np.uint64(1)
        offsets = stride[:, None] * np.arange(ways + 1, dtype=np.uint64)
        points = start[:, None] + np.minimum(offsets, (end - start)[:, None])
        rows, places = np.nonzero(points[:, 1:] > points[:, :-1])
        states, start, end = states[rows], points[rows, places], points[rows, places + 1]
        try:
            intervals = Intervals(frame.take(states), name, _number(start), _number(end))
            changes = ~np.all([intervals.of(part).is_constant for part in parts], axis=0)
        except (UnboundedError, InputError):
            return None
        is_last = end - start == 1
        found.append((states[changes & is_last], end[changes & is_last]))
        states, start, end = (x[changes & ~is_last] for x in (states, start, end))
    states, ranks = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((ranks, states))
    return states[order], _number(ranks[order])


def _rank(numbers: Floats) -> NDArray[np.uint64]:
    """Floating-point numbers as whole ones in the same order, so that 64 halvings reach any."""
    bits = np.array(numbers, float).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _number(ranks: NDArray[np.uint64]) -> Floats:
    return np.where(ranks >= _SIGN, ranks ^ _SIGN, ~ranks).view(float)


class Pieces(NamedTuple):
    """Each piece's state, a reading within it, and its log mass."""

    states: Ints
    values: Floats
    logs: Floats
    is_whole: bool
    """Whether they cover every reading, and not only those down to the depth that was asked."""


def pieces_of(
    law: Law, frame: Frame, name: str, later: Iterable[Expression], depth: float, most: int
) -> Pieces | None:
    """None if the `later` expressions are no step function of this output."""
    if not (parts := stepped_parts(frame, name, later)):
        return None
    first, group = frame.equivalent(parts)
    groups, args = frame.take(first), tuple(frame.spread(a)[:, 0] for a in law.arguments(frame))
    low, high = np.full(frame.size, -_FAR), np.full(frame.size, _FAR)
    start, end = low[first], high[first]
    steps = steps_of(groups, name, parts, start, end, _FEW_STEPS + 16 * groups.size)
    if not (is_whole := steps is not None):
        low, high = law.family.window(depth, args)
        start, end = -start, -end
        np.minimum.at(start, group, low)
        np.maximum.at(end, group, np.nextafter(high, np.inf))
        allowed = min(most, limits.THRESHOLDS + 64 * groups.size)
        steps = steps_of(groups, name, parts, start, end, allowed)
    if steps is None:
        return None
    everyone = np.arange(groups.size)
    owners = np.hstack([everyone, steps[0], everyone])
    edges = np.sort(_keys(owners, np.hstack([start, steps[1], np.nextafter(end, np.inf)])))
    lowest, highest = (edges.searchsorted(_keys(group, x), "right") - 1 for x in (low, high))
    if (counts := highest - lowest + 1).sum() > most:
        raise TooLargeError(law.where, f"has {counts.sum():.3g} steps.")
    states, places = ranges(counts)
    below, above = (edges.imag[lowest[states] + places + side] for side in (0, 1))
    logs = law.family.log_between(below, above, tuple(arg[states] for arg in args))
    values = _number(_rank(below) + (_rank(above) - _rank(below)) // np.uint64(2))
    pieces = frame.take(states).including(name, values)
    valid = np.all([_is_defined(pieces.raw(part)) for part in parts], axis=0)
    if (logs[~valid] > _NEGLIGIBLE).any():
        return None
    kept = valid & (logs > -np.inf)
    return Pieces(states[kept], values[kept], logs[kept], is_whole)


def count_pieces(law: Law, frame: Frame, name: str, later: Iterable[Expression]) -> Pieces | None:
    """The same for a count with a few thresholds, however many values it can take."""
    if not isinstance(law.family, Count) or not (parts := stepped_parts(frame, name, later)):
        return None
    first, group = frame.equivalent(parts)
    groups, args = frame.take(first), tuple(frame.spread(a)[:, 0] for a in law.arguments(frame))
    start, end = np.full(groups.size, 0.5), np.full(groups.size, limits.COUNT)
    if not (steps := steps_of(groups, name, parts, start, end, _FEW_STEPS + 16 * groups.size)):
        return None
    everyone = np.arange(groups.size)
    cuts = _keys(np.tile(steps[0], 3), whole_edges(steps[1]).ravel())
    edges = np.unique(np.append(cuts, _keys(everyone[:, None], np.array([0, 1, _FAR]))))
    starts = edges.searchsorted(_keys(np.arange(groups.size + 1), np.zeros(1)))
    states, places = ranges(np.diff(starts)[group] - 1)
    below, above = (edges.imag[starts[group][states] + places + side] for side in (0, 1))
    logs = law.family.log_between(below, above, tuple(arg[states] for arg in args))
    kept = logs > -np.inf
    return Pieces(states[kept], below[kept], logs[kept], is_whole=True)


def whole_edges(steps: Floats) -> Floats:
    """[3, steps]. A count that ties with a threshold but for rounding may go either way."""
    return np.array([np.ceil(steps), np.rint(steps), np.rint(steps) + 1])


def _keys(groups: Ints, numbers: Floats) -> NDArray[np.complex128]:
    """NumPy sorts complex numbers by their real part, and then by the other."""
    return groups + 1j * numbers


def _is_defined(values: Values) -> Mask:
    return np.ones(len(values), bool) if is_text(values) else in_every_entry(np.isfinite(values))
