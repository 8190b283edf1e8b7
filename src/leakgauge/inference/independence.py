"""Split what a schedule shows into strands, whichever backend has it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import Backend, Effort, Query
from leakgauge.inference.estimate import EXACT, Estimate, Refusal
from leakgauge.inference.measure import Measure
from leakgauge.inference.scored import Scored
from leakgauge.inference.strand import Chances, Strand, too_many_chances
from leakgauge.inference.summation import Summation
from leakgauge.model.scenario import TRUTH, Scenario, Schedule
from leakgauge.numerics import Floats, Ints, slices

_SIMULATED = Refusal("the channel is known only by simulation.")


def strands_of(backend: Backend, schedule: Schedule, effort: Effort) -> list[Strand] | Refusal:
    """For the first secret. What a hidden variable ties together stays one strand."""
    backend, schedule = backend.following(schedule)
    if backend.is_estimated:
        return _SIMULATED
    scenario, repeats = backend.scenario, 1
    truth, unknown = scenario.worlds[TRUTH], _scopes_beside_secret(scenario)
    own = {
        truth.variables[n].scope
        for n in truth.ancestors(scenario.secret_names) & {*truth.variables}
    }
    if own == {"class"} and "class" not in unknown:
        schedule, repeats = Schedule(schedule.measurements), schedule.items
    if not (strands := backend.strands(schedule)):
        if schedule.items == 1 and unknown <= {"measurement"} and not scenario.is_staged:
            schedule, repeats = Schedule(1), repeats * schedule.measurements
        rows = np.arange(backend.secrets[0].size)
        strands = [_Whole(backend, schedule, effort, count=1, row_of=rows)]
    depth = min(backend.depths[TRUTH], -math.log(backend.left_out) if backend.left_out else np.inf)
    return [replace(own, count=own.count * repeats, hidden_depth=depth) for own in strands]


def _scopes_beside_secret(scenario: Scenario) -> set[str]:
    """Those of all that is still random behind the revealed names, once the secret is given."""
    truth, scopes = scenario.worlds[TRUTH], {"class"} if scenario.chooser else set[str]()
    given = {part.bare_name for parts in scenario.secrets.values() for part in parts}
    reached = set(scenario.informative)
    for name in reversed([*truth.variables, *truth.outputs]):
        if name in reached and name not in given:
            variable = truth.variables.get(name)
            scopes.add(variable.scope if variable else truth.stage_of(name).scope)
            reached |= (variable or truth.outputs[name]).names
    return scopes


@dataclass(frozen=True, eq=False)
class _Listing(Measure[Floats, Estimate]):
    rows: Ints
    depth: float = limits.DEPTH

    drawn_from = ()
    settles = False
    may_thin = True

    def listed(self, scored: Scored, log_weights: Floats) -> Floats:
        pieces = (piece.atoms(0, TRUTH).log_likelihood[self.rows] for piece in scored.pieces())
        return np.hstack([*pieces]) + log_weights

    def joined(self, parts: Iterable[Floats]) -> Floats:
        return np.hstack([*parts])

    def summed(self, whole: Floats) -> Estimate:
        return Estimate.exact(whole)


@dataclass(frozen=True, eq=False)
class _Whole(Strand):
    """All the outcomes of a schedule. Every row is scored anyway, so all are kept if they fit."""

    backend: Backend
    schedule: Schedule
    effort: Effort
    _kept: dict[tuple[int, float], Chances] = field(default_factory=dict, init=False)

    def chances(
        self, rows: Ints, level: int, depth: float, most: float = limits.CHANNEL_CELLS
    ) -> Chances | Refusal:
        if kept := self._kept.get((level, depth)):
            return kept._replace(logs=kept.logs[rows], terms=kept.logs.shape[1] * len(rows))
        if isinstance(backend := self.backend.listed(self.schedule, level), Refusal):
            return backend
        if backend.is_estimated:
            return _SIMULATED
        measure = _Listing(rows, depth)
        if isinstance(
            plan := backend.plan(Query(measure, self.schedule, self.effort), EXACT), Refusal
        ):
            return plan
        if not isinstance(plan, Summation) or backend.secrets[0].size != len(self.row_of):
            return Refusal("its outcomes cannot be listed.")
        if isinstance(outcomes := plan.affordable(level), Refusal):
            return outcomes
        if refusal := too_many_chances(outcomes.size * len(rows), most):
            return refusal
        keeps = outcomes.size * len(self.row_of) <= limits.CHANNEL_CELLS / 2
        measure = replace(measure, rows=self.rows) if keeps else measure
        blocks = slices(outcomes.size, outcomes.block)
        logs = measure.joined(measure.listed(*outcomes.scored(block)) for block in blocks)
        found = Chances(logs, outcomes.refinable or backend is not self.backend, outcomes.terms)
        if keeps:
            self._kept[level, depth] = found
        return found._replace(logs=logs[rows]) if keeps else found
