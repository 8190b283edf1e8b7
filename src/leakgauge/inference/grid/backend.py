"""The grid's side of the seam."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from leakgauge import limits
from leakgauge.errors import TooLargeError
from leakgauge.inference.backend import (
    BLUR_WORTH_SAYING,
    Backend,
    Compiler,
    Effort,
    Inspections,
    Plan,
    Query,
    Ratio,
)
from leakgauge.inference.coarseness import Coarseness
from leakgauge.inference.estimate import EXACT, Refusal
from leakgauge.inference.grid import particles, tails
from leakgauge.inference.grid.coarseness import coarseness_of
from leakgauge.inference.grid.compile import compile_grid
from leakgauge.inference.grid.compiled import Compiled
from leakgauge.inference.grid.flips import cut_at_flips
from leakgauge.inference.grid.groups import groups_of
from leakgauge.inference.grid.history import Plausibility, history
from leakgauge.inference.grid.inspections import GridInspections, stratified_states
from leakgauge.inference.grid.nodes import Resolution, Unlistable
from leakgauge.inference.grid.outcomes import GridOutcomes
from leakgauge.inference.grid.sampler import GridSampler, Workload
from leakgauge.inference.grid.screen import Screen
from leakgauge.inference.grid.skipping import Skipping
from leakgauge.inference.grid.steering import Steering, can_steer
from leakgauge.inference.grid.strands import grid_strands
from leakgauge.inference.measure import Answer
from leakgauge.inference.monte_carlo import FIRST_ROUND, ROUND, MonteCarlo
from leakgauge.inference.scored import Readings, Scored
from leakgauge.inference.steering import RUN
from leakgauge.inference.strand import Strand
from leakgauge.inference.summation import Summation
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Scenario, Schedule
from leakgauge.model.states import count_states
from leakgauge.numerics import Ints, Rng
from leakgauge.parallel.streams import Seed

_FIRST_PARTICLES = 16
"""Enough to compile with. An answer draws its own."""


def states_in(scenario: Scenario) -> float | Refusal:
    """Found without listing them."""
    if scenario.continuous:
        return Refusal("")
    if scenario.by_bin:
        return Refusal("its bins are not independent, given the variables.", is_of_size=False)
    total = 0
    for worlds in scenario.by_likelihood.values():
        # Redrawn variables are summed out in stages, but a vector's values are listed at once.
        vectors = scenario.needed(worlds) & {n for n, v in worlds[0].variables.items() if v.size}
        names = worlds[0].ancestors(vectors) | scenario.lasting(worlds)
        if isinstance(count := count_states(worlds, names), TooLargeError):
            return Refusal(count.message, count.where)
        total += count
    return total


@dataclass(frozen=True, eq=False, kw_only=True)
class GridBackend(Backend):
    compiled: Compiled
    evened_at: int | None = None

    @staticmethod
    def cost(scenario: Scenario) -> float | Refusal:
        return Refusal("") if scenario.chooser else states_in(scenario)

    @classmethod
    def compile(cls, scenario: Scenario, others: Compiler) -> Self:
        return cls._of(scenario, _FIRST_PARTICLES, (0,))

    @classmethod
    def _of(cls, scenario: Scenario, count: int, seed: Seed, **more: Any) -> Self:
        """`count` and `seed` are those of the particles, if it needs any."""
        compiled, likelihoods = compile_grid(scenario, count, seed)
        true, assumed = likelihoods[TRUTH], likelihoods[-1]
        allows_all = compiled.populations[BELIEF].frame.size == true.states.frame.size
        allows_truth = compiled.shares_likelihood and allows_all
        return cls(
            scenario=scenario,
            compiled=compiled,
            secrets=compiled.secrets,
            kinds=compiled.kinds,
            warnings=tuple(assumed.caveats(allows_truth)),
            shares_likelihood=compiled.shares_likelihood,
            allows_truth=allows_truth,
            has_classes=compiled.has_classes,
            depths=(true.depth, assumed.depth),
            simulated=compiled.simulated,
            particles=count * bool(scenario.reused),
            repeats=max((factor.repeats for factor in compiled.factors), default=1),
            **more,
        )

    def plan(self, query: Query[Answer], method: str) -> Plan[Answer] | Refusal:
        may_skip = query.measure.may_skip and query.schedule.items == 1
        skipping = self._skipping if may_skip else None
        if method == EXACT:
            return self._summed(query, skipping)
        n, compiled = query.schedule.measurements, self.compiled
        compiled = compiled.on_nodes(n) if query.measure.is_smooth else compiled
        backend = self if compiled is self.compiled else replace(self, compiled=compiled)
        return backend._sampled(query, skipping)

    def _summed(self, query: Query[Answer], skipping: Skipping | None) -> Plan[Answer] | Refusal:
        measure, schedule = query.measure, query.schedule
        plain = Resolution(literal=not measure.is_smooth, depth=measure.depth)
        plain = replace(plain, thinned=measure.may_thin, pooled=measure.may_pool)
        plain = replace(plain, most_terms=query.effort.most_terms)
        n, rule = schedule.measurements, measure.rule
        resolution = cut_at_flips(plain, rule, self.compiled, n) if rule else plain
        if isinstance(resolution, Refusal):
            return resolution

        def at_level(level: int) -> GridOutcomes | Refusal:
            try:
                finer = replace(resolution, level=level)
                return GridOutcomes(self.compiled, schedule, finer, skipping)
            except Unlistable as error:
                return error.refusal

        return Summation(self, query, at_level).checked()

    def _sampled(self, query: Query[Answer], skipping: Skipping | None) -> Plan[Answer] | Refusal:
        schedule = query.schedule
        tests_hypotheses = self.scenario.cover == "both"
        is_wary = not (self.shares_likelihood or tests_hypotheses)
        workload = Workload.of(self.compiled, schedule, skipping)
        if workload.numbers > limits.NUMBERS_PER_DRAW:
            return Refusal(
                f"{schedule.measurements:,} measurements give {workload.numbers:.2g} numbers that "
                f"no sum can replace, and the limit is {limits.NUMBERS_PER_DRAW:.2g}. "
                "Use fewer measurements."
            )

        def sampler_of(role: Role) -> GridSampler:
            screening = skipping and self._screening(query.effort)
            n, steering = schedule.measurements, None
            if not is_wary and self._is_steered(query, workload):
                steering = Steering.of(self.compiled, role, n, tests_hypotheses)
            return GridSampler(self.compiled, role, schedule, screening, is_wary, steering=steering)

        return MonteCarlo(self, query, sampler_of, workload.terms * workload.twins).checked()

    def _is_steered(self, query: Query[Any], workload: Workload) -> bool:
        """Steered draws give their error by whole runs, so there must be enough of those."""
        is_plain = query.schedule.items == 1 and not self.has_surprises and can_steer(self.compiled)
        draws = min(query.effort.draws or FIRST_ROUND, limits.SAMPLED_TERMS / workload.terms)
        draws = min(draws, query.measure.most_draws)
        fits = not query.effort.draws % ROUND and workload.block >= 2 * RUN
        return query.measure.may_steer and is_plain and fits and draws >= FIRST_ROUND

    @cached_property
    def _skipping(self) -> Skipping | None:
        return Skipping.of(self.compiled)

    def _screening(self, effort: Effort) -> Skipping | None:
        """Only draws have use for the screen, which takes a pass over all states to build."""
        if not (skipping := self._skipping) or not (spectrum := skipping.spectrum):
            return skipping
        screen = self.remembered(Screen, lambda: Screen.of(spectrum, effort.workers))
        return replace(skipping, screen=screen)

    def evened(self, place: int) -> Self:
        compiled = self.compiled.evened(self.compiled.secrets[place])
        return replace(self, compiled=compiled, secrets=compiled.secrets, evened_at=place)

    def with_particles(self, count: int, seed: Seed) -> Self:
        found = replace(self._of(self.scenario, count, seed), warnings=self.warnings)
        return found if self.evened_at is None else found.evened(self.evened_at)

    def halved(self, rng: Rng) -> Self:
        compiled = particles.halved(self.compiled, rng)
        return replace(self, compiled=compiled, secrets=compiled.secrets)

    def with_simulated(self, change: Callable[[Any], Any]) -> Self:
        compiled = self.compiled.with_simulated(change)
        return replace(self, compiled=compiled, simulated=compiled.simulated)

    def inspections(self, schedule: Schedule, cases: int, rng: Rng, effort: Effort) -> Inspections:
        states = stratified_states(self.compiled, cases, rng, self.scenario.is_leg)
        skipping = self._screening(effort) if schedule.items == 1 else None
        return GridInspections(self.compiled, schedule, states, effort.seed, skipping)

    def follow(self, readings: Readings, items: Sequence[Ints]) -> Iterator[Scored]:
        return history(self.compiled, readings, items)

    def implausible(self, readings: Readings, rows: Ints, seed: Seed) -> int | None:
        test = self.remembered((Plausibility, seed), lambda: Plausibility(self.compiled, seed))
        return test.worst_row(readings, rows)

    def may_refute(self, schedule: Schedule) -> bool:
        if self.allows_truth or not self.shares_likelihood or schedule.items > 1:
            return not self.allows_truth
        return not all(secret.always_possible for secret in self.compiled.secrets)

    def witnesses(self, schedule: Schedule) -> list[Scored]:
        return [self.tails(limits.DEPTH), tails.contradiction_scores(self.compiled, schedule)]

    def tails(self, depth: float) -> Scored:
        return tails.tail_scores(self.compiled, depth)

    def log_ratio(self, schedule: Schedule) -> Ratio:
        return tails.log_ratio(self.compiled, schedule)

    def seems_independent(self, items: int) -> bool:
        is_plain = not self.scenario.chooser and self.linked(Schedule(1, items)).items == 1
        return is_plain and self.compiled.seems_independent

    def strands(self, schedule: Schedule) -> list[Strand]:
        return [] if self.scenario.chooser else grid_strands(self.compiled, schedule)

    @property
    def has_surprises(self) -> bool:
        """Not where the log-likelihood is a straight line in readings that vary in every draw."""
        return any(not f.sums or f.rare_events(TRUTH) for f in self.compiled.factors)

    def scatter(self, schedule: Schedule) -> float:
        counts = self.compiled.counts(schedule.measurements)
        return schedule.items * sum((n - 1) * f.sums.scatter for f, n in counts if f.sums)

    def blur(self, schedule: Schedule) -> float:
        blur = max([0, *(f.blur(n) for f, n in self.compiled.counts(schedule.measurements))])
        return blur if blur > BLUR_WORTH_SAYING else 0.0

    @cached_property
    def _coarseness(self) -> tuple[Coarseness, ...]:
        worlds = [worlds[0] for worlds in self.scenario.by_likelihood.values()]
        _, verdicts = groups_of(self.scenario)
        judged = {verdict.name: verdict.hidden for verdict in verdicts}
        names = [each for name in self.scenario.revealed for each in judged.get(name, [name])]
        return coarseness_of(worlds, list(dict.fromkeys(names)), self.scenario.secret_names)

    @property
    def _most_telling(self) -> int:
        """How many measurements at random settings one round can tell as much as."""
        return self.repeats

    def warnings_at(self, schedule: Schedule) -> tuple[str, ...]:
        is_repeated = any(factor.stage.is_repeated for factor in self.compiled.factors)
        counts = (schedule.measurements if is_repeated else 1) * self._most_telling, schedule.items
        coarse = {each.name: text for each in self._coarseness if (text := each.warning(*counts))}
        return (*super().warnings_at(schedule), *coarse.values())
