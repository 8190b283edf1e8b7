"""Observations in forms that do not depend on their units."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from leakgauge import limits
from leakgauge.numerics import Floats, Ints, Mask, Values, distinct, is_text

Singles: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Features:
    """`standard` and `ranks` are [rows, features]; `identity` numbers the distinct observations.

    `sources` gives the column from which each feature comes.
    """

    standard: Singles
    ranks: Singles
    identity: Ints
    sources: Ints

    def __len__(self) -> int:
        return len(self.identity)

    def __getitem__(self, rows: Ints | Mask | slice) -> "Features":
        return Features(self.standard[rows], self.ranks[rows], self.identity[rows], self.sources)

    def only(self, columns: Collection[int], identity: Ints) -> "Features":
        """The features of some columns, which tell the rows apart as `identity` does."""
        kept = np.flatnonzero(np.isin(self.sources, list(columns)))
        if not len(kept):
            return Features.of([np.zeros(len(self))])
        standard, ranks = self.standard.take(kept, axis=1), self.ranks.take(kept, axis=1)
        return Features(standard, ranks, identity, self.sources[kept])

    @cached_property
    def scores(self) -> Singles:
        """Normal scores, which no monotone rescaling moves. A label's 0 and 1 stay as they are."""
        return np.where(self.ranks % 1 == 0, self.ranks, ndtri(self.ranks))

    @staticmethod
    def of(columns: list[Values]) -> "Features":
        """No secret is looked at, so doing this before the folds are cut leaks nothing."""
        standard, ranks = [], []
        sources: list[int] = []
        for place, column in enumerate(columns):
            levels, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
            if is_text(column):
                common = np.argsort(-counts, kind="stable")[:-1][: limits.OBSERVED_LABELS]
                ranks += [(codes == level).astype(np.float32) for level in common]
                standard += [_standardised(1.0 * (codes == level)) for level in common]
            elif len(levels) > 1:
                middles = (np.cumsum(counts) - counts / 2) / len(column)
                ranks.append(middles[codes].astype(np.float32))
                low, high = np.quantile(column, [0.002, 0.998], method="nearest")
                standard.append(_standardised(np.clip(column, low, high) if low < high else column))
            sources += [place] * (len(ranks) - len(sources))
        nothing = [np.zeros(len(columns[0]), np.float32)]
        identity = distinct(columns, len(columns[0]))[1]
        return Features(
            np.array(standard or nothing).T.copy(),
            np.array(ranks or nothing).T.copy(),
            identity,
            np.array(sources or [0]),
        )


def _standardised(column: Floats) -> Singles:
    column = column / np.abs(column).max()  # so that squares neither overflow nor vanish
    return np.asarray((column - column.mean()) / column.std(), np.float32)
