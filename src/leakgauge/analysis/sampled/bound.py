"""The 95% lower bound and the p-value, from the learners and the test of ranks together."""

import math
from typing import NamedTuple

from scipy.special import ndtr, ndtri, rel_entr

from leakgauge.learners.folds import Marks, mean_of

_LEAST_P = 1e-12
"""A normal approximation says nothing further out in its tail."""
_LEARNER_RISK, _RANK_RISK = 0.04, 0.01
"""How the learners and the test of ranks share the 5% chance of a bound that is too high."""


class Bound(NamedTuple):
    """In nats. `is_measured` says that the learners alone are sure of a leak."""

    lower: float
    p_value: float
    is_measured: bool


def bound_of(marks: Marks, rank_p: float) -> Bound:
    count, (safe, error) = len(marks.bounded), mean_of(marks.bounded)
    safe = min(safe, marks.learning.mean())
    safe -= 2 * math.log(count) / count  # for rare, costly rows not drawn
    learner_p = ndtr(-safe / error) if error else safe <= 0
    p_value = min(1.0, 0.05 * min(learner_p / _LEARNER_RISK, rank_p / _RANK_RISK))
    measured = float(safe + ndtri(_LEARNER_RISK) * error)
    lower = max(measured, _least_leak(rank_p, count))
    return Bound(lower, max(float(p_value), _LEAST_P), measured > 0)


def _least_leak(p: float, count: int) -> float:
    """The nats below which a p so small has less than `_RANK_RISK` of a chance.

    By data processing, count * leak >= KL(an event's chance || its chance with no leak).
    """
    p = min(max(p, _LEAST_P**2), _RANK_RISK)
    return float(rel_entr([_RANK_RISK, 1 - _RANK_RISK], [p, 1 - p]).sum() / count)
