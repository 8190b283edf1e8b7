"""What is learnt from only some of the observed columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakgauge.learners.features import Features
from leakgauge.learners.folds import FOLDS, PRIOR_ALONE, Fold, Secrets, is_held, mean_of
from leakgauge.learners.order import fingerprints
from leakgauge.learners.screening import strengths
from leakgauge.numerics import Floats, Values
from leakgauge.parallel.workers import Workers

Part = frozenset[int]
"""Some columns, by their places."""
_CLOSE = 0.02
_FITS, _AMPLE_ROWS = 10, 3000
"""Each part gets one fold, and more while the fits and its held-out rows stay below these."""


class Share(NamedTuple):
    """In nats. `gap_error` is that of its difference from what all columns teach."""

    value: float
    error: float
    gap_error: float


@dataclass(frozen=True, eq=False)
class Parts:
    """`whole` has the k that all columns gave each row, fold after fold, mostly by the `winner`."""

    x: Features
    columns: list[Values]
    secrets: Secrets
    whole: Floats
    winner: str

    def strengths(self) -> Floats:
        """Of each column, in the rows that train the first fold, so that its test stays fair."""
        train, found = ~is_held(len(self.x), 0), np.zeros(len(self.columns))
        np.maximum.at(
            found, self.x.sources, strengths(self.x[train], self.secrets[train].targets())
        )
        return found

    def learnt(self, parts: Sequence[Part], most_folds: int, workers: Workers) -> dict[Part, Share]:
        wanted = list(dict.fromkeys(parts))
        affordable = min(_FITS // max(len(wanted), 1), _AMPLE_ROWS * FOLDS // len(self.x))
        folds = int(np.clip(affordable, 1, most_folds))
        tasks = [(part, fold) for part in wanted for fold in range(folds)]
        found = iter(workers.here(self._fitted, tasks, "columns", self.x.ranks.size))
        return {
            part: self._share(np.hstack([next(found) for _ in range(folds)])) for part in wanted
        }

    def _fitted(self, task: tuple[Part, int]) -> Floats:
        part, number = task
        if len(part) == 1:
            prints = self._prints(part)
        else:
            prints = self._all_prints - self._prints(frozenset(range(len(self.columns))) - part)
        x = self.x.only(part, np.unique(prints, return_inverse=True)[1])
        fold = Fold(x, self.secrets, number)
        if len(part) > 1 and self.winner != PRIOR_ALONE:
            # No part teaches more than the whole: if the winner still gets there, none does better.
            own = fold.marked([self.winner])[1].learning
            start = np.count_nonzero(np.arange(len(x)) % FOLDS < number)
            gap, error = mean_of(self.whole[start : start + len(own)] - own)
            if gap <= max(error, _CLOSE * self.whole.mean()):
                return own
        return fold.marked(self.secrets.learners(x, is_quick=True))[1].learning

    def _prints(self, part: Part) -> NDArray[np.uint64]:
        nothing = np.zeros(len(self.x), np.uint64)
        return sum((fingerprints(self.columns[place], place) for place in part), nothing)

    @cached_property
    def _all_prints(self) -> NDArray[np.uint64]:
        return self._prints(frozenset(range(len(self.columns))))

    def _share(self, own: Floats) -> Share:
        """The whole is a control variate: known on every row, it tells how lucky these were."""
        beside = self.whole[: len(own)]
        covariance = np.cov(own, beside)
        slope = float(np.clip(covariance[0, 1] / (covariance[1, 1] or 1), 0, 1))
        (rest, rest_error), (whole, error) = mean_of(own - slope * beside), mean_of(self.whole)
        return Share(
            rest + slope * whole,
            float(np.hypot(rest_error, slope * error)),
            float(np.hypot(rest_error, (1 - slope) * error)),
        )
