"""The span: how narrowly the inspector can place the secret."""

import numpy as np

from leakgauge.numerics import Floats, Ints

SPAN_MASS = 0.3


def shortest_span(
    chances: Floats, mode: Ints, values: Floats, left: Floats, right: Floats
) -> Floats:
    """The width of the shortest interval that holds the mode and `SPAN_MASS` of each column.

    The density is constant within cells, so the best interval has an end on a cell's edge or on
    the mode. Intervals are indexed by the mass to their left.
    """
    widths, (size, count) = right - left, chances.shape
    peak = chances[mode, np.arange(count)]
    span = SPAN_MASS * widths[mode] / peak
    even = np.ptp(widths) <= 1e-9 * widths[0]  # then no cell is denser than the mode's
    if not len(hard := np.flatnonzero(peak < SPAN_MASS if even else peak > 0)):
        return span
    chances, mode, columns = chances.T[hard], mode[hard], np.arange(len(hard))
    above = np.cumsum(chances, axis=1)
    centre = values[mode]
    at_mode = above[columns, mode] - peak[hard] * (right[mode] - centre) / widths[mode]
    low = np.maximum(at_mode - SPAN_MASS, 0)
    high = np.minimum(at_mode, 1 - SPAN_MASS)
    in_reach = (above > low[:, None] + 1e-9) & (above < high[:, None] + SPAN_MASS - 1e-9)
    owner, at_edge = np.nonzero(in_reach)[0], above[in_reach]
    from_edges = np.where(at_edge <= high[owner], at_edge, at_edge - SPAN_MASS)
    starts, owner = np.hstack([low, high, from_edges]), np.hstack([columns, columns, owner])
    starts = np.clip(starts, low[owner], high[owner])
    line = (above + 2 * columns[:, None]).ravel()  # all the columns' distributions, end to end

    def position(mass: Floats, nudge: float) -> Floats:
        first = owner * size
        cell = np.searchsorted(line, mass + nudge + 2 * owner).clip(first, first + size - 1)
        short = np.clip((above.ravel()[cell] - mass) / chances.ravel()[cell], 0, 1)
        return np.asarray(right[cell - first] - short * widths[cell - first])

    lengths = np.maximum(position(starts + SPAN_MASS, -1e-11), centre[owner])
    lengths -= np.minimum(position(starts, 1e-11), centre[owner])
    best = np.full(len(hard), np.inf)
    np.minimum.at(best, owner, lengths)
    span[hard] = best
    return span
