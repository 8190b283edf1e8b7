"""Local differential privacy: the largest log-likelihood ratio between two values of a secret."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge import inference, limits
from leakgauge.inference import (
    Backend,
    Effort,
    Estimate,
    Measure,
    Query,
    Ratio,
    Refusal,
    Scored,
    Strand,
)
from leakgauge.measures.neighbours import Neighbours
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.numerics import BLOCK, EPS, Floats, slices

_CHEAP = 1_000_000
"""The entries of a table that only checks an answer."""


def _widest_in(scored: Scored, neighbours: Neighbours, depth: float = np.inf) -> float:
    """Among the outcomes that some value gives with more than exp(-depth)."""
    return neighbours.widest(scored.atoms(0, TRUTH).log_likelihood, depth)


@dataclass(frozen=True)
class _WidestRatio(Measure[float, Estimate]):
    neighbours: Neighbours
    trusted_depth: float
    depth: float = limits.DEPTH

    drawn_from = ()
    is_smooth = settles = False

    def listed(self, scored: Scored, log_weights: Floats) -> float:
        return _widest_in(scored, self.neighbours, self.trusted_depth)

    def joined(self, parts: Iterable[float]) -> float:
        return max(parts)

    def summed(self, whole: float) -> Estimate:
        return Estimate.exact(np.array([whole]))


def epsilon(
    backend: Backend, schedule: Schedule, effort: Effort, neighbours: Neighbours
) -> float | Refusal:
    backend, schedule = backend.following(schedule)
    ratio = backend.log_ratio(schedule)
    if ratio is Ratio.ZERO or neighbours.are_none:
        return 0.0
    if ratio is Ratio.UNBOUNDED and neighbours.are_chained:  # then so is that of some step
        return np.inf
    if ratio is Ratio.ADDS_OVER_MEASUREMENTS:
        one = epsilon(backend, Schedule(1), effort, neighbours)
        return one if isinstance(one, Refusal) else schedule.measurements * one
    if isinstance(strands := inference.strands_of(backend, schedule, effort), Refusal):
        return _over_outcomes(backend, schedule, effort, neighbours)
    strands = [*filter(neighbours.differ_in, strands)]
    if any(_tails_differ(strand, neighbours) for strand in strands):
        return np.inf
    if not strands:
        return 0.0
    found = _over_outcomes(backend, schedule, effort, neighbours)
    if any(strand.hidden_depth < np.inf for strand in strands):
        return found
    if isinstance(found, Refusal):
        other = _over_strands(strands, neighbours)
        return found if other is None else other
    if 0 < found < np.inf and any(kind.continuous for kind in backend.kinds.values()):
        return _between_nodes(strands, neighbours, found, _CHEAP)
    return found


def _tails_differ(strand: Strand, neighbours: Neighbours) -> bool:
    if strand.tails is None:
        return False
    low, high = neighbours.extremes(strand.tails[strand.row_of])
    return bool((high - low > 1e-12 * np.abs(high)).any())


def _over_outcomes(
    backend: Backend, schedule: Schedule, effort: Effort, neighbours: Neighbours
) -> float | Refusal:
    """On unbounded outcomes, the ratio is followed further and further into the tails."""
    hidden, widest = backend.depths[TRUTH], -np.inf
    has_exact_tails = hidden == np.inf and not (backend.draws_inside or backend.is_estimated)
    if has_exact_tails and _grows(*_in_far_tails(backend, neighbours)):
        return np.inf
    for depth in (limits.DEPTH, 4 * limits.DEPTH, 16 * limits.DEPTH):
        if hidden < 4 * depth:
            return Refusal("it must reach further into the tails than hidden outputs are followed.")
        measure = _WidestRatio(neighbours, depth if hidden < np.inf else np.inf, depth)
        if isinstance(
            found := inference.attempt(backend, Query(measure, schedule, effort)), Refusal
        ):
            return found
        before, widest = widest, float(found.mean[0])
        if widest == np.inf or widest - before < 1e-9:
            return widest if widest > 1e-11 else 0.0
    far, further = _in_far_tails(backend, neighbours)
    if further == np.inf and hidden < np.inf:  # the zeros may come from cutting hidden counts off
        far = 0.0
    elif further == np.inf or _grows(far, further):
        return np.inf
    if abs(far - widest) < 1e-5:
        return max(far, widest)
    return Refusal(f"it is {max(far, widest):.5g} or more, in the far tails.")


def _in_far_tails(backend: Backend, neighbours: Neighbours) -> tuple[float, float]:
    return _widest_in(backend.tails(1e8), neighbours), _widest_in(backend.tails(1e12), neighbours)


def _grows(far: float, further: float) -> bool:
    """A bounded ratio has levelled off by then. An infinite one may only be an overflow."""
    return 20 + 10 * far <= further < np.inf


def _over_strands(strands: Sequence[Strand], neighbours: Neighbours) -> float | None:
    """For outcomes too many to list, if the ratio is the same far out in the tails as nearby."""
    near, far = (_added(strands, neighbours, 0, k * limits.DEPTH) for k in (1, 16))
    if near is None or far is None or far == np.inf:
        return np.inf if np.inf in (near, far) else None
    rounding = 64 * EPS * limits.DEPTH * sum(strand.count for strand in strands)
    if far - near > rounding + 1e-9 * near:
        return None
    return _between_nodes(strands, neighbours, near, limits.CHANNEL_CELLS)


def _between_nodes(
    strands: Sequence[Strand], neighbours: Neighbours, found: float, most: float
) -> float:
    """A ratio may peak between two nodes. What finer ones still miss falls fourfold a level."""
    for level in (7, 4, 2):
        if (finer := _added(strands, neighbours, level, limits.DEPTH, most)) is not None:
            return found if finer - found < 1e-9 else finer + (finer - found) / 2**level
    return found


def _added(
    strands: Sequence[Strand],
    neighbours: Neighbours,
    level: int,
    depth: float,
    most: float = limits.CHANNEL_CELLS,
) -> float | None:
    """For each pair, the largest ratios of the strands add up."""
    pairs = neighbours.pairs(strands, depth) if len(strands) > 1 else np.zeros((0, 2), np.intp)
    if isinstance(pairs, Refusal):
        return None
    totals, terms = np.zeros(len(pairs)), 0
    for strand in strands:
        if isinstance(table := strand.chances(strand.rows, level, depth, most), Refusal):
            return None
        if len(strands) == 1:
            blocks = slices(table.logs.shape[1], 8 * BLOCK // len(strand.row_of))
            return strand.count * max(
                neighbours.widest(table.logs[strand.row_of, b]) for b in blocks
            )
        if (terms := terms + len(pairs) * table.logs.shape[1]) > 25 * most:
            return None
        for block in slices(len(pairs), BLOCK // table.logs.shape[1]):
            first, second = table.logs[strand.row_of[pairs[block].T]]
            totals[block] += strand.count * np.fmax.reduce(first - second, axis=1)
    return float(totals.max(initial=0))
