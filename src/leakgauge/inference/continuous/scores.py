"""Score a block of outcomes: an integral in each world, and another with each secret held."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.curvature import Quadratic
from leakgauge.inference.continuous.integral import Check, Integral, Integrator, bias_bound
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.proposal import Care
from leakgauge.inference.continuous.secrets import DenseSecret
from leakgauge.inference.continuous.tuning import LEAST_CARE, raised, terms_of
from leakgauge.inference.posterior import Atoms
from leakgauge.inference.scored import DensityPosterior, Readings, Scored
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import BLOCK, Floats, Rng, Values, finite_or_zero, logsumexp, slices
from leakgauge.parallel.streams import Seed, Stream, generator

OwnSecret = DenseSecret | ListedSecret


class Over(IntEnum):
    """What an integral gives."""

    EVIDENCE = 0
    JOINT = 1
    """The density of the outcome with a value of the secret."""
    PRIOR = 2


class Key(NamedTuple):
    over: Over
    role: Role
    place: int = 0


@dataclass(frozen=True)
class Tuned:
    """Each integral finds its own care, as far as so many terms for an outcome allow."""

    allowed: float
    terms: float
    first: Callable[[Key, Level, float], Care]
    """The care to begin with, given how often the integral is done for an outcome."""


@dataclass(eq=False)
class Scores(Scored):
    """Each integral is done when it is first needed, and leaves its checks [`Check`, outcomes]."""

    compiled: Compiled
    secrets: Sequence[OwnSecret]
    cases: Cases
    cares: dict[Key, Care]
    seed: Seed
    kept: int = 1
    """Draws from the inspector's posterior."""
    tuned: Tuned | None = None
    checks: dict[Key, Floats] = field(default_factory=dict, init=False)
    levels: dict[Key, tuple[Level, float]] = field(default_factory=dict, init=False)
    """Each integral's, and how often it was done for an outcome."""
    _evidence: dict[Role, Integral] = field(default_factory=dict, init=False)
    _atoms: dict[tuple[int, Role], Atoms] = field(default_factory=dict, init=False)
    _within: dict[int, Integral] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.count, self.rng = len(self.cases), generator(*self.seed, Stream.INNER)

    def _integral(
        self, key: Key, level: Level, cases: Cases, runs: int = 1, kept: int = 0
    ) -> Integral:
        """For each case and choice. So many `runs` of cases exclude each other."""
        if self.tuned and key not in self.cares:
            self.cares[key] = self.tuned.first(key, level, len(cases) / self.count)
        while True:
            care = self.cares.get(key, LEAST_CARE)
            found = Integrator(level, cases, care, self.rng, kept).over(level.rows(len(cases)))
            count, is_real = level.choices * runs, not np.any(self.cases.has_witness)
            checks = found.checks_of_runs(count, is_real / count)
            more = raised(care, checks.mean(axis=1), self.tuned.allowed) if self.tuned else care
            if (
                not self.tuned
                or more == care
                or terms_of(level, more) * len(cases) > self.tuned.terms * self.count
            ):
                break
            self.cares[key] = more
        checks = checks.reshape(len(Check), self.count, -1).mean(axis=2)
        _, before = self.levels.get(key, (level, 0))
        self.checks[key] = (self.checks[key] + checks) / 2 if before else checks
        self.levels[key] = level, before + len(cases) / self.count
        return found

    @property
    def bias(self) -> float:
        return max([0.0, *(float(bias_bound(own.mean(axis=1))) for own in self.checks.values())])

    def _by_choice(self, role: Role) -> Integral:
        role = BELIEF if self.compiled.agree_given((), self.cases.counts.shape[1]) else role
        if role not in self._evidence:
            is_dense = any(isinstance(secret, DenseSecret) for secret in self.secrets)
            level, kept = (
                self.compiled.level(role, self.cases),
                self.kept * (is_dense and role == BELIEF),
            )
            self._evidence[role] = self._integral(
                Key(Over.EVIDENCE, role), level, self.cases, kept=kept
            )
        return self._evidence[role]

    def evidence(self, role: Role) -> Integral:
        return self._by_choice(role).summed(self.compiled.level(role, self.cases).choices, self.rng)

    def joint(self, place: int, role: Role, cases: Cases) -> Floats:
        level = self.compiled.level(role, cases, self.secrets[place].target)
        return (
            self._integral(Key(Over.JOINT, role, place), level, cases)
            .summed(level.choices, self.rng)
            .corrected
        )

    def prior(self, place: int, role: Role, cases: Cases) -> Floats:
        level = self.compiled.before_readings(role, self.secrets[place].target)
        return (
            self._integral(Key(Over.PRIOR, role, place), level, cases)
            .summed(level.choices, self.rng)
            .corrected
        )

    def first_item(self, role: Role = TRUTH) -> Frame:
        """The states that made the outcomes."""
        world, at = (
            self.compiled.models[role].world,
            np.pad(np.arange(self.count)[:, None], ((0, 0), (0, 2))),
        )
        columns = {
            name: self.cases.get(name, at) for name in world.variables if name in self.cases.values
        }
        return Frame(world.space, columns, self.count)

    def _held(self, place: int) -> Cases:
        return replace(self.cases, secret=self.secrets[place].target.coded(self.first_item()))

    def atoms(self, place: int, role: Role) -> Atoms:
        if (place, role) not in self._atoms:
            is_dense = isinstance(self.secrets[place], DenseSecret)
            self._atoms[place, role] = (self._drawn if is_dense else self._listed)(place, role)
        return self._atoms[place, role]

    def both(self, place: int) -> tuple[Atoms, Atoms]:
        secret, items = self.secrets[place], self.cases.counts.shape[1]
        if isinstance(secret, DenseSecret):
            if not self.compiled.agree_given(secret.whole, items):
                return super().both(place)
            believed, cases = self.atoms(place, BELIEF), self._held(place)
            prior, evidence = self.prior(place, TRUTH, cases)[None], self.evidence(TRUTH).corrected
            return Atoms(believed.values, prior, believed.log_likelihood, evidence), believed
        bare = [part.expression.bare_name or "" for part in secret.target.parts]
        if self.compiled.agree_given(bare, items) and (secret.logs[BELIEF] > -np.inf).all():
            believed = self.atoms(place, BELIEF)
            return replace(believed, log_prior=secret.logs[TRUTH]), believed
        true, believed = super().both(place)
        is_lost = np.isneginf(believed.log_likelihood) & (true.log_likelihood > -np.inf)
        if self.compiled.allows_truth and is_lost.any():  # too rare to be drawn, not impossible
            logs = true.log_likelihood + true.log_prior[:, None]
            key = next(key for key in reversed(self.checks) if key.role == BELIEF)
            self.checks[key][Check.BIAS] += 2 * (is_lost * np.exp(logs - logsumexp(logs))).sum(
                axis=0
            )
            believed = replace(
                believed,
                log_likelihood=np.where(is_lost, true.log_likelihood, believed.log_likelihood),
            )
        return true, believed

    def _drawn(self, place: int, role: Role) -> Atoms:
        cases, evidence = self._held(place), self.evidence(role).corrected
        prior, entropy = self.prior(place, role, cases), None
        logs = self.joint(place, role, cases) - prior
        if role == BELIEF:
            posterior = Posterior(self, place)
            entropy = finite_or_zero(-posterior.log_density(posterior.draws[:, :1])[:, 0])
        return Atoms(np.zeros((1, self.count), int), prior[None], logs[None], evidence, entropy)

    def _listed(self, place: int, role: Role) -> Atoms:
        secret = self.secrets[place]
        assert isinstance(secret, ListedSecret)
        is_shown = not secret.target.names.isdisjoint(self.compiled.models[role].revealed)
        is_chosen = secret.is_of_choices and not is_shown
        joint = (
            self._of_choices(secret, role) if is_chosen else self._of_values(place, secret, role)
        )
        prior = secret.real_logs[role]
        logs = np.where(prior[:, None] > -np.inf, joint - prior[:, None], -np.inf)
        return Atoms(np.arange(secret.size), secret.logs[role], logs)

    def _of_choices(self, secret: ListedSecret, role: Role) -> Floats:
        """[values, outcomes], from the evidence's own parts."""
        level = self.compiled.level(role, self.cases)
        frame = level.visit(
            self.cases, level.rows(1), np.zeros((level.choices, 1, level.unknowns))
        ).frame
        logs = self._by_choice(role).corrected.reshape(self.count, -1).T
        has_value = [secret.target.holds(frame, point[None]) for point in secret.points]
        return np.array(
            [logsumexp(logs[own]) if own.any() else logs[0] - np.inf for own in has_value]
        )

    def _of_values(self, place: int, secret: ListedSecret, role: Role) -> Floats:
        """The same, from an integral for each value, which starts from a state that has it."""
        model, outcomes = self.compiled.models[role], np.arange(self.count).repeat(secret.size)
        values = np.tile(np.arange(secret.size), self.count)
        cases = replace(self.cases.take(outcomes), secret=secret.points[values])
        starts = {n: x[values] for n, x in secret.examples[role].items() if n not in model.revealed}
        if role == BELIEF and (true := self._within.get(place)):
            starts |= {
                n: _where(true.logs > -np.inf, true.draws[n][:, 0], x)
                for n, x in starts.items()
                if n in true.draws
            }
        if self.cases.has_witness:
            frame = self.first_item().take(outcomes)
            is_own = secret.target.holds(frame, cases.secret)
            starts = {n: _where(is_own, frame.columns[n], x) for n, x in starts.items()}
            cases = replace(cases.starting_from(starts), has_witness=is_own)
        else:
            cases = cases.starting_from(starts)
        level = self.compiled.level(role, cases, secret.target)
        found = self._integral(
            Key(Over.JOINT, role, place), level, cases, secret.size, int(role == TRUTH)
        )
        found = found.summed(level.choices, self.rng)
        if role == TRUTH:
            self._within[place] = found
        return found.corrected.reshape(self.count, -1).T

    def controls(self) -> Floats:
        """[outcomes, ...]: for each integral so far, what the readings' noise adds to its log."""
        found = [np.zeros((self.count, 0))]
        for key, (level, _) in self.levels.items():
            is_plain = key.over == Over.EVIDENCE or isinstance(self.secrets[key.place], DenseSecret)
            if (
                key.over != Over.PRIOR
                and is_plain
                and level.all_unknowns
                and self.compiled.keeps_noise(key.role)
            ):
                found.append(
                    _noise(level, self._held(key.place) if key.over else self.cases)[:, None]
                )
        return np.hstack(found)

    def means(self) -> Readings:
        return self.cases.means(self.compiled.models[TRUTH])

    def density_posterior(self, place: int) -> DensityPosterior:
        return Posterior(self, place)


def _where(mask: Values, a: Values, b: Values) -> Values:
    return np.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b)


def _noise(level: Level, cases: Cases) -> Floats:
    start, is_as_made = level.start(cases, rows := level.rows(len(cases)))
    found, made = np.zeros(len(cases)), np.flatnonzero(is_as_made)
    for part in slices(
        len(made), int(2 * BLOCK // ((level.unknowns + 1) * (level.width + level.unknowns)))
    ):
        near = Quadratic.at(level, cases, rows.take(made[part]), start[made[part]])
        found[rows.at[made[part], 0]] = near.noise() * near.has_known_noise
    return found


class Posterior(DensityPosterior):
    def __init__(self, scores: Scores, place: int) -> None:
        secret, evidence = scores.secrets[place], scores.evidence(BELIEF)
        assert isinstance(secret, DenseSecret)
        self.scores, self.place, self.secret, self.states = scores, place, secret, evidence.draws
        self.log_evidence, model = evidence.corrected, scores.compiled.models[BELIEF]
        columns = {name: x.reshape(-1, *x.shape[2:]) for name, x in self.states.items()}
        points = secret.target.coded(Frame(model.world.space, columns, scores.count * scores.kept))
        self.draws = points.reshape(scores.count, scores.kept, -1)
        is_drawn = scores.compiled.level(BELIEF, scores.cases, secret.target).is_drawn
        self.effort = max(scores.kept // (16 if is_drawn else 2), 1)

    def _cases(self, points: Floats) -> Cases:
        """Each point's integral starts from the draw that is nearest in the first entry."""
        scores, outcomes = self.scores, np.arange(len(points)).repeat(points.shape[1])
        nearest = np.abs(points[:, :, None, 0] - self.draws[:, None, :64, 0]).argmin(axis=2).ravel()
        revealed = scores.compiled.models[BELIEF].revealed
        starts = {n: x[outcomes, nearest] for n, x in self.states.items() if n not in revealed}
        cases = scores.cases.take(outcomes).starting_from(starts)
        return replace(cases, secret=points.reshape(len(outcomes), -1))

    def log_density(self, points: Floats) -> Floats:
        joint = self.scores.joint(self.place, BELIEF, self._cases(points))
        return joint.reshape(points.shape[:2]) - self.log_evidence[:, None]

    def log_ratio(self, points: Floats) -> Floats:
        prior = self.scores.prior(self.place, BELIEF, self._cases(points))
        return self.log_density(points) - prior.reshape(points.shape[:2])

    def true_points(self) -> tuple[Floats, Floats]:
        return self.secret.weighted_points(self.scores.rng, max(self.effort, 48))
