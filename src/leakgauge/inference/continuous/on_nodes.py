"""Stages beside one or two continuous variables: a backend that lists states takes them on nodes.

The nodes are placed as if each stage were measured once, with its settings at random.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Backend, Compiler, Plan, Query, Solver
from leakgauge.inference.continuous.backend import ContinuousBackend
from leakgauge.inference.continuous.quadrature import Listings, Quadrature
from leakgauge.inference.continuous.resolution import finer, least_order
from leakgauge.inference.estimate import EXACT, MONTE_CARLO, Refusal
from leakgauge.inference.measure import Answer
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import TRUTH, Scenario, Schedule
from leakgauge.numerics import finite_or_zero
from leakgauge.parallel.streams import Stream

_ORDER_OF_MANY, _ORDER_OF_ONE = 24, 96
"""The least, in following inspections. It gives the verdicts after each count the same nodes."""
_UNSETTLED = (
    "More nodes for the continuous variables still moved the result when they reached their limit. "
    "The standard error includes the last change, but may be too small."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class OnNodes(ContinuousBackend):
    solve: Solver

    @classmethod
    def of(cls, scenario: Scenario, others: Compiler, **more: Any) -> Self:
        found = super().of(scenario, others, **more)
        _ = found.listings  # which refuses too many
        return replace(found, has_classes=scenario.links_items, draws_inside=False)

    @cached_property
    def listings(self) -> Listings:
        if not self._listings:
            raise TooLargeError(
                self.scenario.where,
                f"takes at most two continuous variables and no vector variable, and it has "
                f"{', '.join(self.scenario.continuous)}. Give them 'cells'.",
            )
        chooser = self.scenario.chooser
        of_chooser = (
            OnNodes.of(chooser, self.others, solve=self.solve).listings if chooser else None
        )
        return replace(self._listings, of_chooser=of_chooser)

    def plan(self, query: Query[Answer], method: str) -> Plan[Answer] | Refusal:
        if refusal := self._unanswerable(query):
            return refusal
        return Quadrature(self.listings, query) if method == EXACT else _Sampled(self, query)

    def order(self, schedule: Schedule, least: int = 4) -> int:
        """Enough for one measurement, and then finer as the posterior narrows."""
        listings, stages = self.listings, self.scenario.worlds[TRUTH].stages.values()
        readings = schedule.items * max(stage.count(schedule.measurements) for stage in stages)
        order = least_order(self.compiled, listings.nodes, 1, 4) * math.sqrt(1 + readings / 4)
        order = max(order, least)
        while order > 4 and listings.nodes.count(math.ceil(order)) > limits.NODES / 64:
            order /= 1.25
        return math.ceil(order)

    def stepwise(self, steps: Sequence[Schedule], actual: Readings | None = None) -> Backend:
        order = self.order(steps[-1], _ORDER_OF_MANY if actual is None else _ORDER_OF_ONE)
        nodes = replace(self.listings.nodes, marked=actual or {})
        found = replace(self.listings, nodes=nodes).at(order)
        secrets = [
            listed if own.is_listed else replace(listed, stands_for=own)
            for listed, own in zip(found.secrets, self.secrets, strict=True)
        ]
        note = (
            f"Beside these stages, {' and '.join(self.scenario.continuous)} took only "
            f"{nodes.count(order):,} values, the nodes of a quadrature. The standard "
            "errors leave that out."
        )
        return replace(found, secrets=secrets, warnings=(*self.warnings, *found.warnings, note))


@dataclass
class _Sampled(Plan[Answer]):
    """On more and more nodes, until the answer moves no more than its noise."""

    backend: OnNodes
    query: Query[Answer]
    cost: float = 0

    def run(self) -> Answer | Refusal:
        listings, (measure, effort) = self.backend.listings, (self.query.measure, self.query.effort)
        order, before = self.backend.order(self.query.schedule), list[Answer]()
        while True:
            own = replace(effort, seed=(*effort.seed, Stream.NODES, order))
            found = self.backend.solve(listings.at(order), replace(self.query, effort=own))
            if isinstance(found, Refusal):
                return found
            found, order = (
                replace(found, method=MONTE_CARLO).warn(*listings.at(order).warnings),
                finer(order),
            )
            for last in before:
                change = np.abs(finite_or_zero(found.mean - last.mean))
                change[measure.unsettled] = 0
                beyond = np.maximum(change - 2 * np.hypot(found.stderr, last.stderr), 0)
                if beyond[measure.watched].max() <= effort.tolerance / 2:
                    return found.widened(beyond)
                if listings.nodes.count(order) > limits.NODES / 16:
                    return found.widened(change).warn(_UNSETTLED)
            before = [found]
