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
    owner, edge = np.nonzero(
        (above > low[:, None] + 1e-9) & (above < high[:, None] + SPAN_MASS - 1e-9)
    )
    at_edge = above[owner, edge]
    starts = np.concatenate(
        [low, high, np.where(at_edge <= high[owner], at_edge, at_edge - SPAN_MASS)]
    )
    owner = np.concatenate([columns, columns, owner])
    starts = np.clip(starts, low[owner], high[owner])
    line = (above + 2 * columns[:, None]).ravel()  # all the columns' distributions, end to end

    def position(mass: Floats, nudge: float) -> Floats:
        cell = np.searchsorted(line, mass + nudge + 2 * owner).clip(
            owner * size, owner * size + size - 1
        )
        short = np.clip((above.ravel()[cell] - mass) / chances.ravel()[cell], 0, 1)
        cell -= owner * size
        return np.asarray(right[cell] - short * widths[cell])

    lengths = np.maximum(position(starts + SPAN_MASS, -1e-11), centre[owner])
    lengths -= np.minimum(position(starts, 1e-11), centre[owner])
    best = np.full(len(hard), np.inf)
    np.minimum.at(best, owner, lengths)
    span[hard] = best
    return span
