"""Draw outcomes on more and more nodes, until the answer moves no more than its noise."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference import timing
from leakgauge.inference.backend import Effort, Foresight, Plan, Query, Solver
from leakgauge.inference.continuous.listings import DEEPEST, Listings
from leakgauge.inference.continuous.quadrature import Surprise
from leakgauge.inference.continuous.resolution import finer, least_order
from leakgauge.inference.estimate import MONTE_CARLO, Refusal
from leakgauge.inference.measure import Answer
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.numerics import finite_or_zero
from leakgauge.parallel.streams import Stream
from leakgauge.parallel.workers import Workers

_FEW_NODES = 4096
_PATIENCE = 0.1
_UNSETTLED = (
    "The nodes for the continuous variables reached their limit before the result had settled. "
    "The standard error includes the last change, but may be too small."
)
_TOO_FAR = (
    "The inspector's wrong likelihood may put their posterior further out in their prior than the "
    "nodes for the continuous variables reach. If so, corrective and mismatch are overstated."
)


def order_for(listings: Listings, schedule: Schedule, least: int = 4) -> int:
    return listings.affordable(max(_wanted_order(listings, schedule), least))


def are_few(listings: Listings, schedule: Schedule) -> bool:
    """Whether one variable's nodes can follow the posterior. An outcome is then averaged over all
    of it, which takes far fewer draws than nested sampling, and no inner ones."""
    if len(listings.nodes.names) != 1:
        return False
    return listings.nodes.count(_wanted_order(listings, schedule)) <= _FEW_NODES


def _wanted_order(listings: Listings, schedule: Schedule) -> int:
    """Enough for one measurement, and then finer as the posterior narrows."""
    truth = listings.scenario.worlds[TRUTH]
    counts = (truth.stage_of(name).count(schedule.measurements) for name in truth.outputs)
    readings = schedule.items * max(counts, default=1)
    order = least_order(listings.compiled, listings.nodes, 1, 4) * math.sqrt(1 + readings / 4)
    return math.ceil(order)


def deep_enough(
    listings: Listings, schedule: Schedule, solve: Solver
) -> tuple[Listings, list[str]]:
    """Nodes that reach the inspector's posterior, or else a warning. Those that stop short of it
    leave the inspector more surprised. They reach twice as far as the last that seemed to do."""
    if listings.compiled.measures_alike:
        return listings, []
    with Workers(1) as workers, suppress(InputError):
        effort = Effort(MONTE_CARLO, np.inf, 0, (Stream.NODES,), workers)
        query, order = Query(Surprise(), schedule, effort), order_for(listings, schedule)
        before = solve(listings.at(order), query)
        while listings.nodes.depth < DEEPEST:
            after = solve(listings.deeper.at(order), query)
            if isinstance(before, Refusal) or isinstance(after, Refusal):
                break
            listings, noise = listings.deeper, np.hypot(before.stderr, after.stderr)
            if (before.mean - after.mean < 1 + 3 * noise).all():
                return listings, []
            before = after
    return listings, [_TOO_FAR]


@dataclass
class SampledOnNodes(Plan[Answer]):
    listings: Listings
    query: Query[Answer]
    solve: Solver
    otherwise: Plan[Answer] | None = None
    """For when the nodes fail, or do not settle."""
    cost: float = 0

    def __post_init__(self) -> None:
        """A sum on unsettled nodes is not exact, so it is taken only where it is quick."""
        self.query = replace(self.query, effort=replace(self.query.effort, patience=_PATIENCE))

    def seconds(self, method: str, foresight: Foresight) -> float | Refusal:
        """As if it settled at its second order."""
        if not self.otherwise:
            return self._seconds_on_nodes(foresight)
        with suppress(InputError):
            if not isinstance(found := self._seconds_on_nodes(foresight), Refusal):
                return found
        return self.otherwise.seconds(method, foresight)

    def _seconds_on_nodes(self, foresight: Foresight) -> float | Refusal:
        listings = self.listings
        order = order_for(listings, self.query.schedule, max(4, listings.sees_steps))
        if isinstance(each := foresight.attempt(listings.at(order), self.query), Refusal):
            return each
        return timing.placing_nodes(listings.sees_steps > 0) + 3 * each.seconds

    def run(self) -> Answer | Refusal:
        if not self.otherwise:
            return self._refined()
        with suppress(InputError):
            found = self._refined()
            if not (isinstance(found, Refusal) or {_UNSETTLED, _TOO_FAR} & {*found.warnings}):
                return found
        return self.otherwise.run()

    def _refined(self) -> Answer | Refusal:
        measure, effort = self.query.measure, self.query.effort
        listings, doubts = deep_enough(self.listings, self.query.schedule, self.solve)
        order = order_for(listings, self.query.schedule, max(4, listings.sees_steps))
        before = list[Answer]()
        while True:
            own = replace(effort, seed=(*effort.seed, Stream.NODES, order))
            found = self.solve(listings.at(order), replace(self.query, effort=own))
            if isinstance(found, Refusal):
                return found
            found, order = (
                replace(found, method=MONTE_CARLO).warn(*listings.at(order).warnings, *doubts),
                finer(order),
            )
            for last in before:
                change = np.abs(finite_or_zero(found.mean - last.mean))
                change[measure.unsettled] = 0
                beyond = np.maximum(change - 2 * np.hypot(found.stderr, last.stderr), 0)
                is_fine = order > finer(listings.sees_steps)
                if is_fine and measure.worst(beyond, found.mean) <= effort.tolerance / 2:
                    return found.widened(beyond)
                if listings.nodes.count(order) > limits.NODES / 16:
                    return found.widened(change).warn(_UNSETTLED)
            before = [found]
