"""A side that looks its scores up, where a component shows one whole number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.entrywise.leaves import Leaf
from leakgauge.inference.entrywise.side import Code, Reading, Side, over_states, sum_of_rows
from leakgauge.numerics import BLOCK, Floats, Ints, is_text, slices
from leakgauge.parallel.workers import Workers

_DEPTH = 30.0
"""No run draws enough readings to meet one beyond this depth."""
_CELLS = 2**25
_TERMS = 2**29


@dataclass(frozen=True, eq=False)
class Span:
    """The readings that a table covers: so many from each type's lowest."""

    low: Floats
    width: int

    @staticmethod
    def of(drawn: Sequence[Sequence[Leaf]]) -> "Span | None":
        """For readings from the leaves of these worlds."""
        if any(len(leaves) != 1 or not _is_whole(leaves[0]) for leaves in drawn):
            return None
        lows, highs = zip(*(leaves[0].window(_DEPTH) for leaves in drawn), strict=True)
        low = np.floor(np.min(lows, axis=0))
        return Span(low, int((np.ceil(np.max(highs, axis=0)) - low).max()) + 1)

    def pays(self, side: Side, codes: Sequence[Code], readings: float) -> bool:
        """Whether a table is small, and less work than scoring so many readings of a component."""
        rows = self.width * len(self.low)
        cells = rows * side.log_item.shape[3] * (1 + sum(code.size for code in codes))
        is_small = cells <= _CELLS and rows * side.states <= _TERMS
        return is_small and rows <= readings * len(side.types)


def _is_whole(leaf: Leaf) -> bool:
    if leaf.is_random:
        return leaf.family.discrete
    return not (is_text(leaf.args[0]) or (leaf.args[0] % 1).any())


@dataclass(frozen=True, eq=False)
class Tabled(Side):
    span: Span
    tables: dict[Code | None, Floats]
    """[values, types, readings, shared] for each code, and with one value for None."""
    likelihoods: Floats | None
    """[class, item, types and readings, shared], where hidden states would have to be summed."""

    @staticmethod
    def of(side: Side, span: Span, codes: Sequence[Code], workers: Workers) -> "Tabled":
        count = len(span.low)
        keeps = len(side.readout.log_hidden) > 1 and side.log_item.size * span.width <= _CELLS
        step = max(BLOCK // (side.states * span.width), 1)

        def some(types: slice) -> list[Floats]:
            part, found = side.of_types(np.arange(count)[types]), []
            for steps in slices(span.width, BLOCK // (side.states * step)):
                reading = span.low[types] + np.arange(span.width)[steps, None]
                logs = (likelihood := part.likelihood([reading])) + part.spread(part.log_prior)
                by_value = [c.by_value(logs, c.of_states[:, :, None, types]) for c in codes]
                evidence = over_states(by_value[0][None] if codes else logs)
                found.append([evidence[None], *by_value, *[likelihood] * keeps])
            return [np.concatenate(x, axis=-3).swapaxes(-3, -2) for x in zip(*found, strict=True)]

        parts = workers.here(some, slices(count, step), "tabling", BLOCK)
        tables = [
            np.ascontiguousarray(np.concatenate(x, axis=-3)) for x in zip(*parts, strict=True)
        ]
        likelihoods = tables.pop() if keeps else None
        if likelihoods is not None:
            likelihoods = likelihoods.reshape(*likelihoods.shape[:2], count * span.width, -1)
        fields = side.types, side.of_shared, side.log_class, side.log_item, side.readout
        return Tabled(*fields, span, dict(zip([None, *codes], tables, strict=True)), likelihoods)

    def _rows(self, reading: Reading, values: Ints | None = None) -> Ints:
        low, width = self.span.low[self.types], self.span.width
        rows = (reading[0] - low).astype(int)
        np.minimum(rows.view(np.uintp), width - 1, out=rows.view(np.uintp))  # see _DEPTH
        if len(self.span.low) > 1:
            rows += width * self.types
        return rows if values is None else rows + width * len(self.span.low) * values

    def likelihood(self, reading: Reading) -> Floats:
        if self.likelihoods is None:
            return super().likelihood(reading)
        return self.likelihoods.take(self._rows(reading), axis=2)

    def evidence(self, reading: Reading, code: Code | None, values: Ints | None) -> Floats:
        if not reading or (table := self.tables.get(code)) is None:
            return super().evidence(reading, code, values)
        return table.reshape(-1, table.shape[-1]).take(self._rows(reading, values), axis=0)

    def by_value(self, reading: Reading, code: Code) -> Floats:
        if not reading or (table := self.tables.get(code)) is None:
            return super().by_value(reading, code)
        return table.reshape(code.size, -1, table.shape[-1]).take(self._rows(reading), axis=1)

    def total(
        self, reading: Reading, code: Code | None = None, values: Ints | None = None
    ) -> Floats:
        if not reading or (table := self.tables.get(code)) is None:
            return super().total(reading, code, values)
        return sum_of_rows(table, self._rows(reading, values))
