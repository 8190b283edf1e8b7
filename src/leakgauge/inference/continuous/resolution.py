"""Whether nodes see all that a fine scan sees.

Two sets of nodes agree if both step over a narrow line, a window or a mirror image. So for some
drawn outcomes, the density along each variable is summed on the nodes, and on far more points.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from leakgauge.inference.continuous.cases import Cases, Form
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.hidden import Hidden
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.nodes import Nodes
from leakgauge.inference.continuous.visit import Visit
from leakgauge.model.scenario import TRUTH, Schedule
from leakgauge.numerics import BLOCK, Floats, finite_or_zero, logsumexp, slices
from leakgauge.parallel.streams import probe

_OUTCOMES = 8
_NUMBERS = 2e6
"""In one scan."""
_AGREES = 1e-4
_SLOPES, _NUDGE = 64, 1e-7
_NODES_PER_SLOPE = 0.4
"""That puts them about 2.5 standard deviations apart in the middle of a panel."""


def least_order(compiled: Compiled, nodes: Nodes, measurements: int, order: int) -> int:
    """The first from this one on that agrees with every scan, or is half as fine as it."""
    drawer = compiled.drawers[TRUTH]
    is_short = drawer.form in (Form.SUM, Form.TWO_POINTS)
    whole = drawer.drawn(Schedule(n := measurements if is_short else 1), _OUTCOMES, probe()).cases
    for place, hidden in enumerate(compiled.hidden):
        for name in filter(hidden.model.has_density, nodes.names):
            known = nodes.scanned.setdefault((n, place, name), {})
            order = _Scan(_all_known(hidden, whole), whole, nodes, name, known).least_order(order)
    return order


def order_for_steps(compiled: Compiled, nodes: Nodes, readings: int) -> int:
    """The least at which the nodes would tell apart so many readings, if nothing were hidden.

    A light or a verdict turns on and off no faster than that. Its rarer answer may be in none of
    the outcomes that are scanned.
    """
    steepest = 0.0
    for drawer in compiled.drawers:
        model, cases = drawer.model, drawer.drawn(Schedule(1), _SLOPES, probe()).cases
        random = model.world.sources(model.needed)
        level = _all_known(Hidden(replace(model, revealed=[*random])), cases)
        for name in filter(model.has_density, nodes.names):
            values = cases.first_item(model).columns[name]
            before, after = (
                _logs(level, cases, name, x) for x in (values, nodes.nudged(name, values, _NUDGE))
            )
            slopes = np.abs(finite_or_zero(after - before)) / _NUDGE
            steepest = max(steepest, np.quantile(slopes, 0.9))
    return math.ceil(_NODES_PER_SLOPE * steepest * math.sqrt(readings))


def _logs(level: Level, cases: Cases, name: str, values: Floats) -> Floats:
    cases = cases.starting_from({name: values})
    visit = Visit(level, cases, level.rows(len(cases)), np.zeros((len(cases), 1, 0)))
    return visit.measured().joint_total(np.zeros((len(cases), 0)))[:, 0]


def finer(order: int) -> int:
    return round(1.5 * order)


def _all_known(hidden: Hidden, cases: Cases) -> Level:
    model = hidden.model
    known = [name for name in model.world.variables if name in model.laws.keys() - model.formulas]
    model = replace(model, revealed=[*model.revealed, *known])
    return Level.top(replace(hidden, model=model), 1, cases.counts.shape[2])


@dataclass(frozen=True)
class _Scan:
    level: Level
    cases: Cases
    nodes: Nodes
    name: str
    known: dict[tuple[int, int], Floats]

    def least_order(self, order: int) -> int:
        panels = len(self.nodes.rule(self.name, 1)[0])
        pieces = int(np.clip(_NUMBERS / (8 * _OUTCOMES * panels * self.level.width), 4, 256))
        if self.level.is_drawn or order >= 4 * pieces:
            return order
        fine = self._sums(8, pieces)
        while order < 4 * pieces:
            gaps = np.abs(self._sums(order, 1) - fine)
            if not gaps[np.isfinite(fine)].sum() > _AGREES * _OUTCOMES:
                break
            order = finer(order)
        return order

    def _sums(self, order: int, pieces: int) -> Floats:
        if (order, pieces) not in self.known:
            self.known[order, pieces] = self._on(*self.nodes.rule(self.name, order, pieces))
        return self.known[order, pieces]

    def _on(self, points: Floats, log_widths: Floats) -> Floats:
        outcomes, places = np.divmod(np.arange(_OUTCOMES * len(points)), len(points))
        logs = np.zeros(len(outcomes))
        for part in slices(len(logs), int(BLOCK // self.level.width)):
            cases = self.cases.take(outcomes[part])
            logs[part] = _logs(self.level, cases, self.name, points[places[part]])
        return logsumexp(logs.reshape(_OUTCOMES, -1) + log_widths, axis=1)
