"""A scenario with its continuous variables on nodes, at each order that is asked for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import Backend, Compiler
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.nodes import Nodes
from leakgauge.inference.continuous.resolution import finer, least_order, order_for_steps
from leakgauge.model.scenario import TRUTH, Scenario, Schedule
from leakgauge.numerics import Values

DEEPEST = 8
_ORDER_OF_CHOOSER, _GAINS_SETTLED = 12, 1e-9


@dataclass(frozen=True, eq=False)
class Listings:
    """A scenario on nodes, compiled by another backend."""

    scenario: Scenario
    nodes: Nodes
    others: Compiler
    compiled: Compiled
    is_evened: bool = False
    of_chooser: "Listings | None" = None
    resolved: dict[int, int] = field(default_factory=dict, init=False)
    """For some counts of readings, an order below which more readings need not try."""
    _backends: dict[int, Backend] = field(default_factory=dict, init=False)

    @cached_property
    def deeper(self) -> "Listings":
        return self.placed(replace(self.nodes, depth=2 * self.nodes.depth))

    def placed(self, nodes: Nodes) -> "Listings":
        """On these nodes. A chooser's then reach as far."""
        own = self.of_chooser
        own = own and own.placed(replace(own.nodes, beside=nodes))
        return replace(self, nodes=nodes, of_chooser=own)

    @cached_property
    def sees_steps(self) -> int:
        """The least order at which no light or verdict turns on and off between two nodes."""
        scenario, truth = self.scenario, self.scenario.worlds[TRUTH]
        if not (scenario.verdicts or any(model.hidden for model in self.compiled.models)):
            return 0
        readings = max((stage.count(1) for stage in truth.stages.values()), default=1)
        return order_for_steps(self.compiled, self.nodes, readings)

    @cached_property
    def for_chooser(self) -> tuple[int, bool]:
        """The order of the chooser's nodes, and whether the gains have settled to a tie on them."""
        if not (own := self.of_chooser):
            return 0, True
        scanned = least_order(own.compiled, own.nodes, 1, _ORDER_OF_CHOOSER)
        order = own.affordable(max(scanned, order_for_steps(own.compiled, own.nodes, 4)))
        first = self._choosing(order)
        if first.is_estimated:  # the gains are then noisy, and the errors hold that
            return order, True
        before = first.regrets()
        with suppress(TooLargeError):
            while own.affordable(finer(order)) == finer(order):
                after, order = self._choosing(finer(order)).regrets(), finer(order)
                if np.abs(after - before).max(initial=0) < _GAINS_SETTLED:
                    return order, True
                before = after
        return order, False

    def _choosing(self, order: int) -> Backend:
        return self.others(self._on_nodes(4, order)).following(Schedule(1))[0]

    def affordable(self, order: int) -> int:
        """That order, or the highest that is quick enough for every draw."""
        while order > 4 and self.nodes.count(order) > limits.NODES / 64:
            order = int(order / 1.25)
        return order

    def _on_nodes(
        self, order: int, of_chooser: int = 0, met: Mapping[str, Values] = {}
    ) -> Scenario:
        scenario = self.scenario.changed(partial(self.nodes.worlds, order=order, met=met))
        chooser, laws = None, scenario.worlds[TRUTH].variables
        if own := self.of_chooser:
            shown = {name: law.points for name, law in laws.items() if name in scenario.revealed}
            chooser = own._on_nodes(of_chooser, met=shown)
        return replace(scenario, prefers_listing=True, chooser=chooser)

    def at(self, order: int) -> Backend:
        if order not in self._backends:
            twice = self.of_chooser.affordable(2 * order) if self.of_chooser else 0
            found = self.others(self._on_nodes(order, max(order, twice, self.for_chooser[0])))
            self._backends[order] = found.evened(0) if self.is_evened else found
        return self._backends[order]
