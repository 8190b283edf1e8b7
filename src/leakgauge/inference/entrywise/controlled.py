"""A sampled measure, less the noise that it shares with a number that is known exactly."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from leakgauge.inference.estimate import Estimate
from leakgauge.inference.mean import Mean, Tally
from leakgauge.inference.measure import Measure, Weights
from leakgauge.inference.scored import Scored, Secret
from leakgauge.numerics import Floats, finite_or_zero


class Controlled(Measure[Tally, Estimate]):
    """The outcomes are scored for one more secret, whose numbers are `known`."""

    def __init__(self, measure: Mean, known: Floats) -> None:
        self.measure, self.known, self.watched = measure, known, measure.watched

    def listed(self, scored: Scored, log_weights: Floats) -> Tally:
        return self.measure.listed(scored, log_weights)

    def drawn(self, scored: Scored, weights: Weights) -> Tally:
        return self.measure.drawn(scored, weights)

    def joined(self, parts: Iterable[Tally]) -> Tally:
        return self.measure.joined(parts)

    def summed(self, whole: Tally) -> Estimate:
        return Estimate.exact(whole.mean[: -len(self.known)])

    def sampled(self, wholes: Sequence[Tally], draws: int, run: int) -> Estimate:
        found, count = (
            self.measure.sampled(wholes, draws, run),
            len(wholes[0].mean) - len(self.known),
        )
        mean, covariance = found.mean, found.covariance
        control = count + int(found.stderr[count:].argmax())
        if covariance.ndim == 2 and found.stderr[control] > 1e-9:
            slopes = covariance[control] / covariance[control, control]
            mean = mean - slopes * finite_or_zero(mean[control] - self.known[control - count])
            covariance = covariance - np.outer(slopes, covariance[control])
        kept = covariance[:count, :count] if covariance.ndim == 2 else covariance[:count]
        return replace(found, mean=mean[:count], covariance=kept)

    def least_error(self, secrets: Sequence[Secret], estimate: Estimate) -> Floats:
        return self.measure.least_error(secrets, estimate)
