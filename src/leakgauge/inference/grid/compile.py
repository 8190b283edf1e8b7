"""Turn a scenario into arrays: list the states, build the instruments, and find the kernels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leakgauge import limits
from leakgauge.inference.backend import check_kinds, shallow
from leakgauge.inference.grid import particles
from leakgauge.inference.grid.compiled import Compiled, GridSecret, Population
from leakgauge.inference.grid.factors import Factor
from leakgauge.inference.grid.groups import Verdict, groups_of
from leakgauge.inference.grid.instrument import Instrument
from leakgauge.inference.grid.staging import build_instrument
from leakgauge.inference.grid.verdicts import Judge, VerdictFactor
from leakgauge.inference.listing import listing_of
from leakgauge.model.frame import Frame
from leakgauge.model.heavy_tails import heavy_tails
from leakgauge.model.scenario import BELIEF, TRUTH, Cover, Role, Rule, Scenario
from leakgauge.model.states import States, list_states, root_log_weights
from leakgauge.model.world import World
from leakgauge.numerics import Ints, Mask, distinct
from leakgauge.parallel.streams import Seed

_DEPTHS = (limits.HIDDEN_DEPTH, 3000.0, 700.0, 150.0, limits.DEPTH)


def compile_grid(scenario: Scenario, count: int, seed: Seed) -> tuple[Compiled, list["Likelihood"]]:
    """A reading that is reused gets so many particles."""
    if not scenario.reused:
        return _listed(scenario)
    compiled, likelihoods = _listed(particles.with_particles(scenario, count, seed))
    particles.check_coarse(scenario, compiled)
    return particles.thinly_smoothed(compiled, scenario, count), likelihoods


def _listed(scenario: Scenario) -> tuple[Compiled, list["Likelihood"]]:
    (groups, verdicts), caveats = groups_of(scenario), tuple(heavy_tails(scenario))
    likelihoods = [
        Likelihood.of(scenario, role, worlds, groups, verdicts)
        for role, worlds in scenario.by_likelihood.items()
    ]
    factors = (
        *(_factor(scenario, likelihoods, place, verdicts) for place in range(len(groups))),
        *(_verdict(scenario, likelihoods, *pair) for pair in enumerate(verdicts, len(groups))),
    )
    populations = tuple(each for likelihood in likelihoods for each in likelihood.populations())
    if scenario.later_items:
        populations = tuple(map(_with_later, populations, scenario.worlds, scenario.later_items))
    secrets = tuple(s for name in scenario.secrets for s in _secrets(scenario, name, populations))
    inputs = tuple(each.inputs for each in likelihoods)
    return Compiled(factors, inputs, populations, secrets, caveats), likelihoods


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The states of the worlds that share it, and an instrument for each group and verdict."""

    role: Role
    states: States
    instruments: list[Instrument]
    inputs: tuple[Ints, ...]
    """For each instrument, every kernel's input."""
    kernel_of_state: Ints
    wanted_depth: float
    judges: Mapping[str, Judge]

    @staticmethod
    def of(
        scenario: Scenario,
        role: Role,
        worlds: Sequence[World],
        groups: Sequence[tuple[str, ...]],
        verdicts: Sequence[Verdict],
    ) -> "Likelihood":
        states = list_states(worlds, scenario.lasting(worlds))
        depths = _depths(states, role, scenario.cover)
        built = [build_instrument(worlds[0], states.frame, names, depths) for names in groups]
        judges = {}
        for verdict in verdicts:
            judges[verdict.name], inputs_of_states = _judge(
                worlds[0], states.frame, verdict, depths
            )
            built.append((judges[verdict.name].instrument, inputs_of_states))
        first, kernels = distinct((inputs for _, inputs in built), states.frame.size)
        instruments = [instrument for instrument, _ in built]
        inputs = tuple(inputs[first] for _, inputs in built)
        return Likelihood(role, states, instruments, inputs, kernels, min(depths[0], 700.0), judges)

    def populations(self) -> Iterator[Population]:
        count = int(self.kernel_of_state.max()) + 1
        for logs in self.states.logs:
            rows = np.flatnonzero(logs > -np.inf)
            arrays = logs[rows], self.states.classes[rows], self.kernel_of_state[rows]
            yield Population.of(self.role, self.states.frame.take(rows), *arrays, count)

    def covered(self, place: int, cover: Cover) -> Mask:
        """The inputs of one instrument whose outcomes a sum must cover."""
        allowed = self.states.logs > -np.inf
        summed = allowed.any(axis=0) if cover == "both" else allowed[0] & (self.role == TRUTH)
        inputs = self.inputs[place][self.kernel_of_state[summed]]
        return np.bincount(inputs, minlength=self.inputs[place].max() + 1) > 0

    @property
    def depth(self) -> float:
        depths = [x.depth for x in self.instruments] + [x.depth for x in self.judges.values()]
        return min(depths, default=np.inf)

    def caveats(self, allows_truth: bool) -> Iterator[str]:
        """An inspector who allows the truth finds a verdict very rare only where it is."""
        depths = [instrument.depth for instrument in self.instruments]
        if (min(depths, default=np.inf) if allows_truth else self.depth) < self.wanted_depth:
            yield shallow(self.depth)


def _judge(
    world: World, states: Frame, verdict: Verdict, depths: tuple[float, ...]
) -> tuple[Judge, Ints]:
    """And each state's input."""
    names = (*verdict.hidden, *verdict.shown)
    instrument, measured = build_instrument(world, states, names, depths)
    lasting = {name: part for name, part in world.space.definitions.items() if name not in names}
    rule = Rule(world.space.definitions[verdict.name], replace(world.space, definitions=lasting))
    states = replace(states, space=rule.space)
    first, inputs = distinct([measured, states.equivalent([rule.accept])[1]], states.size)
    count = world.stage_of(names[0]).count(1)
    return Judge(
        instrument, measured[first], states.take(first), rule, verdict.hidden, count
    ), inputs


def _depths(states: States, likelihood: Role, cover: Cover) -> tuple[float, ...]:
    """How far into their tails hidden counts must be followed, best first.

    With one likelihood, q(o) is at least p(o) times the least ratio of prior to truth, which says
    what depth is enough. With two, the truth's outcomes may lie anywhere in the inspector's tails.
    """
    if cover == "anything" or likelihood == BELIEF:
        return _DEPTHS
    enough = limits.DEPTH + max(0.0, np.nanmax(states.logs[TRUTH] - states.logs[-1]))
    return (min(enough, _DEPTHS[0]), *(depth for depth in _DEPTHS[1:] if depth < enough / 2))


def _factor(
    scenario: Scenario, likelihoods: list[Likelihood], place: int, verdicts: Sequence[Verdict]
) -> Factor:
    instruments = tuple(likelihood.instruments[place] for likelihood in likelihoods)
    check_kinds(scenario, instruments[TRUTH].kinds, instruments[-1].kinds)
    covered = tuple(likelihood.covered(place, scenario.cover) for likelihood in likelihoods)
    stage = scenario.worlds[TRUTH].stage_of(next(iter(instruments[TRUTH].kinds)))
    judges = [verdict for verdict in verdicts if verdict.given == place]
    is_tallied = any(verdict.hidden for verdict in judges)
    return Factor(instruments, covered, scenario.cover == "both", stage, is_tallied, bool(judges))


def _verdict(
    scenario: Scenario, likelihoods: list[Likelihood], place: int, verdict: Verdict
) -> VerdictFactor:
    return VerdictFactor(
        tuple(likelihood.instruments[place] for likelihood in likelihoods),
        tuple(likelihood.covered(place, scenario.cover) for likelihood in likelihoods),
        stage=scenario.worlds[TRUTH].stage_of(verdict.name),
        name=verdict.name,
        given=verdict.given,
        _judges=[likelihood.judges[verdict.name] for likelihood in likelihoods],
    )


def _with_later(population: Population, first: World, later: World) -> Population:
    changed = {
        name: population.frame.columns[name]
        for name, variable in later.variables.items()
        if variable.scope == "item" and variable is not first.variables[name]
    }
    change = root_log_weights(later, changed) - root_log_weights(first, changed)
    return replace(population, later_logs=population.logs + change)


def _secrets(scenario: Scenario, name: str, populations: Sequence[Population]) -> list[GridSecret]:
    """Both worlds are evaluated together, so that they agree on which values are equal."""
    parts, frames = scenario.secrets[name], [population.frame for population in populations]
    used = set().union(*(part.names for part in parts)) & set(frames[TRUTH].columns)
    columns = {n: np.concatenate([frame.columns[n] for frame in frames]) for n in sorted(used)}
    both = Frame(frames[TRUTH].space, columns, sum(frame.size for frame in frames))
    values = [both.spread(both.merged(part)) for part in parts]
    found = [(parts, values)]
    if scenario.by_entry:
        pairs = zip(parts, values, strict=True)
        found = [([part], [entry]) for part, x in pairs for entry in x.reshape(len(x), -1).T]
    secrets = []
    for own in found:
        fields, index = listing_of(scenario, name, *own)
        of_state = tuple(np.split(index, [frames[TRUTH].size]))
        secrets.append(GridSecret(**fields, of_state=of_state).within(tuple(populations)))
    return secrets
