"""Pool neighbouring readings that tell nearly the same, for a sum with corners.

With several continuous readings the corners of a maximum lie on surfaces, which no panel's edge can
follow. Halving all panels then spends most nodes on tails, and on stretches where no likelihood
ratio changes. A pool's chances are those of its nodes together, so it is a coarser reading.
"""

import numpy as np

from leakgauge.inference.grid.evidence import Alphabet
from leakgauge.numerics import Floats, Ints, finite_or_zero, logsumexp

FIRST_LEVEL = 7
"""That of the nodes which are pooled first."""
MOST_ENTRIES = 4_000_000
"""In the table of those."""
_FIRST_POOLS = 1024
"""A corner inside an outermost pool shows at no level, so even the first must be narrow."""


def level_of_nodes(level: int) -> int:
    return FIRST_LEVEL + (level + 1) // 2


def pooled(nodes: Alphabet, level: int) -> Alphabet:
    """Each level about halves the error. No two share their edges, where a corner could hide."""
    starts = _starts(np.vstack(nodes.logs), _FIRST_POOLS * 2 ** (level / 2) + level)
    logs = tuple(np.logaddexp.reduceat(table, starts, axis=1) for table in nodes.logs)
    readings = {name: x[starts] for name, x in nodes.readings.items()}
    return Alphabet(logs, readings, True, np.logaddexp.reduceat(nodes.log_width_of_each, starts))


def _starts(logs: Floats, pools: float) -> Ints:
    """A pool loses about its mass times the square of its length in Hellinger's distance.

    The sum of those losses is least where each pool has the same share of their cube roots.
    """
    log_mass = logsumexp(logs)
    steps = np.diff(finite_or_zero(np.exp((logs - log_mass) / 2)), axis=1)
    mass = np.exp(np.maximum(log_mass[1:], log_mass[:-1]))
    along = np.cumsum(np.append(0, np.cbrt(mass * (steps**2).sum(axis=0))))
    pool = np.floor(finite_or_zero(along / along[-1]) * pools)
    ends_a_support = np.diff(np.isneginf(logs), axis=1).any(axis=0)
    return np.flatnonzero(np.append(True, (np.diff(pool) > 0) | ends_a_support))
