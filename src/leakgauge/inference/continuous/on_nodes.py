"""Stages beside one or two continuous variables: a backend that lists states takes them on nodes.

The nodes are placed as if each stage were measured once, with its settings at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Backend, Compiler, Plan, Query, Solver
from leakgauge.inference.continuous.backend import ContinuousBackend
from leakgauge.inference.continuous.listings import Listings
from leakgauge.inference.continuous.quadrature import Quadrature
from leakgauge.inference.continuous.sampled_nodes import SampledOnNodes, deep_enough, order_for
from leakgauge.inference.estimate import EXACT, Refusal
from leakgauge.inference.measure import Answer
from leakgauge.inference.scored import Readings
from leakgauge.model.scenario import Scenario, Schedule

_ORDER_OF_MANY, _ORDER_OF_ONE = 24, 96
"""The least, in following inspections. It gives the verdicts after each count the same nodes."""
_NEAR_TIES = (
    "The gains of the settings were integrated on too few nodes to tell a tie. Where two gain "
    "nearly the same, the inspector may be given the other, and the errors leave that out."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class OnNodes(ContinuousBackend):
    probed: Listings | None = None
    """Those that `of` tried. A field outlasts `replace`, and a chooser's nodes are slow to find."""

    @classmethod
    def of(cls, scenario: Scenario, others: Compiler, solve: Solver) -> Self:
        found = super().of(scenario, others, solve)
        probed = found.listings  # which refuses too many variables
        _, tells_ties = probed.for_chooser
        if scenario.verdicts:  # one that nodes cannot add up may suit another form
            probed.at(4)
        warnings = (*found.warnings, *[_NEAR_TIES] * (not tells_ties))
        return replace(
            found,
            has_classes=scenario.links_items,
            draws_inside=False,
            warnings=warnings,
            probed=probed,
        )

    @cached_property
    def listings(self) -> Listings:
        if self.probed and self.probed.scenario is self.scenario:
            return self.probed
        if not self._listings:
            raise TooLargeError(
                self.scenario.where,
                f"takes at most two continuous variables and no vector variable, and it has "
                f"{', '.join(self.scenario.continuous)}. Give them 'cells'.",
            )
        if not (chooser := self.scenario.chooser):
            return self._listings
        own = OnNodes.of(chooser, self.others, self.solve).listings
        return replace(self._listings, of_chooser=own).placed(self._listings.nodes)

    def plan(self, query: Query[Answer], method: str) -> Plan[Answer] | Refusal:
        if refusal := self._unanswerable(query):
            return refusal
        if method == EXACT:
            return Quadrature(self.listings, query)
        return SampledOnNodes(self.listings, query, self.solve)

    def stepwise(self, steps: Sequence[Schedule], actual: Readings | None = None) -> Backend:
        least = _ORDER_OF_MANY if actual is None else max(_ORDER_OF_ONE, self.listings.sees_steps)
        listings, doubts = deep_enough(self.listings, steps[-1], self.solve)
        order = order_for(listings, steps[-1], least)
        if actual:
            listings = listings.placed(replace(listings.nodes, marked=actual))
        found = listings.at(order)
        secrets = [
            listed if own.is_listed else replace(listed, stands_for=own)
            for listed, own in zip(found.secrets, self.secrets, strict=True)
        ]
        note = (
            f"Beside these stages, {' and '.join(self.scenario.continuous)} took only "
            f"{listings.nodes.count(order):,} values, the nodes of a quadrature. The standard "
            "errors leave that out."
        )
        warnings = (*self.warnings, *found.warnings, note, *doubts)
        return replace(found, secrets=secrets, warnings=warnings)
