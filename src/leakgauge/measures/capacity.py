"""Shannon capacity: the most natural learning under any truth."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import xlogy

from leakgauge.measures.channel import Channel, chances_of
from leakgauge.measures.simplex import Problem, maximise
from leakgauge.numerics import Floats, Ints


class _MutualInformation(Problem):
    """`weights` holds each row's negative entropy."""

    def parts(self, r: Floats) -> tuple[float, Floats, Floats]:
        mixed = self.mixed(r)
        gradient = self.weights - self.rows @ np.log(mixed)
        return float(r @ gradient), gradient, 1 / mixed

    def boost(self, gradient: Floats) -> Floats:
        return np.asarray(np.exp(gradient - gradient.max()))  # Blahut-Arimoto

    def on(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows], weights=self.weights[rows])


def capacity(channel: Channel) -> tuple[float, float]:
    """With how much higher it may be."""
    logs = channel.true[channel.true.max(axis=1) > -np.inf]
    rows = chances_of(logs[:, logs.max(axis=0) > -50])
    rows /= rows.sum(axis=1, keepdims=True)
    value, gap = maximise(_MutualInformation(rows, xlogy(rows, rows).sum(axis=1)))
    return max(value, 0.0), gap
