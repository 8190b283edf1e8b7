"""The variance of a sum of draws that come in independent pairs.

Each stratum has two draws, of `twins` outcomes each. Plain draws are all independent. Steered ones
are so only by whole runs of strata: the first draws of a run, and its second draws.
"""

import numpy as np
from scipy.special import stdtrit

from leakgauge.numerics import Floats, finite_or_zero, quiet

_FEWEST = 3
"""Degrees of freedom. One large draw makes them seem fewer than they are."""
_MOST_GAIN = 12
"""In variance. What is left past that comes from outcomes so rare that a round may show none."""


def pair_differences(values: Floats, twins: int, run: int = 1) -> Floats:
    """For each row and each run, its first draws less its second."""
    draws = values if twins == 1 else values[:, ::2] + values[:, 1::2]
    differences = draws[:, ::2] - draws[:, 1::2]
    return differences if run == 1 else _by_run(differences, run)


def _by_run(values: Floats, run: int) -> Floats:
    return np.asarray(values.reshape(len(values), -1, run).sum(axis=2))


def run_sums(values: Floats, twins: int, run: int) -> Floats:
    """[3, rows], over the runs: the variances that plain draws would have, and the squares of those
    and of the runs' own."""
    differences = pair_differences(values, twins)
    plain, own = _by_run(np.square(differences), run), np.square(_by_run(differences, run))
    return np.array([x.sum(axis=1) for x in (plain, np.square(plain), np.square(own))])


@quiet
def allowance(variance: Floats, sums: Floats, unseen: Floats | float) -> Floats:
    """What to add to the variance that runs show, given their `run_sums`.

    It may rest on a few runs, which calls for Student's t. The halves of one or two runs often
    agree by luck, so there it keeps close to the variance of plain draws. `unseen` is the variance
    that those allow for an outcome that did not come up. It stays where the draws all but agree,
    and elsewhere gets the share that it would have in their variance.
    """
    plain = sums[0]
    runs = finite_or_zero(np.square([plain, variance]) / sums[1:])
    widened = variance * (stdtrit(np.maximum(runs.min(axis=0), _FEWEST), 0.975) / 1.96) ** 2
    widened = np.maximum(widened, plain / np.clip(runs[0] ** 2, 1, _MOST_GAIN))
    share = np.fmin(widened / (plain + unseen) + (unseen / (plain + unseen)) ** 2, 1)
    return np.asarray(widened - variance + share * unseen)


def variance_of_sum(values: Floats, twins: int, run: int, unseen: float) -> float:
    """That of all rows together, which are independent."""
    variance = np.square(pair_differences(values, twins, run)).sum()
    if run == 1:
        return float(variance + unseen)
    return float(variance + allowance(variance, run_sums(values, twins, run).sum(axis=1), unseen))
