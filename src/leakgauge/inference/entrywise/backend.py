"""The entrywise side of the seam."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference import timing
from leakgauge.inference.backend import Backend, Compiler, Effort, Inspections, Plan, Query
from leakgauge.inference.entrywise.additive import Additive
from leakgauge.inference.entrywise.coarseness import CellCheck
from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.controlled import Controlled
from leakgauge.inference.entrywise.inspections import EntrywiseInspections, Plausibility, history
from leakgauge.inference.entrywise.layout import Layout
from leakgauge.inference.entrywise.listed import ListedSecret
from leakgauge.inference.entrywise.safeguards import Safeguards
from leakgauge.inference.entrywise.sampler import EntrywiseSampler
from leakgauge.inference.entrywise.scalars import scenario_of
from leakgauge.inference.entrywise.scores import OwnSecret
from leakgauge.inference.entrywise.secrets import NOTHING, entries_of, secret_of
from leakgauge.inference.entrywise.trial import Trial
from leakgauge.inference.entrywise.views import View, bin_views, whole_view
from leakgauge.inference.entrywise.workload import crossing, workload_of
from leakgauge.inference.estimate import EXACT, Refusal
from leakgauge.inference.mean import Mean
from leakgauge.inference.measure import Answer
from leakgauge.inference.monte_carlo import MonteCarlo, Sampler
from leakgauge.inference.scored import Readings, Scored
from leakgauge.inference.strata import stratified
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Scenario, Schedule
from leakgauge.numerics import Floats, Ints, Rng
from leakgauge.parallel.streams import Seed, probe


@dataclass(frozen=True, eq=False, kw_only=True)
class EntrywiseBackend(Backend):
    layout: Layout
    compiled: Compiled
    own: Sequence[OwnSecret]
    """The scenario's secrets, before they are split by entry or by bin."""
    others: Compiler
    safeguards: Safeguards
    cells: CellCheck
    favoured: Floats | None = None
    """The log of how much more often each true lasting shared state is drawn."""

    @classmethod
    def of(cls, scenario: Scenario, others: Compiler) -> Self:
        layout = Layout(scenario)
        compiled = Compiled.of(layout)
        if scenario.cover == "both" and compiled.is_additive:
            compiled = replace(
                compiled, plates=tuple(p.where_worlds_differ() for p in compiled.plates)
            )
        secrets: Sequence[Any]
        secrets = own = [secret_of(layout, compiled, name) for name in scenario.secrets]
        if scenario.by_entry:
            secrets = entries_of(own[0])
        if scenario.by_bin:
            secrets = own * (1 + 2 * (layout.kinds[scenario.by_bin].length or 1))
        safeguards = Safeguards(layout, compiled)
        return cls(
            scenario=scenario,
            layout=layout,
            compiled=compiled,
            own=own,
            secrets=secrets,
            others=others,
            safeguards=safeguards,
            cells=CellCheck(layout, compiled, others),
            kinds=layout.kinds,
            warnings=tuple(safeguards.caveats()),
            shares_likelihood=safeguards.shares_likelihood,
            allows_truth=safeguards.allows_truth,
            has_classes=compiled.has_classes,
            depths=safeguards.depths,
        )

    @cached_property
    def _views(self) -> list[View]:
        if (output := self.scenario.by_bin) is None:
            return [whole_view(self.compiled)]
        return list(bin_views(self.compiled, output, self.scenario.worlds[TRUTH].variables))

    def _trial(self, schedule: Schedule, roles: Sequence[Role] = tuple(Role)) -> Trial:
        return Trial(self.compiled, self.own, schedule, self._views, self.scenario.by_entry, roles)

    def _refusal(self, trial: Trial) -> Refusal | None:
        """Why the trial's outcomes cannot be scored."""
        return self.compiled.refusal or crossing(trial, self.layout)

    def _checked(self, trial: Trial) -> Trial:
        if refusal := self._refusal(trial):
            raise TooLargeError(refusal.where or self.scenario.where, refusal.reason)
        return trial

    def plan(self, query: Query[Answer], method: str) -> Plan[Answer] | Refusal:
        if self.scenario.later_items and query.schedule.items > 1:
            return Refusal("the channel of several items is not listed beside a pattern.")
        return self._summed(query, self.own) if method == EXACT else self._sampled(query)

    def _summed(self, query: Query[Any], secrets: Sequence[OwnSecret]) -> Additive | Refusal:
        if not query.measure.adds_up:
            return Refusal("the outcomes of so many entries cannot be listed.")
        if not self.compiled.is_additive:
            names = ", ".join(name for name in self.layout.random if name in self.layout.shared)
            return Refusal(
                f"the entries share {names}, so their terms do not add up.", is_of_size=False
            )
        for secret in (secret for secret in secrets if not secret.is_product):
            reason = f"the terms of the secret {secret.name} do not add up over the entries."
            return Refusal(reason, is_of_size=False)
        return Additive(self.layout, self.compiled, secrets, self._views, query, self.others)

    def _sampled(self, query: Query[Any]) -> Plan[Any] | Refusal:
        measure, effort = query.measure, query.effort
        for secret in self.own if measure.needs_every_value else ():
            if not _can_draw_each(secret):
                return Refusal(
                    f"the values of the secret {secret.name} are too many, or too rare, to draw "
                    "each of them. Choose another secret, or give it fewer values with a threshold."
                )
        trial = self._trial(query.schedule, tuple(Role) if measure.needs_scores else ())
        trial.keeps_means = measure.rule is not None
        if refusal := self._refusal(trial):
            return refusal
        if isinstance(measure, Mean) and not all(secret.is_product for secret in self.own):
            nothing = secret_of(self.layout, self.compiled, NOTHING)
            plan = self._summed(replace(query, effort=effort.summing(limits.AUTO_TERMS)), [nothing])
            if not isinstance(known := plan if isinstance(plan, Refusal) else plan.run(), Refusal):
                trial.secrets = [*self.own, nothing]
                query = replace(query, measure=Controlled(measure, known.mean))
        workload = workload_of(trial, measure.drawn_from)

        def sampler_of(role: Role) -> Sampler:
            trial.centre(effort.summing(limits.AUTO_TERMS))
            trial.make_tables(measure.drawn_from, effort.workers)
            return EntrywiseSampler(trial, role, workload, self.favoured, self.safeguards.is_wary)

        return MonteCarlo(self, query, sampler_of, workload.terms, timing.TABLES).checked()

    def apart(self) -> list[tuple[list[int], Self]]:
        """A sum over many entries is sampled, and slowly, which must not hold the others up."""

        def is_slow(secret: OwnSecret) -> bool:
            if self.compiled.is_additive:
                return not secret.is_product
            return isinstance(secret, ListedSecret) and secret.sums.terms > 4096

        slow = [[place] for place, secret in enumerate(self.own) if is_slow(secret)]
        quick = [place for place, secret in enumerate(self.own) if not is_slow(secret)]
        if len(groups := [*filter(None, [quick]), *slow]) == 1:
            return super().apart()
        return self.remembered("apart", lambda: [(places, self._with(places)) for places in groups])

    def _with(self, places: Sequence[int]) -> Self:
        own = [self.own[place] for place in places]
        secrets = {secret.name: self.scenario.secrets[secret.name] for secret in own}
        return replace(self, scenario=replace(self.scenario, secrets=secrets), own=own, secrets=own)

    def parts(self, place: int) -> list[tuple[int, Scenario]] | Refusal:
        if not (self.compiled.is_additive and (secret := self.own[place]).is_product):
            return super().parts(place)
        plates = [(p, x) for p, x in zip(self.compiled.plates, secret.codings, strict=True) if x]
        if (count := sum(len(plate.counts) for plate, _ in plates)) > limits.PARTS:
            return Refusal(f"it has {count:,} kinds of entry, and the limit is {limits.PARTS:,}.")
        return [
            (int(count), scenario_of(self.layout, places, plate.shown, coding.slots, secret.name))
            for plate, coding in plates
            for count, places in zip(plate.counts, plate.examples(), strict=True)
        ]

    def evened(self, place: int) -> Self:
        backend = self._with([place])
        if not (isinstance(secret := self.own[place], ListedSecret) and _is_of_shared(secret)):
            return backend
        shape = self.compiled.shared[TRUTH].log_item.shape
        values = np.broadcast_to(secret.of_ends[TRUTH][0], math.prod(shape)).reshape(shape)
        return replace(backend, favoured=np.where(values >= 0, -secret.logs[TRUTH][values], 0))

    def inspections(self, schedule: Schedule, cases: int, rng: Rng, effort: Effort) -> Inspections:
        whole = self._checked(self._trial(schedule, [BELIEF]))
        step = self._trial(Schedule(schedule.measurements if schedule.items > 1 else 1), [BELIEF])
        step.make_tables([TRUTH], effort.workers, cases * schedule.length, schedule.length)
        lasting = stratified(np.exp(self.compiled.shared[TRUTH].log_lasting).ravel(), cases, rng)
        return EntrywiseInspections(step, schedule, lasting, effort.seed, whole.widest)

    def follow(self, readings: Readings, items: Sequence[Ints]) -> Iterator[Scored]:
        self._checked(self._trial(Schedule(max(map(len, items)), len(items)), [BELIEF]))
        return history(self.compiled, self.own, readings, items)

    def implausible(self, readings: Readings, rows: Ints, seed: Seed) -> int | None:
        held = self._checked(self._trial(Schedule(len(rows)), [TRUTH])).widest
        test = self.remembered(
            (Plausibility, seed), lambda: Plausibility(self.compiled, seed, held)
        )
        return test.worst_row(readings, rows)

    def tails(self, depth: float) -> Scored:
        return self._extremes(Schedule(1), depth)

    def witnesses(self, schedule: Schedule) -> list[Scored]:
        few = dict.fromkeys(
            [Schedule(1), schedule.at_most(2), schedule.at_most(limits.WITNESS_STEPS)]
        )
        return [self._extremes(x, limits.DEPTH) for x in few if not self._refusal(self._trial(x))]

    def _extremes(self, schedule: Schedule, depth: float) -> Scored:
        trial, rng = replace(self._trial(schedule), may_sum=False), probe()
        terms = workload_of(trial, []).terms
        drawing = trial.drawing(TRUTH, depth)
        lasting = drawing.lasting(rng, int(np.clip(limits.WITNESS_TERMS / 16 / terms, 2, 1024)))
        return trial.run(rng, drawing, drawing.measurement(rng, lasting))

    def may_refute(self, schedule: Schedule) -> bool:
        return self.safeguards.may_refute

    @property
    def has_surprises(self) -> bool:
        return self.safeguards.has_surprises

    def blur(self, schedule: Schedule) -> float:
        return self.safeguards.blur(schedule)

    def warnings_at(self, schedule: Schedule) -> tuple[str, ...]:
        return (*super().warnings_at(schedule), *self.cells.warnings_at(schedule))


def _is_of_shared(secret: OwnSecret) -> bool:
    return isinstance(secret, ListedSecret) and not secret.sums.steps


def _can_draw_each(secret: OwnSecret) -> bool:
    """Whether draws meet every true value: only shared states can be drawn evenly."""
    if not secret.is_listed:
        return False
    return _is_of_shared(secret) or secret.logs[TRUTH][secret.logs[TRUTH] > -np.inf].min() > -4
