"""Local differential privacy: the largest log-likelihood ratio between two values of a secret."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leakgauge import inference, limits
from leakgauge.inference import Backend, Effort, Estimate, Measure, Query, Ratio, Refusal, Scored
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.numerics import Floats


def _widest_in(scored: Scored, depth: float = np.inf) -> float:
    """Among the outcomes that some value gives with more than exp(-depth)."""
    true = scored.atoms(0, TRUTH)
    logs = true.log_likelihood[true.log_prior > -np.inf]
    top = logs.max(axis=0)
    return float((top - logs.min(axis=0)).max(where=top > -depth, initial=0))


@dataclass(frozen=True)
class _WidestRatio(Measure[float, Estimate]):
    trusted_depth: float
    depth: float = limits.DEPTH

    drawn_from = ()
    is_smooth = settles = False

    def listed(self, scored: Scored, log_weights: Floats) -> float:
        return _widest_in(scored, self.trusted_depth)

    def joined(self, parts: Iterable[float]) -> float:
        return max(parts)

    def summed(self, whole: float) -> Estimate:
        return Estimate.exact(np.array([whole]))


def epsilon(backend: Backend, schedule: Schedule, effort: Effort) -> float | Refusal:
    """On unbounded outcomes, the ratio is followed further and further into the tails."""
    backend, schedule = backend.following(schedule)
    match backend.log_ratio(schedule):
        case Ratio.ADDS_OVER_MEASUREMENTS:
            one = epsilon(backend, Schedule(1), effort)
            return one if isinstance(one, Refusal) else schedule.measurements * one
        case Ratio.ZERO:
            return 0.0
        case Ratio.UNBOUNDED:
            return np.inf
    hidden, widest = backend.depths[TRUTH], -np.inf
    for depth in (limits.DEPTH, 4 * limits.DEPTH, 16 * limits.DEPTH):
        if hidden < 4 * depth:
            return Refusal("it must reach further into the tails than hidden outputs are followed.")
        measure = _WidestRatio(depth=depth, trusted_depth=depth if hidden < np.inf else np.inf)
        if isinstance(
            found := inference.attempt(backend, Query(measure, schedule, effort)), Refusal
        ):
            return found
        before, widest = widest, float(found.mean[0])
        if widest == np.inf or widest - before < 1e-9:
            return widest if widest > 1e-11 else 0.0
    far, further = (_widest_in(backend.tails(depth)) for depth in (1e8, 1e12))
    if further == np.inf and hidden < np.inf:  # the zeros may come from cutting hidden counts off
        far = 0.0
    elif further >= 20 + 10 * far:  # a bounded ratio has levelled off by then
        return np.inf
    if abs(far - widest) < 1e-5:
        return max(far, widest)
    return Refusal(f"it is {max(far, widest):.5g} or more, in the far tails.")
