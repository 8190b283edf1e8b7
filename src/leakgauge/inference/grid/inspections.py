"""Draw whole inspections, and score each one step by step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leakgauge.inference.backend import Inspections, Step
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.evidence import Sums
from leakgauge.inference.grid.filter import Filter
from leakgauge.inference.grid.sampler import draw_item
from leakgauge.inference.grid.scores import Scores
from leakgauge.inference.grid.skipping import Skipping
from leakgauge.inference.grid.tilting import Order
from leakgauge.inference.strata import stratified
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
from leakgauge.model.stages import LATER_ITEM, LATER_ROUND, Stage
from leakgauge.numerics import BLOCK, Ints, Rng, slices
from leakgauge.parallel.streams import Seed, Stream, generator


def stratified_states(compiled: Compiled, cases: int, rng: Rng, by_secret: bool) -> Ints:
    """If `by_secret`, the same draws give the same secrets under any protocol."""
    truth = compiled.populations[TRUTH]
    secrets = (secret.of_state[TRUTH] for secret in compiled.secrets if by_secret)
    order = np.lexsort([truth.variant_of_state, *secrets])
    return np.asarray(order[stratified(np.exp(truth.logs[order]), cases, rng)])


@dataclass
class GridInspections(Inspections):
    compiled: Compiled
    schedule: Schedule
    states: Ints
    seed: Seed
    skipping: Skipping | None

    def __post_init__(self) -> None:
        compiled, schedule, states = self.compiled, self.schedule, self.states
        self.variants = compiled.populations[TRUTH].variant_of_state[states]
        self.cases = len(states)
        factors, is_one_item = compiled.factors, schedule.items == 1
        is_plain = len(factors) == 1 and factors[0].stage == Stage()
        self.keeps_sums = is_one_item and is_plain and bool(factors[0].sums)
        # Then cases that have counted the same so far are scored once.
        is_count = not any(kind.length or kind.continuous for kind in compiled.kinds.values())
        self.sums_repeat = self.keeps_sums and is_count
        n = 1 if is_one_item else schedule.measurements
        numbers = sum(factor.cost(count).numbers for factor, count in compiled.counts(n))
        breadth = compiled.breadth(schedule.items) + numbers
        block = int(np.clip(BLOCK // 2 // breadth, min(64, 2**23 // breadth + 1), 4096))
        self.block = 2**14 if self.sums_repeat else block
        self.held = breadth * (16 if self.sums_repeat else block)

    def actual(self, cases: slice) -> list[Ints]:
        return [secret.of_state[TRUTH][self.states[cases]] for secret in self.compiled.secrets]

    def steps(self, cases: slice) -> Iterator[Step]:
        rng = generator(*self.seed, Stream.INSPECTIONS, cases.start)
        return (self._by_sum if self.keeps_sums else self._by_filter)(rng, self.variants[cases])

    def _by_filter(self, rng: Rng, variants: Ints) -> Iterator[Step]:
        compiled, truth, count = self.compiled, self.compiled.populations[TRUTH], len(variants)
        so_far, cases = Filter(compiled, count, [BELIEF]), np.arange(count)
        kernels, classes = truth.kernel_of_variant[variants], truth.class_of_variant[variants]
        is_by_item = self.schedule.items > 1
        n = self.schedule.measurements if is_by_item else 1
        for step in range(self.schedule.length):
            if is_by_item:
                kernels, _ = truth.within_class.draw(rng.random(count), classes)
            taken = () if not step else LATER_ITEM if is_by_item else LATER_ROUND
            evidence, _ = draw_item(compiled, rng, Order(TRUTH, kernels, n, taken=taken))
            source = Scores.of(compiled, evidence, count, relative=True).source
            yield Step(step, so_far.update(source), cases, cases)
            if is_by_item:
                so_far.finish_item()

    def _by_sum(self, rng: Rng, variants: Ints) -> Iterator[Step]:
        """The running sum is scored afresh, since few kernels matter to it."""
        kernels, sums = self.compiled.populations[TRUTH].kernel_of_variant[variants], np.zeros(1)
        for step in range(self.schedule.measurements):
            (drawn,), _ = draw_item(self.compiled, rng, Order(TRUTH, kernels, 1))
            assert isinstance(drawn, Sums)
            sums = sums + drawn.values if drawn.leaves[TRUTH].law.is_random else drawn.values
            order = np.argsort(sums[:, 0] if self.sums_repeat else kernels)
            values = sums[order]
            is_new = np.append(True, values[1:, 0] != values[:-1, 0]) | (not self.sums_repeat)
            starts, columns = np.append(np.flatnonzero(is_new), len(order)), np.cumsum(is_new) - 1
            for part in slices(len(starts) - 1, max(16, BLOCK // self.compiled.breadth(1))):
                first, cases = starts[part], slice(starts[part.start], starts[part.stop])
                evidence = [Sums(drawn.leaves, values[first], step + 1)]
                scores = Scores.of(self.compiled, evidence, len(first), relative=True)
                scores = scores.after(self.skipping, near=kernels[order[first]])
                yield Step(step, scores, order[cases], columns[cases] - part.start)
