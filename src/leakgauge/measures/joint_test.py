"""The best test against each of several hoaxes, and the best one against all of them at once.

Row 0 is the genuine item, and the others are the hoaxes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.inference import MONTE_CARLO, Estimate, Refusal, Secret, variance_of_sum
from leakgauge.measures.best_test import Roc
from leakgauge.measures.cases import OverTable, Rows, row_sums
from leakgauge.measures.partition import Partition, by_cell
from leakgauge.numerics import Floats, Ints

GAP = 1e-9
_CUTS = 200
_FEW_ENTRIES = 20_000
_HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


@dataclass(frozen=True, eq=False)
class Test:
    partition: Partition
    cells: Ints
    rejects: Floats
    """Its chance in each cell."""
    detection: float
    most: float
    """No test detects more."""
    dual: Floats
    """The test rejects where dual @ likelihoods is positive."""

    @property
    def doubt(self) -> float:
        """How much more another test might detect, where that is worth saying."""
        return gap if (gap := self.most - self.detection) > 100 * GAP else 0.0


def joint_test(table: Floats, rate: float, enough: float = 1, cells: Ints | None = None) -> Test:
    """It stops once it detects `enough`. Given first `cells`, its partition is of no use."""
    partition, most = Partition(), 1.0
    cells = np.zeros(table.shape[1], int) if cells is None else cells
    for _ in range(_CUTS):
        rejects, detection, dual = _on_cells(by_cell(table, cells), rate)
        # No test beats the best one against a mixture, which also shows where to cut.
        (power,), (slope,) = _best_against(dual[1:] @ table[1:], table[0], np.array([rate]))
        most = min(most, float(power))
        sharp = np.append(-slope, dual[1:]) if rate else np.append(-1e100, 0 * dual[1:] + 1)
        test = Test(partition, cells, rejects, detection, max(most, detection), sharp)
        if detection >= min(most - GAP, enough):
            break
        for weights in (sharp, dual):
            partition, cells = partition.cut(-weights, table, cells)
        if cells.max() + 1 == len(rejects):
            break
    return test


def _best_against(hoax: Floats, genuine: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """The power at each rate, and the likelihood ratio from which the test rejects."""
    matters = hoax > 1e-12 * genuine  # the others add nothing, so they need no sorting
    hoax, genuine = np.append(hoax[matters], 0), np.append(genuine[matters], 1)
    powers, slopes = Roc(np.log(hoax / genuine), genuine, hoax).at(rates)
    return powers, np.minimum(slopes, 1e100)


def _on_cells(table: Floats, rate: float) -> tuple[Floats, float, Floats]:
    """HiGHS drops small coefficients, so the false alarms are counted in units of the rate."""
    from scipy.optimize import linprog  # slow to import, and one hoax never needs it

    genuine, hoaxes = table[0], table[1:]
    room = np.where(genuine > rate, rate / genuine, 1.0)
    alarms = np.append(genuine * room / (rate or 1), 0)
    found = linprog(
        np.append(np.zeros(len(room)), -1),
        np.vstack([alarms, np.column_stack([-hoaxes * room, np.ones(len(hoaxes))])]),
        np.append(1, np.zeros(len(hoaxes))),
        bounds=[*((0, 1 + (x < 1)) for x in room), (0, 2)],
        options=_HIGHS,
    )
    rejects, prices = np.clip(found.x[:-1] * room, 0, 1), np.maximum(-found.ineqlin.marginals, 0)
    rejects[genuine > 0] *= min(1, rate / max(genuine @ rejects, 1e-300))
    dual = np.append(-prices[0] / (rate or 1), prices[1:]) / prices[1:].sum()
    return rejects, float((hoaxes @ rejects).min()), dual


class JointTest(OverTable[Estimate]):
    """Its numbers: the joint detection at the first rate, then each hoax's own at each rate."""

    may_steer = True

    def __init__(self, hoaxes: int, rates: Floats) -> None:
        super().__init__(Rows(1 + hoaxes))
        self.rates = rates

    def summed(self, whole: Floats) -> Estimate | Refusal:
        if refusal := self.unresolved(whole.sum(axis=1)):
            return refusal
        powers, slopes = self._each(whole)
        detection, _, doubt = self._joint(whole, powers[:, 0], slopes[:, 0])
        errors = np.append(doubt, 0 * powers)
        return Estimate.exact(np.append(detection, powers)).widened(errors)

    def _each(self, table: Floats) -> Floats:
        """The powers and the slopes of their curves, [hoaxes, rates]."""
        return np.swapaxes([_best_against(hoax, table[0], self.rates) for hoax in table[1:]], 0, 1)

    def _joint(self, table: Floats, powers: Floats, slopes: Floats) -> tuple[float, Floats, float]:
        """The detection, its dual and its doubt. The hardest hoax's test often does for all."""
        hardest, rate = 1 + int(powers.argmin()), float(self.rates[0])
        order = np.argsort(-table[hardest] / table[0])
        genuine = table[0, order]
        rejects = np.clip((rate - (genuine.cumsum() - genuine)) / genuine, 0, 1)
        rejects = np.where(genuine > 0, rejects, 1)[np.argsort(order)]
        if (table[1:] @ rejects).min() >= powers.min() - GAP:
            dual = np.zeros(len(table))
            dual[[0, hardest]] = -slopes[hardest - 1], 1
            return float(powers.min()), dual, 0.0
        cells = np.arange(table.shape[1]) if table.size <= _FEW_ENTRIES else None
        test = joint_test(table, rate, cells=cells)
        return test.detection, test.dual, test.doubt

    def sampled(self, wholes: Sequence[Floats], draws: int, run: int) -> Estimate:
        """As in `BestTest`, the errors are those of the dual, which is a plain mean."""
        table = wholes[0] / row_sums(wholes[0])
        powers, slopes = self._each(table)
        detection, dual, _ = self._joint(table, powers[:, 0], slopes[:, 0])

        def variance(hoax: Floats, slope: float, power: float, rate: float) -> float:
            genuine = table[0] * slope if rate else np.where(table[0] > 0, hoax, 0)
            effects = np.maximum(hoax - genuine, 0) - power * hoax + rate * genuine
            # If all draws agree, the next may not.
            unseen = float(np.square(hoax).sum() if hoax.any() else 1) ** 2
            return variance_of_sum(effects[None], len(hoax) // draws, run, unseen)

        mixture = dual[1:] @ table[1:] / dual[1:].sum()
        variances = [variance(mixture, -dual[0], detection, self.rates[0])]
        for hoax, *own in zip(table[1:], slopes, powers, strict=True):
            variances += [variance(hoax, *each) for each in zip(*own, self.rates, strict=True)]
        return Estimate(np.append(detection, powers), np.array(variances), MONTE_CARLO)

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        return 1 - mean
