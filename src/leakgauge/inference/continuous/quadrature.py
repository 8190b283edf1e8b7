"""With one or two continuous variables: sum over nodes, and add nodes until the answer stays."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference import timing
from leakgauge.inference.backend import Backend, Foresight, Plan, Query
from leakgauge.inference.continuous.listings import DEEPEST, Listings
from leakgauge.inference.continuous.resolution import finer, least_order
from leakgauge.inference.estimate import EXACT, Estimate, Refusal
from leakgauge.inference.mean import Contribution, Mean
from leakgauge.inference.measure import Answer
from leakgauge.inference.posterior import Posterior
from leakgauge.inference.scored import Scored
from leakgauge.numerics import finite_or_zero

_Found = TypeVar("_Found", bound=Estimate)
_RESOLVED, _EXACT = 1e-3, 5e-7
_USUAL_SUMS = 4
_CHEAPER_THAN_A_SCAN = 1024
"""Nodes to compile."""


class Surprise(Mean):
    """-log P(o) in each world. Nodes that are too coarse for the readings can give a steady answer,
    such as that a label is always told, but this moves with them."""

    may_skip = True
    settles, depth = False, 16.0  # it is wanted only to `_RESOLVED`

    def contribution(self, scored: Scored) -> Contribution:
        logs = np.array([Posterior(atoms).log_evidence for atoms in scored.both(0)])
        return Contribution(logs[0], -finite_or_zero(logs - scored.log_widths()))


@dataclass
class Quadrature(Plan[Answer]):
    listings: Listings
    query: Query[Answer]
    cost: float = 0

    def run(self) -> Answer | Refusal:
        try:
            return self._refined()
        except InputError as error:
            return _failed(error)

    def seconds(self, method: str, foresight: Foresight) -> float | Refusal:
        """As if it settled at its second order, which takes two sums at each."""
        nodes = self.listings.nodes
        try:
            is_few = nodes.names and nodes.count(self._unscanned_order) <= _CHEAPER_THAN_A_SCAN
            if is_few and self.query.schedule.readings > 1:  # a refusal saves a scan
                plan = self._plan(self.listings.at(self._unscanned_order), self.query)
                if isinstance(plan, Refusal) and plan.is_of_size:
                    return plan
            order = finer(self._first_order) if nodes.names else 1
            if nodes.count(order) > limits.NODES:
                return self._unsettled
            plan = self._plan(self.listings.at(order), self.query)
            each = plan if isinstance(plan, Refusal) else plan.seconds(method, foresight)
        except InputError as error:
            return _failed(error)
        if isinstance(each, Refusal):
            return each
        return timing.placing_nodes(self.listings.sees_steps > 0) + _USUAL_SUMS * each

    @property
    def _unscanned_order(self) -> int:
        listings, schedule = self.listings, self.query.schedule
        known = (x for n, x in listings.resolved.items() if n <= schedule.readings)
        return max(4, listings.sees_steps, *known)

    @property
    def _first_order(self) -> int:
        listings, n = self.listings, self.query.schedule.measurements
        return least_order(listings.compiled, listings.nodes, n, self._unscanned_order)

    @property
    def _unsettled(self) -> Refusal:
        return Refusal(
            f"quadrature over {' and '.join(self.listings.nodes.names)} does not settle."
        )

    def _refined(self) -> Answer | Refusal:
        listings, schedule, effort = self.listings, self.query.schedule, self.query.effort
        if not listings.nodes.names:
            return self._sum(listings.at(1), self.query)
        resolved = self._settled(Query(Surprise(), schedule, effort), self._first_order, _RESOLVED)
        if isinstance(resolved, Refusal):
            return resolved
        listings.resolved[schedule.readings] = order = resolved[1]
        found = self._settled(self.query, order, self.query.measure.accuracy)
        return found if isinstance(found, Refusal) else self._if_deep_enough(*found)

    def _settled(
        self, query: Query[_Found], order: int, least: float
    ) -> tuple[_Found, int] | Refusal:
        """The answer once it moves less than that, and the order before its own."""
        nodes, changes, last = self.listings.nodes, list[float](), list[tuple[_Found, int]]()
        steps = 1 + query.measure.jumps  # across jumps, two orders can agree by chance
        while nodes.count(order) <= limits.NODES and not _is_hopeless(query, changes):
            if isinstance(found := self._sum(self.listings.at(order), query), Refusal):
                return found
            changes += [_change(query, before, found) for before, _ in last[-1:]]
            if len(changes) >= steps and max(changes[-steps:]) < least:
                return _with_changes(query, [x for x, _ in last], found), last[-1][1]
            last, order = [*last[-1:], (found, order)], finer(order)
        return self._unsettled

    def _if_deep_enough(self, found: Answer, order: int) -> Answer | Refusal:
        """A wrong likelihood can put the inspector's posterior anywhere in their prior's tails."""
        if self.listings.compiled.measures_alike:
            return found
        listings, accuracy = self.listings.deeper, self.query.measure.accuracy
        deeper = self._sum(listings.at(finer(order)), self.query)
        if isinstance(deeper, Refusal) or _change(self.query, found, deeper) < 4 * accuracy:
            return deeper if isinstance(deeper, Refusal) else deeper.widened(found.stderr)
        if listings.nodes.depth < DEEPEST:
            return replace(self, listings=listings).run()
        return Refusal("the inspector's posterior lies too far out in their prior for quadrature.")

    def _plan(self, backend: Backend, query: Query[_Found]) -> Plan[_Found] | Refusal:
        if backend.is_estimated:
            return Refusal(
                "a hidden output cannot be summed over.", is_of_size=not query.measure.drawn_from
            )
        effort = query.effort
        if effort.method != EXACT and query.measure.drawn_from:  # it takes several such sums
            most = effort.most_terms / (4 if effort.tolerance < np.inf else 64)
            query = replace(query, effort=effort.summing(most))
        return backend.plan(query, EXACT)

    def _sum(self, backend: Backend, query: Query[_Found]) -> _Found | Refusal:
        plan = self._plan(backend, query)
        if isinstance(found := plan if isinstance(plan, Refusal) else plan.run(), Refusal):
            return found
        if isinstance(query.measure, Mean) and (nats := backend.scatter(query.schedule)):
            added = np.resize(query.measure.of_scatter(nats), len(found.mean))
            found = replace(found, mean=found.mean + added)
        return found.warn(*backend.warnings)


def _failed(error: InputError) -> Refusal:
    """Sampling drops a rare invalid state, and has no such limits."""
    return Refusal(f"quadrature failed: {error}")


def _change(query: Query[Any], before: Estimate, after: Estimate) -> float:
    if before.mean.shape != after.mean.shape:
        return np.inf
    if (np.isfinite(before.mean) != np.isfinite(after.mean)).any():
        return np.inf
    changes = np.abs(finite_or_zero(after.mean - before.mean))
    changes[query.measure.unsettled] = 0
    changes -= 2 * np.hypot(before.stderr, after.stderr)
    return float((changes / query.measure.allowances(after.mean)).max(initial=0))


def _with_changes(query: Query[Any], before: list[_Found], after: _Found) -> _Found:
    """A measure that jumps settles for less than exactness, and has the changes as its error."""
    if not query.measure.jumps:
        return after
    changes = np.abs([after.mean - each.mean for each in before]) / [[3], [1]]
    return after.widened(np.where(changes.max(axis=0) > _EXACT, changes.max(axis=0), 0))


def _is_hopeless(query: Query[Any], changes: list[float]) -> bool:
    """Small changes that fall slowly, as across a threshold on two variables."""
    earlier = changes[-4] if len(changes) >= 4 else np.inf
    return earlier < 0.03 and min(changes[-2:]) > max(earlier / 20, 20 * query.measure.accuracy)
