"""The measures that fit the least leaky light, and that judge a light on other outcomes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from leakgauge.inference import MONTE_CARLO, Estimate, Kind, Refusal, Scored
from leakgauge.measures.cases import OverTable, Rows, row_sums
from leakgauge.measures.joint_test import Test
from leakgauge.measures.least_light import Fit, Programme, least_light
from leakgauge.measures.pass_rates import Rates, Rejections
from leakgauge.measures.rejection import Rejection
from leakgauge.numerics import Floats

SETTLING = 0.5
"""The factor on a fit's numbers. It keeps the solver's noise below what the engine settles."""
_GAP = 1e-7
_FINE = 6e-3
"""About the most that one node of a continuous reading may hold."""
_MARGIN = 1.5
"""In binomial errors, which overstate those of stratified, weighted draws."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(Estimate):
    """Its numbers, times `SETTLING`: the light's total, the shortfall in joint detection, and a
    sign of how coarse the nodes of a continuous reading are."""

    table: Floats
    fit: Fit | Test | None = None
    """None for drawn outcomes, which are fitted once there are enough."""
    readings: Floats | None = None
    """Each listed outcome's mean of the one reading; for a node, where its stretch starts."""


class LeastLight(OverTable[Fitted]):
    """On a continuous reading, a light keeps each node's chance over a stretch as long as its
    weight. The error in its rates then falls with the square of the step."""

    def __init__(self, rows: Rows, programme: Programme, kinds: Mapping[str, Kind]) -> None:
        super().__init__(rows)
        numbers = [name for name, kind in kinds.items() if not (kind.length or kind.text)]
        self.reading = numbers[0] if len(numbers) == len(kinds) == 1 else ""
        self.programme = programme
        self.is_continuous = any(kind.continuous for kind in kinds.values())

    def listed(self, scored: Scored, log_weights: Floats) -> Floats:
        """The table, and below it the readings and their weights."""
        means = scored.means().get(self.reading) if self.reading else None
        readings = np.full(scored.count, np.nan) if means is None else means[:, 0]
        widths = np.exp(log_weights + scored.log_widths())
        table = np.vstack([self.rows.listed(scored, log_weights), readings, widths])
        return table.compress(table[:-2].any(axis=0), axis=1)

    def summed(self, whole: Floats) -> Fitted | Refusal:
        if self.is_continuous:  # far out, the engine leaves the lighter nodes out first
            density = whole[:-2].max(axis=0) / whole[-1]
            whole = whole.compress(density * np.median(whole[-1]) > 1e-15, axis=1)
        table, (x, weights) = whole[:-2], whole[-2:]
        readings = None if np.isnan(x).any() else x
        if self.is_continuous and (readings := _stretches(x, weights)) is None:
            reason = "a light on continuous readings is exact only if it needs just one mean."
            return Refusal(reason, is_of_size=False)
        if refusal := self.unresolved(table.sum(axis=1)):
            return refusal
        coarseness = table.max() / _FINE * self.is_continuous
        if coarseness > 8:  # too soon to be worth a fit, and it must not seem to have settled
            return Fitted.exact(np.array([0, 0, float(len(whole[0]))]), table=table)
        fit = _fitted_to(table, self.programme, _GAP)
        short = self.programme.detection - fit.detection if isinstance(fit, Test) else 0
        mean = SETTLING * np.array([0 if isinstance(fit, Test) else fit.total, short])
        return Fitted.exact(
            np.append(mean, 2.5e-7 * coarseness), table=table, fit=fit, readings=readings
        )

    def sampled(self, wholes: Sequence[Floats], draws: int, run: int) -> Fitted:
        return Fitted(np.zeros(3), np.zeros(3), MONTE_CARLO, table=wholes[0])


def _stretches(means: Floats, weights: Floats) -> Floats | None:
    """Where each node's starts; None if they are not the nodes of one line. The weights may be
    those of a sum of several readings."""
    if not (np.diff(means) > 0).all():
        return None
    steps, pairs = np.diff(means), weights[:-1] + weights[1:]
    lengths, found = weights / max(round(np.median(pairs / 2 / steps)), 1), []
    gaps = 1 + np.flatnonzero(steps > lengths[:-1] + lengths[1:])
    for x, own in zip(np.split(means, gaps), np.split(lengths, gaps), strict=True):
        # Each node lies in its stretch, and a symmetric rule leaves as much room on either side.
        starts = own.cumsum() - own
        low, high = (x - starts - own).max(), (x - starts).min()
        if low > high + 1e-9 * (means[-1] - means[0]):
            return None
        found.append(starts + (low + high) / 2)
    return np.hstack(found)


def fitted_to_draws(table: Floats, programme: Programme, gap: float) -> Fit | Test:
    """If it can, it meets the requirements by a margin, so that it does so on other draws too."""
    noise = _MARGIN * np.linalg.norm(
        (items := table[: programme.prior_row]) / row_sums(items), axis=1
    )
    alarm, miss = (
        max(rate - error * math.sqrt(rate * (1 - rate)), rate / 2)
        for rate, error in (
            (programme.false_alarm, noise[0]),
            (1 - programme.detection, noise[1:].max()),
        )
    )
    fit = _fitted_to(table, replace(programme, false_alarm=alarm, detection=1 - miss), gap)
    if isinstance(fit, Test):
        return _fitted_to(table, programme, gap)
    weights = fit.bound.weights
    slack = weights[0] * (alarm - programme.false_alarm)
    slack += weights[1 : programme.prior_row].sum() * (1 - programme.detection - miss)
    return replace(fit, bound=replace(fit.bound, offset=fit.bound.offset - slack))


def _fitted_to(table: Floats, programme: Programme, gap: float) -> Fit | Test:
    """Its partition is for likelihoods as they are, whatever each row's weights came to."""
    sums = row_sums(table)
    fit = least_light(table / sums, programme, gap)
    weights = tuple(own / sums[: len(own), 0] for own in fit.partition.weights)
    return replace(fit, partition=replace(fit.partition, weights=weights))


def _figures(programme: Programme, passes: Floats, doubt: float | None) -> Floats:
    """The total, the completeness, and each hoax's detection.

    Given the genuine items' mean `doubt` about the light, the total is the most that it can be:
    that of an inspector whose secret is the whole outcome.
    """
    total = programme.total(passes)
    if doubt is not None:
        total += max(float(entr(passes[0]) + entr(1 - passes[0])) - doubt, 0)
    return np.hstack([total, passes[0], 1 - passes[1 : programme.prior_row]])


class OwnLight(Rejections):
    """Those figures for a protocol's own rule."""

    def __init__(
        self, rows: Rows, rejection: Rejection, programme: Programme, at_most: bool
    ) -> None:
        super().__init__(rows, rejection)
        self.programme, self.at_most = programme, at_most

    def figures(self, rates: Floats) -> Floats:
        return _figures(self.programme, 1 - rates[:, 0], 0 if self.at_most else None)


class FittedLight(Rates):
    """The same for a fitted light, and last the fit's bound on the least total."""

    watched = slice(-1)

    def __init__(self, rows: Rows, fit: Fit, programme: Programme, at_most: bool) -> None:
        self.rows, self.fit, self.programme, self.at_most = rows, fit, programme, at_most

    def on(self, table: Floats) -> Floats:
        """The figures, from all listed outcomes."""
        return self.figures((table @ self._scores(table).T / row_sums(table)).clip(0, 1))

    def scores(self, scored: Scored, table: Floats) -> Floats:
        return self._scores(table)

    def _scores(self, table: Floats) -> Floats:
        passes = self.fit.passes[self.fit.partition.cells_of(table)]
        doubt = entr(passes) + entr(1 - passes)
        return np.array([passes, doubt, self.fit.bound.weights @ table < 0])

    def figures(self, rates: Floats) -> Floats:
        passes, doubts, gains = rates.T
        own = _figures(self.programme, passes, doubts[0] if self.at_most else None)
        return np.append(own, self.fit.bound.offset + self.fit.bound.weights @ gains)
