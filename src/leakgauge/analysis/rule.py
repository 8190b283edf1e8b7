"""A protocol's own `accept` rule: how often it rejects, and how well any rule could do."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leakgauge import inference, limits
from leakgauge.analysis.assumptions import NO_CONDITION
from leakgauge.errors import TooLargeError
from leakgauge.inference import EXACT, Backend, Effort, Estimate, Query, Refusal
from leakgauge.measures.best_test import Power
from leakgauge.measures.rejection import Rejection, with_least_error
from leakgauge.model.intervals import smooth_names
from leakgauge.model.scenario import TRUTH, Cover, Rule, Scenario, Schedule, check_rule
from leakgauge.model.syntax import Expression, is_condition
from leakgauge.model.world import World
from leakgauge.results.rows import CompareRow

_OPEN_CEILING = (
    "The rule's false alarms are too rare to measure well, so rule_ceiling is uncertain. It is at "
    "least detection, and its error reaches to the most that it could be."
)


@dataclass(frozen=True, eq=False)
class FalseAlarms(Estimate):
    left_out: float = 0.0
    """The most probability that lies beyond the outcomes that were summed."""


class Verdicts:
    """Those of the rule `accept`, on what a scenario reveals."""

    def __init__(self, scenario: Scenario, accept: Expression, effort: Effort) -> None:
        self.scenario, self.accept, self.effort = scenario, accept, effort

    def rejections(self, world: World, counts: Sequence[int]) -> list[Estimate]:
        """How often it rejects an item of this world, after each count of measurements."""
        return self._rates(self._backend(world, "truth"), counts)

    def by_case(self, lineup: Scenario) -> tuple[Backend, Rejection]:
        """For the rule's verdicts in each case of a line-up."""
        backend = self._backend(lineup.worlds[TRUTH], "truth", secrets=lineup.secrets)
        return backend, self._measure(backend, limits.DEPTH)

    def _rates(self, backend: Backend, counts: Sequence[int]) -> list[Estimate]:
        check_rule(self.accept, backend.scenario.worlds[TRUTH], max(counts))
        measure = self._measure(backend, limits.DEPTH)
        rates = (
            inference.answer(backend, Query(measure, Schedule(n), self.effort)) for n in counts
        )
        return [self.finished(rate, backend) for rate in rates]

    def false_alarms(self, counts: Sequence[int]) -> Iterator[FalseAlarms]:
        """A tiny rate is summed further into the tails, since the ceiling depends on its log."""
        truth, summing = self.scenario.worlds[TRUTH], self.effort.summing(limits.AUTO_TERMS)
        beyond = (plain := self._backend(truth, "truth")).left_out
        for n, rate in zip(counts, self._rates(plain, counts), strict=True):
            depth, backend = limits.DEPTH, plain
            if rate.method == EXACT and rate.mean[0] < 1e8 * math.exp(-depth):
                backend = self._backend(truth, "anything")
                deep = self._measure(backend, limits.FALSE_ALARM_DEPTH)
                found = inference.attempt(backend, Query(deep, Schedule(n), summing))
                if not isinstance(found, Refusal):
                    rate, depth = self.finished(found, backend), deep.depth
            depth = min(depth, *backend.following(Schedule(n))[0].depths)
            yield FalseAlarms(**vars(rate), left_out=math.exp(-depth) + beyond)

    def _backend(self, world: World, cover: Cover, **more: Any) -> Backend:
        def seeing(names: Collection[str]) -> Backend:
            scenario = self.scenario.between((world, world), cover, names)
            return inference.backend_for(replace(scenario, **more))

        with suppress(TooLargeError):
            if not (backend := seeing(self.accept.names)).following(Schedule(1))[0].is_estimated:
                return backend
        # Its sources may be revealed, and then nothing needs estimating or listing.
        return seeing(world.ancestors(self.accept.names))

    def _measure(self, backend: Backend, depth: float) -> Rejection:
        world = backend.scenario.worlds[TRUTH]
        space = replace(world.base, continuous=smooth_names(world.space, world.space.continuous))
        return Rejection(Rule(self.accept, space), backend.kinds, depth)

    def finished(self, rate: Estimate, backend: Backend) -> Estimate:
        warnings = (*backend.warnings, *[NO_CONDITION] * (not is_condition(self.accept.tree)))
        return with_least_error(rate, self.effort.tolerance).warn(*warnings)


def with_rule(row: CompareRow, alarm: FalseAlarms, caught: Estimate, best: Power) -> CompareRow:
    """The row with the rule's fields. The rule is itself a test, so no ceiling lies below it."""
    rate, error = float(np.clip(alarm.mean[0], 0, 1)), float(alarm.stderr[0])
    detection = min(float(caught.mean[0]), 1.0)
    ceiling = max(float(best.mean[1]), detection)
    rates = np.clip([rate - error, rate + error + alarm.left_out], 0, 1)
    spread = float(np.abs(np.maximum(best.roc.at(rates)[0], detection) - ceiling).max())
    own = float(caught.stderr[0] if ceiling == detection else best.stderr[1])
    is_open = spread > max(20 * error, 1e-6) and rate < 10 * (error + alarm.left_out)
    stderr = {
        "completeness": error,
        "detection": float(caught.stderr[0]),
        "rule_ceiling": math.hypot(own, spread) if error or is_open else own,
    }
    return replace(
        row,
        completeness=1 - rate,
        detection=detection,
        rule_ceiling=ceiling,
        stderr={**row.stderr, **stderr},
        warnings=(*row.warnings, *[_OPEN_CEILING] * is_open),
    )
