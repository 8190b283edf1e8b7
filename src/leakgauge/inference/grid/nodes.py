"""Where to evaluate a sum or an integral over one scalar reading."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from leakgauge import limits
from leakgauge.inference.estimate import Refusal
from leakgauge.numerics import Floats, Ints, Values, distinct, is_text, ranges, same

_ALWAYS_LITERAL = 2048
_SMOOTH = 8.0
_PANELS = 256


class Unlistable(Exception):
    """Ends the listing of outcomes from deep inside it. It never leaves this folder."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def too_many(digits: float, what: str = "outcomes") -> Unlistable:
    return Unlistable(Refusal.of_sum(digits, what))


@dataclass(frozen=True)
class Resolution:
    """Each `level` halves every step. `literal` visits each whole number, for sums with jumps."""

    level: int = 0
    literal: bool = False
    depth: float = limits.DEPTH
    thinned: bool = False
    """Whether a wide range of counts gets panels of nodes, as a continuous reading does."""
    pooled: bool = False
    """Whether continuous readings that tell nearly the same are taken as one."""
    breaks: Mapping[str, Floats] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    peaks: Mapping[str, Floats] = field(default_factory=dict)
    """Readings that must be among the nodes."""
    most_terms: float = np.inf
    """A sum that would clearly have more is refused before its tables are made."""


@dataclass(frozen=True, eq=False)
class Nodes:
    """Readings [nodes, length], their log weights, and whether a finer level would differ."""

    values: Values
    log_weights: Floats
    refinable: bool = False

    @staticmethod
    def plain(values: Values) -> "Nodes":
        return Nodes(values.reshape(len(values), -1), np.broadcast_to(0.0, len(values)))


@dataclass(frozen=True, eq=False)
class Windows:
    """For each state and each entry of a reading, where its mass lies and how smooth it is."""

    low: Floats
    high: Floats
    scale: Floats
    discrete: bool
    edges: Sequence[Floats] = ()
    """For each entry, those of `Family.panel_edges`, which then take the place of a lattice."""
    is_flat: bool = False

    @property
    def lattice(self) -> Floats:
        """The limits and the scale, which is inf where no lattice is wanted."""
        return np.array([self.low, self.high, self.scale + (np.inf if self.edges else 0)])


def axes_covering(
    found: list[Windows | Values],
    features: list[Windows | Values],
    extra: Floats,
    resolution: Resolution,
    is_judged: bool = False,
    is_refined: bool = True,
) -> list[Nodes]:
    """Axes whose product covers these windows and lists of readings, and the `extra` points.

    Where they meet the windows of `features`, they are fine enough for those too. If the reading
    `is_judged`, more than its density depends on it. Flat densities need just one node between two
    jumps, unless it `is_refined`.
    """
    windows = [part for part in found if isinstance(part, Windows)]
    lists = [part for part in found if not isinstance(part, Windows)]
    if not windows:
        values = np.concatenate(lists)
        values = values[distinct(values.T, len(values))[0]]
        if not is_text(values):  # two worlds may round one value differently
            values = values[np.append(True, ~same(values[1:], values[:-1]).all(axis=1))]
        return [Nodes.plain(values)]
    others, axes = [w for w in features if isinstance(w, Windows)], []
    flat = [w.is_flat for w in (*windows, *others)]
    for entry, covered in enumerate(np.hstack([w.lattice for w in windows]).transpose(2, 0, 1)):
        if others:
            beside = np.hstack([w.lattice[:, :, entry] for w in others])
            covered = np.hstack([covered, _within(beside, covered)])
        points = np.hstack([extra, *(values[:, entry] for values in lists)])
        if windows[0].discrete:
            axes.append(_whole_numbers(covered[0], covered[1], covered[2], points, resolution))
            continue
        points = np.hstack([points, *(w.edges[entry] for w in (*windows, *others) if w.edges)])
        # Laid from the middle, the nodes of a shifted or mirrored pair of values are alike.
        origin = (covered[0].min() + covered[1].max()) / 2 if resolution.thinned else 0.0
        cuts = _cuts(covered[0], covered[1], covered[2], points, origin)
        if all(flat) and not is_judged:
            axes.append(_middles(_halved(cuts, resolution.level * is_refined, 1), is_refined))
        else:
            axes.append(_quadrature(cuts, resolution.level, any(flat) or bool(resolution.breaks)))
    return axes


def panel_cuts(windows: Windows, corners: Floats) -> Floats:
    """For a continuous reading that is one number: points between which each state is smooth."""
    low, high, scale = windows.lattice[:, :, 0]
    return _cuts(low, high, scale, np.hstack([corners, *windows.edges[:1]]), 0.0)


def _within(windows: Floats, covered: Floats) -> Floats:
    """Of these windows [low, high, scale], the parts that are narrow and meet the covered ones."""
    starts, ends, _ = _merge(*covered)
    low, high, scale = windows
    first, last = np.searchsorted(ends, low), np.searchsorted(starts, high, side="right") - 1
    kept = (first <= last) & (scale < covered[2].max())
    low, high = np.maximum(low[kept], starts[first[kept]]), np.minimum(high[kept], ends[last[kept]])
    return np.array([low, high, scale[kept]])


def _merge(low: Floats, high: Floats, scale: Floats) -> tuple[Floats, Floats, Floats]:
    """Disjoint intervals that cover the given ones, with the least scale within each."""
    order = np.argsort(low)
    low, reach = low[order], np.maximum.accumulate(high[order])
    starts = np.flatnonzero(np.append(True, low[1:] > reach[:-1]))
    least = np.minimum.reduceat(scale[order], starts)
    return low[starts], np.maximum.reduceat(reach, starts), least


def _lattice(low: Floats, high: Floats, step: Floats) -> tuple[Floats, Ints]:
    """Points that span each interval, and the interval of each."""
    counts = np.floor((high - low) / step) + 1
    if not counts.sum() <= limits.AXIS_NODES:
        raise too_many(np.log10(counts.sum()))
    owner, index = ranges(counts.astype(np.int64))
    return low[owner] + index * step[owner], owner


def _thinned(low: Floats, high: Floats, extra: Floats, level: int) -> Nodes:
    """Simpson's rule for sums: exact where the masses in a panel lie on a parabola.

    A mass may have a kink at the middle of its window, and may be steep at the start.
    """
    widths = 2 ** np.maximum(np.floor(np.log2((high - low + 1) / _PANELS)) - level, 0)
    starts, ends, _ = _merge(low, high, widths)
    doublings = 2 ** np.arange(0, np.log2(widths.max()) + 4, 2.0 ** -min(level + 2, 8))
    edges = [extra, np.rint((low + high) / 2), np.floor(starts[:, None] + doublings - 1).ravel()]
    for width in np.unique(widths):
        chosen = widths == width
        spans = np.floor(low[chosen] / width) * width, np.ceil(high[chosen] / width) * width
        edges.append(_lattice(*_merge(*spans, widths[chosen]))[0])
    cuts = np.unique(np.concatenate([*edges, starts - 1, ends + 1]))
    cuts = cuts[(cuts >= starts[0] - 1) & (cuts <= ends[-1] + 1) & (cuts % 1 == 0)]
    lengths = np.diff(cuts)
    halves = np.floor(lengths / 2)
    middles = (lengths**3 - lengths) / 6 / np.maximum(halves * (lengths - halves), 1)
    rights = lengths / 2 - middles * halves / lengths
    points = np.concatenate([cuts[:-1], cuts[:-1] + halves, cuts[1:]])
    values, index = np.unique(points, return_inverse=True)
    weights = np.bincount(index, np.concatenate([lengths - middles - rights, middles, rights]))
    return Nodes(values[:, None], np.log(weights), True)


def _whole_numbers(
    low: Floats, high: Floats, scale: Floats, extra: Floats, resolution: Resolution
) -> Nodes:
    """Every whole number in the windows, or every k-th where the masses span thousands.

    For a smooth bell, a strided sum converges exponentially; the caller halves the stride until
    the result stops changing.
    """
    if resolution.thinned and (high - low).max() >= 16 * _PANELS * 2**resolution.level:
        return _thinned(np.floor(low), np.ceil(high), extra, resolution.level)
    low, high, scale = _merge(np.floor(low), np.ceil(high), scale)
    step = np.ones(len(low))
    if not resolution.literal and (high - low).sum() > _ALWAYS_LITERAL:
        wide = np.floor(np.maximum(scale, 1) / 2 ** (resolution.level + 1))
        step = np.where(scale >= _SMOOTH, np.maximum(wide, 1), 1)
    values, owner = _lattice(low, high, step)
    place = np.maximum(np.searchsorted(low, extra, side="right") - 1, 0)
    extra = np.unique(extra[(extra < low[place]) | (extra > high[place]) | (extra % 1 != 0)])
    log_weights = np.append(np.log(step)[owner], np.zeros(len(extra)))
    return Nodes(np.append(values, extra)[:, None], log_weights, bool((step > 1).any()))


def _cuts(low: Floats, high: Floats, scale: Floats, extra: Floats, origin: float) -> Floats:
    """The edges of panels no wider than two of the local scale, split at the `extra` points."""
    widths = 2 ** np.floor(np.log2(2 * scale))
    edges = [extra[(extra > low.min()) & (extra < high.max())]]
    if np.isinf(widths).any():
        edges.append(np.array([low.min(), high.max()]))
    for width in np.unique(
        widths[widths < np.inf]
    ):  # powers of two, so that states share their edges
        chosen = widths == width
        first, last = (low[chosen] - origin) / width, (high[chosen] - origin) / width
        ends = np.floor(first) * width, np.ceil(last) * width
        edges.append(origin + _lattice(*_merge(*ends, widths[chosen]))[0])
    cuts = np.unique(np.concatenate(edges))
    if len(cuts) < 2:
        raise Unlistable(Refusal("the noise is too small beside the mean for floating point."))
    return cuts


def _halved(cuts: Floats, level: int, nodes: int) -> Floats:
    """For panels that will have so many nodes each."""
    pieces = 2**level
    if (count := nodes * pieces * len(cuts)) > limits.AXIS_NODES:
        raise too_many(np.log10(count))
    starts = cuts[:-1, None] + np.diff(cuts)[:, None] * np.arange(pieces) / pieces
    return np.append(starts, cuts[-1])


def _middles(cuts: Floats, refinable: bool) -> Nodes:
    cuts = np.unique(cuts)
    return Nodes((cuts[:-1, None] + cuts[1:, None]) / 2, np.log(np.diff(cuts)), refinable)


def _quadrature(cuts: Floats, level: int, has_jumps: bool) -> Nodes:
    """Lobatto's rule has nodes on a panel's edges, so that no kink can hide between an edge and the
    first node at every level. At a known jump, Gauss's rule keeps the nodes off the edges."""
    # Beside a far narrower panel, an edge would give the end of a spike the weight of a wide one.
    spans = np.pad(np.diff(cuts), 1, mode="edge")
    cuts = _halved(cuts, level, 8)
    is_closed = (spans[1:-1] < 1e3 * np.minimum(spans[:-2], spans[2:])) & (not has_jumps)
    rules = np.array([legendre.leggauss(9), _lobatto()])[np.repeat(is_closed, 2**level).astype(int)]
    lengths, shares = np.diff(cuts)[:, None], (rules[:, 0] + 1) / 2
    points = np.where(shares == 1, cuts[1:, None], cuts[:-1, None] + lengths * shares)
    values, index = np.unique(points.ravel(), return_inverse=True)
    weights = np.bincount(index, (lengths * rules[:, 1] / 2).ravel())
    return Nodes(values[:, None], np.log(weights), True)


@cache
def _lobatto(nodes: int = 9) -> tuple[Floats, Floats]:
    polynomial = legendre.Legendre.basis(nodes - 1)
    points = np.hstack([-1, polynomial.deriv().roots(), 1])
    return points, 2 / (nodes * (nodes - 1) * polynomial(points) ** 2)
