"""Draw whole inspections, and follow the inspector's beliefs through each one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from leakgauge.engine.beliefs import Beliefs
from leakgauge.engine.draws import draw_evidence
from leakgauge.engine.evidence import Sums
from leakgauge.engine.mixture import Logs
from leakgauge.engine.model import BELIEF, TRUTH, Model
from leakgauge.engine.score import Scores, Skipping, class_logs, kernel_logs
from leakgauge.numerics import BLOCK, Array, quiet, slices
from leakgauge.parallel.streams import generator
from leakgauge.parallel.workers import Workers

_Step = Iterator[tuple[Scores, Array, Array]]
"""One step's blocks: their scores, the cases in each, and each of those cases' column."""


@dataclass(frozen=True, eq=False)
class Paths:
    """`actual` is [secrets, cases]; the rest are [secrets, steps, cases]. Values are indices."""

    actual: Array
    learning: Array
    entropy_drop: Array
    mode: Array
    span: Array


def stratified_states(model: Model, cases: int, rng: Generator) -> Array:
    """True states, two from each of equally likely strata, so that rare ones get their share."""
    truth = model.worlds[TRUTH]
    order = np.argsort(truth.cell_of_state, kind="stable")
    edges, case = np.cumsum(np.exp(truth.logs[order])), np.arange(cases)
    start = np.minimum(case - case % 2, max(cases - 2 - cases % 2, 0))  # an odd case joins the last
    points = (start + rng.random(cases) * np.where(start == start[-1], cases - start, 2)) / cases
    return order[
        np.minimum(np.searchsorted(edges, points * edges[-1], side="right"), len(order) - 1)
    ]


@dataclass(frozen=True, eq=False)
class Inspections:
    """With one item the steps are its n measurements; with several, each item is a step."""

    model: Model
    n: int
    items: int
    seed: tuple[int, ...]
    skipping: Skipping | None
    states: Array
    """Each case's true state."""

    @property
    def _keeps_sums(self) -> bool:
        factors = self.model.factors
        return self.items == 1 and len(factors) == 1 and bool(factors[0].sufficient)

    @property
    def _sums_repeat(self) -> bool:
        """Then cases that have counted the same so far are scored once."""
        kinds = self.model.kinds.values()
        return self._keeps_sums and not any(kind.length or kind.continuous for kind in kinds)

    def run(self, workers: Workers) -> Paths:
        step = self.n if self.items > 1 else 1
        breadth = self.model.breadth(self.items) + sum(f.cost(step)[0] for f in self.model.factors)
        if self._sums_repeat:
            block, held = 2**14, 16 * breadth
        else:
            block = int(np.clip(BLOCK // 2 // breadth, min(64, 2**23 // breadth + 1), 4096))
            held = block * breadth
        blocks = list(slices(len(self.states), block))
        paths = self._blank(self.states)
        followed = workers.map(Inspections._follow, self, blocks, "simulating", held)
        for cases, part in zip(blocks, followed, strict=True):
            for whole, piece in zip(vars(paths).values(), vars(part).values(), strict=True):
                whole[..., cases] = piece
        return paths

    def _blank(self, states: Array) -> Paths:
        actual = np.array([secret.of_state[TRUTH][states] for secret in self.model.secrets])
        shape = (len(actual), self.items if self.items > 1 else self.n, len(states))
        return Paths(actual, *(np.empty(shape, kind) for kind in (float, float, np.int32, float)))

    @quiet
    def _follow(self, block: slice) -> Paths:
        rng, states = generator(*self.seed, 3, block.start), self.states[block]
        cells, paths = self.model.worlds[TRUTH].cell_of_state[states], self._blank(states)
        by_measurement = self._by_sum if self._keeps_sums else self._by_reading
        steps = self._by_item if self.items > 1 else by_measurement
        for step, blocks in enumerate(steps(rng, cells)):
            for scores, cases, columns in blocks:
                for index, secret in enumerate(self.model.secrets):
                    beliefs, at = Beliefs.of(scores, secret), (index, step, cases)
                    paths.learning[at] = beliefs.learning(paths.actual[index, cases], columns)
                    summary = (values[columns] for values in beliefs.summary())
                    paths.entropy_drop[at], paths.mode[at], paths.span[at] = summary
        return paths

    def _by_sum(self, rng: Generator, cells: Array) -> Iterator[_Step]:
        kernels, sums = self.model.worlds[TRUTH].kernel_of_cell[cells], 0.0
        for n in range(1, self.n + 1):
            (drawn,), _ = draw_evidence(self.model, rng, TRUTH, kernels, 1)
            assert isinstance(drawn, Sums)
            sums = sums + drawn.values if drawn.leaves[0].law.is_random else drawn.values
            yield self._score_sums(Sums(drawn.leaves, sums, n), kernels)

    def _score_sums(self, sums: Sums, kernels: Array) -> _Step:
        order = np.argsort(sums.values[:, 0] if self._sums_repeat else kernels)
        values = sums.values[order]
        new = np.append(True, values[1:, 0] != values[:-1, 0]) if self._sums_repeat else order >= 0
        starts = np.append(np.flatnonzero(new), len(new))
        columns = np.cumsum(new) - 1
        for part in slices(len(starts) - 1, max(16, BLOCK // self.model.breadth(1))):
            first = starts[part]
            cases = slice(starts[part.start], starts[part.stop])
            evidence = [Sums(sums.leaves, values[first], sums.n)]
            scores = Scores.of(
                self.model,
                evidence,
                len(first),
                relative=True,
                skipping=self.skipping,
                near=kernels[order[first]],
            )
            yield scores, order[cases], columns[cases] - part.start

    def _logs(self, rng: Generator, kernels: Array, n: int) -> Array:
        evidence, _ = draw_evidence(self.model, rng, TRUTH, kernels, n)
        return kernel_logs(self.model, evidence, len(kernels), True, self.model.worlds[BELIEF].side)

    def _by_reading(self, rng: Generator, cells: Array) -> Iterator[_Step]:
        kernels = self.model.worlds[TRUTH].kernel_of_cell[cells]
        cases = np.arange(len(cells))
        logs = 0.0
        for _ in range(self.n):
            logs = logs + self._logs(rng, kernels, 1)
            yield iter([(Scores.from_logs(self.model, logs), cases, cases)])

    def _by_item(self, rng: Generator, cells: Array) -> Iterator[_Step]:
        truth, cases = self.model.worlds[TRUTH], np.arange(len(cells))
        earlier = np.zeros((self.model.worlds[BELIEF].classes, len(cells)))
        for _ in range(self.items):
            kernels, _ = truth.within_class.draw(rng.random(len(cells)), truth.class_of_cell[cells])
            logs = self._logs(rng, kernels, self.n)
            yield iter([(Scores.from_logs(self.model, logs, earlier), cases, cases)])
            earlier = earlier + class_logs(self.model, Logs(logs), BELIEF)
