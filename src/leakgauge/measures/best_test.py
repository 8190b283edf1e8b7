"""The power of the best test between a genuine item and a hoax, at some false-alarm rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from leakgauge import limits
from leakgauge.inference import (
    MONTE_CARLO,
    Estimate,
    Refusal,
    Scored,
    Secret,
    Weights,
    variance_of_sum,
)
from leakgauge.measures.channel import OverChannel
from leakgauge.model.scenario import HOAX, TRUTH
from leakgauge.numerics import Floats, finite_or_zero

ROC_RATES = np.unique(np.concatenate([np.geomspace(1e-4, 1, 81), np.linspace(0, 1, 51)]))


class Roc:
    """The Neyman-Pearson test: reject the outcomes in order of their likelihood ratio."""

    def __init__(self, log_ratios: Floats, genuine: Floats, hoax: Floats) -> None:
        order = np.argsort(-log_ratios)
        self.log_ratios = log_ratios[order]
        self.alarms, self.detections = (np.append(0, np.cumsum(x[order])) for x in (genuine, hoax))

    def at(self, rates: Floats) -> tuple[Floats, Floats]:
        """The power at each false-alarm rate, and the curve's slope there."""
        last = len(self.log_ratios) - 1
        index = np.minimum(np.searchsorted(self.alarms, rates, side="right") - 1, last)
        index = np.where(rates > 0, index, min(np.isposinf(self.log_ratios).sum(), last))
        share = (rates - self.alarms[index]) / np.diff(self.alarms)[index]
        gain = np.clip(np.nan_to_num(share), 0, 1) * np.diff(self.detections)[index]
        power = self.detections[index] + gain
        return np.clip(power, rates, 1), np.exp(np.minimum(self.log_ratios[index], 700))


@dataclass(frozen=True, eq=False, kw_only=True)
class Power(Estimate):
    roc: Roc


@dataclass(frozen=True, eq=False)
class BestTest(OverChannel[Power]):
    rates: Floats

    drawn_from = (TRUTH, HOAX)
    most_draws = limits.BEST_TEST_DRAWS
    may_steer = True
    is_smooth = needs_every_value = False

    def too_many(self, outcomes: int) -> Refusal | None:
        fits = outcomes <= limits.SORTED_OUTCOMES
        return None if fits else Refusal.of_sum(np.log10(outcomes), "outcomes to sort")

    def summed(self, whole: Floats) -> Power:
        genuine, hoax = whole[:, 0]
        roc = Roc(hoax - genuine, np.exp(genuine), np.exp(hoax))
        return Power.exact(roc.at(self.rates)[0], roc=roc)

    def drawn(self, scored: Scored, weights: Weights) -> Floats:
        """Each outcome's log-likelihood ratio, and its weight."""
        genuine, hoax = self.log_likelihoods(scored)[:, 0]
        return np.array([hoax - genuine, weights.of_strata * weights.of_tilts])

    def sampled(self, wholes: Sequence[Floats], draws: int, run: int) -> Power:
        """Each world's draws count for both, by their likelihood ratio."""
        ratios, weights = np.stack(wholes, axis=1)
        weights = weights / weights.sum(axis=1, keepdims=True)
        genuine, hoax, twins = expit(-ratios), expit(ratios), weights.shape[1] // draws
        roc = Roc(ratios.ravel(), (weights * genuine).ravel(), (weights * hoax).ravel())
        power, slopes = roc.at(self.rates)
        variance, unseen = np.zeros(len(power)), (0.5 / draws) ** 2  # the next draw may differ
        # The power is the least, over t, of t * rate + sum of max(hoax - t * genuine, 0).
        for place, (rate, slope) in enumerate(zip(self.rates, slopes, strict=True)):
            gain = np.maximum(hoax - slope * genuine, 0) if rate else 1.0 * (genuine == 0)
            centred = weights * (gain - (weights * gain).sum(axis=1, keepdims=True))
            variance[place] = variance_of_sum(centred, twins, run, unseen)
        return Power(power, np.diag(finite_or_zero(variance)), MONTE_CARLO, roc=roc)

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        return 1 - mean
