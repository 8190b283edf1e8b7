"""A verdict on the means of hidden readings that have no closed form, such as those of a light.

Readings that are shown beside it may be made from the same hidden ones. So its chance is found
given how often each of those was seen.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Kind
from leakgauge.inference.grid.convolution import Lattice, Totals
from leakgauge.inference.grid.evidence import Alphabet, Evidence
from leakgauge.inference.grid.factors import Cost, Factor
from leakgauge.inference.grid.instrument import Instrument
from leakgauge.inference.grid.nodes import Nodes, Resolution, Unlistable, Windows, axes_covering
from leakgauge.inference.grid.simulated import Simulated
from leakgauge.inference.grid.spaces import HistogramSpace, ProductSpace, digits_of
from leakgauge.inference.grid.tilting import Order
from leakgauge.inference.scored import Readings
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import TRUTH, Role, Rule
from leakgauge.numerics import (
    BLOCK,
    Floats,
    Ints,
    Mask,
    Rng,
    Values,
    distinct,
    is_text,
    logsumexp,
    ranges,
    slices,
)

_ANSWERS = np.array([[0.0], [1.0]])


def _log_sums(logs: Floats, fails: Mask) -> Floats:
    """Each row's, where it fails and where it passes. Few terms of a long row matter."""
    tops = np.array([logs.max(axis=1, where=side, initial=-np.inf) for side in (fails, ~fails)])
    rows, columns = np.nonzero(logs > np.where(fails, *tops[:, :, None]) - limits.DEPTH)
    sides = len(logs) * ~fails[rows, columns] + rows
    terms = np.exp(logs[rows, columns] - tops.ravel()[sides])
    return np.asarray(tops + np.log(np.bincount(sides, terms, tops.size)).reshape(tops.shape))


@dataclass(frozen=True, eq=False)
class Judge:
    """One world's. The instrument gives the rule's `hidden` names, and the shown ones beside them.

    For each of the verdict's inputs, `frame` has a state, and `measured` the instrument's input.
    """

    instrument: Instrument
    measured: Ints
    frame: Frame
    rule: Rule
    hidden: Sequence[str]
    count: int

    @property
    def is_alone(self) -> bool:
        return len(self.hidden) == len(self.instrument.kinds)

    def _refusal(self, reason: str) -> TooLargeError:
        advice = "Use fewer measurements, or judge readings that have one named distribution each."
        return TooLargeError(self.rule.accept.where, f"{reason} {advice}")

    @cached_property
    def _windows(self) -> dict[str, Windows | Values]:
        instrument, found = self.instrument, {}
        for name in self.hidden:
            if instrument.kinds[name].length or instrument.kinds[name].continuous:
                raise self._refusal(f"the mean of {name} has no closed form.")
            try:
                found[name] = instrument.windows(
                    name, np.ones(instrument.size, bool), 1, limits.DEPTH
                )
            except Unlistable as error:
                raise self._refusal(error.refusal.reason) from None
        return found

    @cached_property
    def _values(self) -> Readings:
        """The joint values of the hidden names in one measurement."""
        listing = partial(axes_covering, features=[], extra=np.empty(0))
        axes = {
            n: listing([x], resolution=Resolution(literal=True)) for n, x in self._windows.items()
        }
        size = math.prod(len(axis.values) for (axis,) in axes.values())
        if size * self.instrument.breadth > 5 * limits.CHANNEL_CELLS:
            raise self._refusal(f"its readings have {size:,} values in each of many states.")
        digits = digits_of(np.arange(size), [len(axis.values) for (axis,) in axes.values()])
        return {n: axis.values[own] for (n, (axis,)), own in zip(axes.items(), digits, strict=True)}

    @cached_property
    def _letters(self) -> int:
        return len(self._values[self.hidden[0]])

    @cached_property
    def _lists_histograms(self) -> bool:
        """That keeps the digits of the rarest verdict, which a convolution loses."""
        letters, n = self._letters, self.count
        log_size = math.lgamma(n + letters) - math.lgamma(n + 1) - math.lgamma(letters)
        return self.is_alone and log_size < math.log(limits.CHANNEL_CELLS / self.frame.size)

    @cached_property
    def _lattices(self) -> list[Lattice]:
        found = []
        for name, values in self._values.items():
            if not (lattice := None if is_text(values) else Lattice.of(values[:, 0])):
                raise self._refusal(f"the values of {name} are not evenly spaced.")
            found.append(lattice)
        return found

    @cached_property
    def terms(self) -> int:
        """About those of one convolution in every input. It raises if that is too many."""
        is_pending = any(isinstance(x, Simulated) and not x.letters for x in self.instrument.leaves)
        if is_pending or not self.hidden or self._lists_histograms:
            return 0
        spans = (
            x.span * min(self.count, 2 * math.sqrt(self.count) + 1) + 1 for x in self._lattices
        )
        if (terms := self.frame.size * math.prod(spans)) > 10 * limits.CHANNEL_CELLS:
            raise self._refusal(f"adding its readings up takes {terms:.2g} terms.")
        return int(terms)

    @property
    def depth(self) -> float:
        """Verdicts that are rarer than exp(-depth) may count as impossible."""
        if self.terms:
            return -math.log(Totals.noise(self.count))
        is_simulated = any(isinstance(leaf, Simulated) for leaf in self.instrument.leaves)
        is_cut = not is_simulated and any(isinstance(x, Windows) for x in self._windows.values())
        return limits.DEPTH if is_cut else np.inf

    def logs(self, shown: Evidence | None) -> Floats:
        """[2, inputs, outcomes or 1]: the log chance of a fail, and of a pass."""
        if shown is None:
            return self._alone
        if not self.hidden:
            return self._of_shown(shown.means())
        readings, counts = shown.tally()
        first, index = distinct([counts], len(counts))
        used = np.flatnonzero(counts.any(axis=0))
        table = self._given({name: x[used] for name, x in readings.items()}, len(used))
        means = {name: x[first] for name, x in shown.means().items()}
        return self._by_convolution(table, counts[first][:, used], means)[:, :, index]

    def _of_shown(self, means: Readings) -> Floats:
        """What the rule hides is then part of the state, as a reading taken once is."""
        states, outcomes = ranges(np.full(self.frame.size, len(next(iter(means.values())))))
        fails = self._fails(states, {name: x[outcomes] for name, x in means.items()})
        return np.where([fails, ~fails], 0, -np.inf).reshape(2, self.frame.size, -1)

    @cached_property
    def _alone(self) -> Floats:
        table = self._given({}, 1)
        if not self._lists_histograms:
            return self._by_convolution(table, np.array([[self.count]]), {})
        space = HistogramSpace(Alphabet((table[:, 0],), self._values), self.count)
        first, group = self.frame.equivalent([self.rule.accept])
        found = np.full((2, self.frame.size), -np.inf)
        for block in slices(
            space.size, 8 * BLOCK // max(self.frame.size, min(self._letters, self.count))
        ):
            seen, log_orders = space.at(np.arange(block.start, block.stop))
            states, outcomes = ranges(np.full(len(first), len(log_orders)))
            means = {name: x[outcomes] for name, x in seen.means().items()}
            fails = self._fails(first[states], means).reshape(len(first), -1)[group]
            logs = seen.score(TRUTH, False)[self.measured] + log_orders
            found = np.logaddexp(found, _log_sums(logs, fails))
        return np.asarray(found - logsumexp(found))[:, :, None]

    def _given(self, shown: Readings, count: int) -> Floats:
        """Log chances [the instrument's inputs, shown readings, values], given the shown."""
        places, letters = ranges(np.full(count, self._letters))
        pairs = {name: x[letters] for name, x in self._values.items()}
        pairs |= {name: x[places] for name, x in shown.items()}
        blocks = self.instrument.in_blocks(pairs, max(64, 2 * BLOCK // self.instrument.breadth))
        logs = np.hstack([x for _, x in blocks]).reshape(-1, count, self._letters)
        totals = logsumexp(logs, axis=2)[..., None]
        return np.where(totals > -np.inf, logs - totals, -math.log(self._letters))

    def _fails(self, states: Ints, means: Readings) -> Mask:
        used = self.rule.space.reached(self.rule.accept.names)
        columns = {name: x[states] for name, x in self.frame.columns.items() if name in used}
        for name in filter(used.__contains__, means):
            columns[name] = means[name] if self.instrument.kinds[name].length else means[name][:, 0]
        return self.rule.rejects(columns, len(states))

    def _by_convolution(self, table: Floats, counts: Ints, means: Readings) -> Floats:
        found = np.zeros((2, self.frame.size, len(counts)))
        for inputs in slices(
            self.frame.size,
            16 * BLOCK * self.frame.size // (self.terms or 1) // max(table.shape[1], 8),
        ):
            totals = Totals(self._lattices, table[self.measured[inputs]], counts)
            for outcomes in slices(len(counts), 8 * BLOCK // totals.size):
                (states, cases), chances, sums = totals.at(outcomes)
                own = {name: x[outcomes][cases] for name, x in means.items()}
                own |= {
                    name: x[:, None] / self.count for name, x in zip(self.hidden, sums, strict=True)
                }
                passes = ~self._fails(states + inputs.start, own)
                np.add.at(found[:, inputs, outcomes], (passes.astype(int), states, cases), chances)
        found[found < Totals.noise(self.count)] = 0
        return np.asarray(np.log(found / found.sum(axis=0)))


@dataclass(frozen=True, eq=False)
class Verdicts(Evidence):
    factor: "VerdictFactor"
    passed: Values
    shown: Evidence | None = None
    known: dict[Role, Floats] = field(default_factory=dict)

    def logs(self, likelihood: Role) -> Floats:
        if likelihood not in self.known:
            self.known[likelihood] = self.factor.judges[likelihood].logs(self.shown)
        return self.known[likelihood]

    def score(self, likelihood: Role, relative: bool) -> Floats:
        fails, passes = self.logs(likelihood)
        return np.where(self.passed == 1, passes, np.where(self.passed == 0, fails, -np.inf))

    def means(self) -> Readings:
        return {self.factor.name: self.passed[:, None]}


@dataclass(frozen=True, eq=False, kw_only=True)
class VerdictFactor(Factor):
    """`given` is the place of the factor that is shown beside it."""

    name: str
    given: int | None
    _judges: Sequence[Judge]

    sums = table = None
    tails_are_valid = True

    @cached_property
    def judges(self) -> list[Judge]:
        """With the `instruments`, whose simulated chances may have changed."""
        pairs = zip(self._judges, self.instruments, strict=True)
        return [j if j.instrument is own else replace(j, instrument=own) for j, own in pairs]

    @property
    def kinds(self) -> Mapping[str, Kind]:
        return {self.name: Kind(None, False, False, True)}

    @property
    def repeats(self) -> int:
        return self._judges[TRUTH].count

    @property
    def terms(self) -> int:
        return 0 if self.given is None else 4 * sum(judge.terms for judge in self.judges)

    def blur(self, n: int) -> float:
        return 0.0

    def space(self, n: int, resolution: Resolution) -> ProductSpace:
        return ProductSpace({self.name: [Nodes.plain(_ANSWERS)]}, self._alone)

    def _alone(self, readings: Readings) -> Verdicts:
        return Verdicts(self, readings[self.name].ravel())

    def after(self, own: Evidence, earlier: Sequence[Evidence]) -> Verdicts:
        return self.read(own.means(), earlier)

    def read(self, readings: Readings, earlier: Sequence[Evidence] = ()) -> Verdicts:
        shown = None if self.given is None else earlier[self.given]
        return replace(self._alone(readings), shown=shown)

    def letters(self, resolution: Resolution) -> Alphabet:
        return Alphabet(tuple(np.zeros((size, 2)) for size in self.sizes), {self.name: _ANSWERS})

    def cost(self, n: int) -> Cost:
        return Cost(1, sum(self.sizes) + self.terms)

    def rare_events(self, likelihood: Role) -> int:
        return 1

    def draw(
        self, rng: Rng, order: Order, earlier: Sequence[Evidence] = ()
    ) -> tuple[Evidence, Floats | None]:
        """A tilted draw tosses a coin, where both verdicts can happen."""
        cases = np.arange(len(order.inputs))
        unseen = self.read({self.name: cases}, earlier)
        logs = unseen.logs(order.likelihood)
        chances = np.exp(logs[:, order.inputs, cases % logs.shape[2]])
        evenly = (chances > 0) / (chances > 0).sum(axis=0)
        tilted = False if order.tilted is None else order.tilted
        passed = (rng.random(len(cases)) < np.where(tilted, evenly, chances)[1]).astype(int)
        ratio = None if order.tilted is None else (evenly / chances)[passed, cases]
        return replace(unseen, passed=passed.astype(float)), ratio
