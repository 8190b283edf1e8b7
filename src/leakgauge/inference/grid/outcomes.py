"""Everything that a schedule can show, up to sufficient statistics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leakgauge import limits
from leakgauge.inference.bisection import Line
from leakgauge.inference.estimate import Refusal
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.direct import Direct
from leakgauge.inference.grid.evidence import Alphabet, Evidence, Repeated
from leakgauge.inference.grid.filter import Filter
from leakgauge.inference.grid.instrument import Instrument
from leakgauge.inference.grid.line import GridLine
from leakgauge.inference.grid.nodes import Resolution, Unlistable, too_many
from leakgauge.inference.grid.peaks import curved_names, peaks_of
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.grid.skipping import Skipping
from leakgauge.inference.grid.spaces import HistogramSpace, Space, digits_of, product_size
from leakgauge.inference.summation import Outcomes
from leakgauge.model.scenario import Role, Schedule
from leakgauge.model.stages import LATER_ITEM
from leakgauge.numerics import BLOCK, Floats, Ints, slices

_TO_LIST = 6
"""As many masses as take the time of making one entry of an outcome."""


def _masses(instrument: Instrument) -> int:
    """For one reading. A matrix product costs next to nothing, and a hidden stage about a mass."""
    plain = (x for x in instrument.leaves if not (isinstance(x, Direct) and x.has_products))
    return instrument.breadth * (sum(leaf.width for leaf in plain) + bool(instrument.stages))


class GridOutcomes(Outcomes):
    """The first item's are a product over the factors. The others' are a histogram of those."""

    def __init__(
        self,
        compiled: Compiled,
        schedule: Schedule,
        resolution: Resolution,
        skipping: Skipping | None,
    ) -> None:
        self.compiled, self.skipping, self.warnings = compiled, skipping, resolution.warnings
        if resolution.pooled:  # along one reading, halving the panels finds a corner cheaply
            readings = sum(f.to_pool(n) for f, n in compiled.counts(schedule.measurements))
            resolution = replace(resolution, pooled=readings > 1)
        self._list(schedule, resolution)
        has_values = compiled.secrets[0].size > 1 and not resolution.breaks
        is_first = resolution.literal and not resolution.level and not resolution.pooled
        if is_first and has_values and curved_names(compiled):
            self._add_peaks(schedule, resolution)

    def _list(self, schedule: Schedule, resolution: Resolution) -> None:
        compiled, (n, items) = self.compiled, schedule
        self.spaces = [factor.space(count, resolution) for factor, count in compiled.counts(n)]
        self.refinable = any(space.refinable for space in self.spaces)
        self.size = product_size([space.size for space in self.spaces])
        # For one measurement, large alphabets are scored without a table.
        self.breadth = max(compiled.breadth(items), compiled.widest_stage * (n == 1))
        fewest = min(max(8 * BLOCK // self.breadth, 16), 64)  # NumPy is slow along a short axis
        self.block = min(max(BLOCK // 2 // self.breadth, fewest), 2**23 // self.breadth, 2**14)
        self.others, self.measurements = None, n
        if items > 1:
            pairs = zip(compiled.counts(n, LATER_ITEM), self.spaces, strict=True)
            later = [space if count else f.space(0, resolution) for (f, count), space in pairs]
            self.others = HistogramSpace(self._item_alphabet(later), items - 1)
            self.size = product_size([self.size, self.others.size])

    def _add_peaks(self, schedule: Schedule, resolution: Resolution) -> None:
        """The largest ratio is read off the first level alone, so its nodes must hold the peak."""
        if schedule.items == 1 and self.terms <= limits.AUTO_TERMS:
            blocks = (self.scored(block)[0] for block in slices(self.size, self.block))
            self._list(schedule, replace(resolution, peaks=peaks_of(self.compiled, blocks)))
        elif resolution.depth > limits.DEPTH:
            reason = "the ratio's peak cannot be sought among so many readings. Use fewer."
            raise Unlistable(Refusal(reason))

    @property
    def terms(self) -> float:
        return super().terms + self.size * sum(factor.terms for factor in self.compiled.factors)

    @property
    def masses(self) -> float:
        total = 0.0
        for factor, space in zip(self.compiled.factors, self.spaces, strict=True):
            if isinstance(space, HistogramSpace):
                each = min(self.measurements, space.alphabet.size)
            else:
                each = _TO_LIST * len(space.sizes) + sum(map(_masses, factor.instruments))
            total += self.size * each * min(space.size / self.block, 1)
        return total

    def line(self) -> Line | None:
        if self.others or not GridLine.fits(self.spaces):
            return None
        sizes = self.breadth, self.block
        return GridLine(self.compiled, self.spaces, self.measurements, self.skipping, *sizes)

    def _item_alphabet(self, spaces: Sequence[Space]) -> Alphabet:
        """Each letter is all that one item showed, and has a mass in each class."""
        classes = max(population.classes for population in self.compiled.populations)
        size = product_size([space.size for space in spaces])
        least = size * self.terms
        if size * classes > limits.CHANNEL_CELLS or least > limits.EXACT_TERMS:
            raise too_many(np.log10(least), "terms or more")
        tables = []
        for block in slices(size, self.block):
            evidence, log_weights = self._one_item(spaces, np.arange(block.start, block.stop))
            item = Filter(self.compiled, len(log_weights))
            item.add_items(Scores.of(self.compiled, evidence, item.count))
            tables.append([item.finished[role] + log_weights for role in Role])
        true, believed = map(np.hstack, zip(*tables, strict=True))
        possible = true.max(axis=0) > -np.inf
        return Alphabet((true[:, possible], believed[:, possible]), {})

    def _one_item(self, spaces: Sequence[Space], index: Ints) -> tuple[list[Evidence], Floats]:
        evidence, log_weights = list[Evidence](), np.zeros(len(index))
        of_spaces = digits_of(index, [space.size for space in spaces])
        for factor, space, digits in zip(self.compiled.factors, spaces, of_spaces, strict=True):
            if space.size == self.size:
                found, added = space.at(digits)
            else:
                wanted, places = np.unique(digits, return_inverse=True)
                found, added = space.at(wanted)
                found, added = Repeated(found, places), added[places]
            evidence.append(factor.after(found, evidence))
            log_weights += added
        return evidence, log_weights

    def scored(self, block: slice) -> tuple[Scores, Floats]:
        index, others, log_orders = np.arange(block.start, block.stop), {}, np.zeros(1)
        if self.others:
            index, rest = np.divmod(index, self.others.size)
            seen, log_orders = self.others.at(rest)
            others = {role: seen.score(role, False) for role in Role}
        evidence, log_weights = self._one_item(self.spaces, index)
        scores = Scores.of(self.compiled, evidence, len(index)).among(others).after(self.skipping)
        return scores, log_orders + log_weights
