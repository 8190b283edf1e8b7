"""Leave out the kernels whose posterior mass is provably negligible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.evidence import Evidence, Sums
from leakgauge.inference.grid.screen import Screen
from leakgauge.model.scenario import TRUTH
from leakgauge.numerics import Floats, Ints, logsumexp_by

_NEGLIGIBLE = 1e-13
"""The most posterior mass that the kernels skipped for an outcome can hold together."""
_NEGLIGIBLE_IN_A_DRAW = 1e-6


@dataclass(frozen=True, eq=False)
class Skipping:
    """`least` never exceeds a kernel's log weight in either world.

    `most` is at least its weight in both, and also covers its share of q(o | s) for each s,
    weighted by the true posterior.
    """

    least: Floats
    most: Floats
    spectrum: Direct | None
    """The only output, if a `screen` would pay for it."""
    screen: Screen | None = None

    @staticmethod
    def of(compiled: Compiled) -> "Skipping | None":
        log_p, log_q = (population.log_kernels for population in compiled.populations)
        if not compiled.shares_likelihood or len(log_p) < 64:
            return None
        most = np.maximum(log_p, log_q)
        for secret in compiled.secrets:
            true, believed = secret.over_kernels
            if true is believed:
                continue
            if ((match := believed.find(true)) < 0).any():
                return None  # the data can refute a true value, and any kernel may be the witness
            excess = np.zeros(secret.size)
            np.maximum.at(excess, true.rows, true.logs - believed.logs[match])
            shares = (secret.logs[TRUTH] + excess)[believed.rows] + believed.logs
            most = np.maximum(most, logsumexp_by(believed.columns, shares, len(most)))
        sums = compiled.factors[0].sums if len(compiled.factors) == 1 else None
        spectrum = sums.true if sums and sums.true.is_linear and len(most) >= 512 else None
        return Skipping(np.minimum(log_p, log_q), most - np.log(_NEGLIGIBLE / len(most)), spectrum)

    def screened(
        self, evidence: Sequence[Evidence], near: Ints | None
    ) -> tuple[Ints, Floats] | None:
        """The kernels that pass the screen, and relative scores; None if it cannot be used."""
        if self.screen is None or near is None or not isinstance(sums := evidence[0], Sums):
            return None
        most = self.most + np.log(_NEGLIGIBLE / _NEGLIGIBLE_IN_A_DRAW)
        return self.screen.contenders(sums.values, sums.n, near, self.least, most)

    def thinned(self, logs: Floats) -> tuple[Ints, Floats]:
        """The same, from the scores of all kernels."""
        shifted = logs + self.least[:, None]
        top = shifted.max(axis=0)
        if np.isneginf(top).any():
            top = np.where(np.isneginf(logs.max(axis=0)), np.inf, top)
        margin = np.subtract(logs, top, out=shifted).max(axis=1)
        kept = np.flatnonzero(~(margin + self.most < 0))
        kept = kept if len(kept) else np.arange(1)
        return kept, logs[kept]
