"""Upper bounds on epsilon for very many pairs at once, so that few need a closer look."""

from collections.abc import Sequence

import numpy as np

from leakgauge.inference import Chances, Strand
from leakgauge.measures.privacy_loss import TILTS, Loss, by_sorting, chernoff, room_in, with_doubt
from leakgauge.numerics import BLOCK, Floats, Ints, finite_or_zero, slices

_TILTS = TILTS[24::2]
_PRODUCT_TERMS = 4e11
_PLAIN_TERMS = 4e9
_FLOOR = -340.0
"""A factor that is raised to this keeps a bound true, and a product clear of denormals."""


def screened(
    strands: Sequence[Strand], pairs: Ints, delta: float, depth: float
) -> tuple[Ints, Floats]:
    """The pairs that may be the worst, with their bounds, in falling order of those."""
    tables, coarser, terms = [], [], 0.0
    for strand in strands:
        levels = list[Chances]()
        while not levels or (len(levels) == 1 and levels[0].refinable):
            table = strand.chances(strand.rows, len(levels), depth)
            if isinstance(table, Chances):
                terms += table.logs.size * max(len(table.logs), 256) * len(_TILTS)
            if not isinstance(table, Chances) or terms > _PRODUCT_TERMS:
                return pairs, np.full(len(pairs), np.inf)
            levels.append(table)
        coarser.append(levels[0].logs)
        tables.append(levels[-1])
    rows = [strand.row_of[pairs].T for strand in strands]
    is_plain = [strand.count for strand in strands] == [1] and not tables[0].refinable
    if is_plain and len(pairs) * tables[0].logs.shape[1] <= _PLAIN_TERMS:
        if len(worst := _records(tables[0].logs, rows[0], delta, depth)):
            return pairs[worst[-1:]], np.full(1, np.inf)
        return pairs[:0], np.zeros(0)
    each = [(s.count, t.logs, tuple(own)) for s, t, own in zip(strands, tables, rows, strict=True)]
    room = room_in(delta, sum(n * _log_finite(logs)[own] for n, logs, own in each))
    bounds, cumulants = np.full(len(pairs), np.inf), np.zeros(len(pairs))
    for tilt in _TILTS:
        cumulants = np.where(cumulants < np.inf, 0.0, np.inf)  # nor is any steeper tilt resolved
        for (n, logs, own), coarse in zip(each, coarser, strict=True):
            fine = _cumulants(logs, tilt)
            raised = fine if coarse is logs else with_doubt(_cumulants(coarse, tilt), fine, tilt)
            cumulants += n * np.where(own[0] == own[1], 0.0, raised[own])
        bounds = np.minimum(bounds, chernoff(cumulants[:, None], room, np.array([tilt]))[:, 0])
    order = np.argsort(-bounds, kind="stable")
    return pairs[order], bounds[order]


def _log_finite(logs: Floats) -> Floats:
    """[rows, rows]"""
    lacked = np.isneginf(logs).any(axis=0)
    infinite: Floats = np.exp(logs[:, lacked]) @ np.isneginf(logs[:, lacked]).T
    return np.log1p(-np.minimum(infinite, 1))


def _cumulants(logs: Floats, tilt: float) -> Floats:
    """Bounds [rows, rows] on the log of the sum of p^(1 + tilt) / q^tilt, by a matrix product."""
    is_possible, top = logs > -np.inf, finite_or_zero(logs.max(axis=0))
    sides = [logs + tilt * (logs - top), np.where(is_possible, tilt * (top - logs), -np.inf)]
    scales = [side.max(axis=1, keepdims=True) for side in sides]
    p, q = (np.exp(np.maximum(x - scale, _FLOOR)) for x, scale in zip(sides, scales, strict=True))
    return np.asarray(np.log(p @ q.T) + scales[0] + scales[1].T)


def _records(logs: Floats, rows: Ints, delta: float, depth: float) -> Ints:
    """For one draw from a list: the pairs that each need a larger epsilon than all before them."""
    chances, epsilon, records = np.exp(logs), 0.0, []
    scaled, order = chances, np.argsort(rows[0], kind="stable")
    for block in slices(len(order), BLOCK // logs.shape[1]):
        left = order[block]
        while len(left) and epsilon < np.inf:
            excess = chances[rows[0, left]] - scaled[rows[1, left]]
            needed = np.maximum(excess, 0, out=excess).sum(axis=1)
            if (is_over := needed > delta).any():
                worst = left[needed.argmax()]
                loss = Loss.of(logs[rows[0, worst]], logs[rows[1, worst]], 1, depth)
                room = float(room_in(delta, loss.log_finite))
                own = by_sorting(loss, max(room, 5e-324)) if room >= 0 else np.inf
                if own > epsilon:
                    epsilon, scaled = own, np.exp(logs + own)
                    records.append(worst)
            left = left[is_over & (np.arange(len(left)) != needed.argmax())]
    return np.array(records, np.intp)
