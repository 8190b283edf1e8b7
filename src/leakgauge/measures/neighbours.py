"""The pairs of a secret's values that epsilon compares, and those of them that can be the worst."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.inference import Refusal, Secret, Strand
from leakgauge.model.scenario import TRUTH
from leakgauge.numerics import EPS, Floats, Ints, distinct, finite_or_zero, ranges


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The places of the possible `values`. Each one's neighbours above it run up to its `last`."""

    values: Ints
    last: Ints

    @staticmethod
    def of(secret: Secret, distance: float | None) -> "Neighbours":
        values = np.flatnonzero(secret.logs[TRUTH] > -np.inf)
        if distance is None:
            return Neighbours(values, np.full(len(values), len(values) - 1))
        numbers = secret.parts[0][values]
        rounding = np.minimum(1e-9 * distance + 8 * EPS * np.abs(numbers), 0.25)
        return Neighbours(
            values, np.searchsorted(numbers, numbers + distance + rounding, "right") - 1
        )

    @property
    def are_none(self) -> bool:
        return bool((self.last == np.arange(len(self.last))).all())

    @property
    def are_all(self) -> bool:
        return bool(self.last[0] == self.last[-1])

    @property
    def are_chained(self) -> bool:
        """Whether steps between neighbours lead from any value to any other."""
        return bool((self.last[:-1] >= np.arange(1, len(self.last))).all())

    def extremes(self, of_values: Floats) -> tuple[Floats, Floats]:
        """The least and the most row in each longest run of values that are all neighbours."""
        low = high = of_values[self.values]
        if self.are_all:
            return low.min(axis=0, keepdims=True), high.max(axis=0, keepdims=True)
        starts = np.flatnonzero(np.diff(self.last, prepend=-1))
        lengths, least, most = self.last[starts] + 1 - starts, low[starts], high[starts]
        for span in 2 ** np.arange(1, int(lengths.max()).bit_length()):  # two spans cover a run
            low = np.minimum(low[: -span // 2], low[span // 2 :])
            high = np.maximum(high[: -span // 2], high[span // 2 :])
            a = starts[fits := lengths // span == 1]
            b = self.last[a] + 1 - span
            least[fits], most[fits] = np.minimum(low[a], low[b]), np.maximum(high[a], high[b])
        return least, most

    def widest(self, logs: Floats, depth: float = np.inf) -> float:
        """The largest log ratio, among the outcomes with a chance above exp(-depth)."""
        low, high = self.extremes(logs)
        return float((high - low).max(where=high > -depth, initial=0))

    def differ_in(self, strand: Strand) -> bool:
        return self.widest(strand.row_of.astype(float)) > 0

    def pairs(self, strands: Sequence[Strand], depth: float) -> Ints | Refusal:
        """[pairs, 2] in both orders, but for those that another pair repeats or outdoes."""
        rows = np.array([strand.row_of for strand in strands])
        first, kind_of = distinct([rows.T], rows.shape[1])
        found: Ints | Refusal
        if len(first) > 2 and (order := _common_order(strands, first, depth)) is not None:
            ranks = np.argsort(order)[kind_of].astype(float)
            found = order[_outermost(*(x.astype(np.intp) for x in self.extremes(ranks)))]
        elif isinstance(found := self._of_kinds(kind_of), Refusal):
            return found
        found = first[found[found[:, 0] != found[:, 1]]]
        return np.vstack([found, found[:, ::-1]])

    def _of_kinds(self, kind_of: Ints) -> Ints | Refusal:
        kinds, counts = kind_of[self.values], self.last - np.arange(len(self.last))
        if self.are_all:
            kinds = np.unique(kinds)
            counts = np.arange(len(kinds))[::-1]
        if 2 * counts.sum() > limits.NEIGHBOUR_PAIRS:
            return Refusal(
                f"it has {2 * counts.sum():,} pairs of values, and the limit is "
                f"{limits.NEIGHBOUR_PAIRS:,}."
            )
        lower, offset = ranges(counts)
        found = np.sort(np.column_stack([kinds[lower], kinds[lower + 1 + offset]]))
        return found if self.are_all else found[distinct(found.T, len(found))[0]]


def _outermost(low: Ints, high: Ints) -> Ints:
    """The intervals [intervals, 2] that lie inside no other."""
    order = np.lexsort([-high, low])
    is_new = np.diff(np.maximum.accumulate(high[order]), prepend=-1) > 0
    return np.column_stack([low, high])[order[is_new]]


def _common_order(strands: Sequence[Strand], values: Ints, depth: float) -> Ints | None:
    """One in which every strand has a monotone likelihood ratio.

    The best tests are then thresholds, whose power grows along the order. So two values are never
    easier to tell apart than two that enclose them, alone or beside other strands.
    """
    ranks = []
    for strand in strands:
        if (own := _ranks(strand, depth)) is None:
            return None
        ranks.append(own[strand.row_of[values]])
    signs = [1 if np.dot(own - own.mean(), ranks[0]) >= 0 else -1 for own in ranks]
    signed = np.array(signs)[:, None] * ranks
    order = np.argsort(signed.sum(axis=0), kind="stable")
    return order if (np.diff(signed[:, order]) >= 0).all() else None


def _ranks(strand: Strand, depth: float) -> Ints | None:
    """Each row's place, if the ratio of each to the one before rises along the outcomes."""
    if len(strand.rows) <= 2:
        return strand.rows
    if (logs := strand.outline(depth)) is None:
        return None
    is_possible = logs > -np.inf
    rows, first = np.arange(len(logs)), is_possible.argmax(axis=1)
    last = logs.shape[1] - 1 - is_possible[:, ::-1].argmax(axis=1)
    order = np.lexsort([logs[rows, last] - logs[rows, first], last, first])
    logs = logs[order]
    rounding = 32 * EPS * (1 + np.abs(finite_or_zero(logs)))
    ratios, rounding = np.diff(logs, axis=0), rounding[1:] + rounding[:-1]
    if (ratios + rounding < np.fmax.accumulate(ratios - rounding, axis=1)).any():
        return None
    return np.argsort(order)
