"""A block's atoms: every value of a listed secret, or the drawn one of a continuous secret."""

from dataclasses import replace

import numpy as np

from leakgauge.inference.continuous.dense import DenseSecret
from leakgauge.inference.continuous.integral import Check
from leakgauge.inference.continuous.integrals import Integrals, Key, Over
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.posterior import HeldPosterior
from leakgauge.inference.continuous.values import ByValue
from leakgauge.inference.posterior import Atoms
from leakgauge.inference.scored import DensityPosterior, Readings, Scored
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Mask, finite_or_zero, shares_of


class Scores(Scored):
    def __init__(self, integrals: Integrals, controls: Floats | None = None) -> None:
        self.integrals, self.compiled, self.controls = integrals, integrals.compiled, controls
        self.count, self.secrets = len(integrals.cases), integrals.secrets
        self._atoms: dict[tuple[int, Role], Atoms] = {}
        self._states: dict[Role, tuple[Frame, Mask]] = {}
        listed = ((at, s) for at, s in enumerate(integrals.secrets) if isinstance(s, ListedSecret))
        self._listed = {place: ByValue(integrals, place, secret) for place, secret in listed}

    @property
    def bias(self) -> float:
        return self.integrals.bias

    def means(self) -> Readings:
        return self.integrals.cases.means(self.compiled.models[TRUTH])

    def density_posterior(self, place: int) -> DensityPosterior:
        return HeldPosterior(self.integrals, place)

    def posterior_draws(self, place: int, role: Role, count: int) -> Floats:
        if role not in self._states:
            found = self.integrals.of(Key(Over.EVIDENCE, role), self.integrals.cases, kept=count)
            columns = {name: x.reshape(-1, *x.shape[2:]) for name, x in found.draws.items()}
            frame = Frame(self.compiled.models[role].world.space, columns, self.count * count)
            self._states[role] = frame, found.logs > -np.inf
        states, is_possible = self._states[role]
        points = self.integrals.secrets[place].target.coded(states).reshape(self.count, count, -1)
        return np.where(is_possible[:, None, None], points, np.nan)

    def again(self) -> "Scores":
        fresh = replace(self.integrals)
        fresh.done = self.integrals.done  # so that its integrals are checked too
        return Scores(fresh, self.controls)

    def atoms(self, place: int, role: Role) -> Atoms:
        if (place, role) not in self._atoms:
            way = self._every_value if place in self._listed else self._drawn_value
            self._atoms[place, role] = way(place, role)
        return self._atoms[place, role]

    def both(self, place: int) -> tuple[Atoms, Atoms]:
        """Where the worlds agree given the secret, one integral serves both."""
        secret, integrals = self.integrals.secrets[place], self.integrals
        agree = self.compiled.agree_given(
            secret.target.whole(self.compiled.models[TRUTH]), integrals.cases.items
        )
        if isinstance(secret, DenseSecret):
            if not agree:
                return super().both(place)
            believed, prior = self.atoms(place, BELIEF), self._held(Over.PRIOR, TRUTH, place)
            evidence = integrals.evidence(TRUTH).corrected
            return Atoms(believed.values, prior, believed.log_likelihood, evidence), believed
        if agree and (secret.logs[BELIEF] > -np.inf).all():
            believed = self.atoms(place, BELIEF)
            return replace(believed, log_prior=secret.logs[TRUTH]), believed
        true, believed = super().both(place)
        return true, self._found_again(true, believed) if self.compiled.allows_truth else believed

    def _held(self, over: Over, role: Role, place: int) -> Floats:
        return self.integrals.of(Key(over, role, place), self.integrals.held(place)).corrected[None]

    def _drawn_value(self, place: int, role: Role) -> Atoms:
        evidence, entropy = self.integrals.evidence(role).corrected, None
        prior, joint = (self._held(over, role, place) for over in (Over.PRIOR, Over.JOINT))
        if role == BELIEF:
            posterior = self.density_posterior(place)
            entropy = finite_or_zero(-posterior.log_density(posterior.draws[:, :1])[:, 0])
        return Atoms(np.zeros((1, self.count), int), prior, joint - prior, evidence, entropy)

    def _every_value(self, place: int, role: Role) -> Atoms:
        secret = self._listed[place].secret
        prior, joint = secret.real_logs[role][:, None], self._listed[place].logs(role)
        logs = np.where(prior > -np.inf, joint - prior, -np.inf)
        return Atoms(np.arange(secret.size), secret.logs[role], logs)

    def _found_again(self, true: Atoms, believed: Atoms) -> Atoms:
        """A value that only the truth's draws met is rare to the inspector, not impossible."""
        is_lost = np.isneginf(believed.log_likelihood) & (true.log_likelihood > -np.inf)
        last = next(
            done for key, done in reversed(self.integrals.done.items()) if key.role == BELIEF
        )
        shares = shares_of(true.log_likelihood.T + true.log_prior)
        last.checks[:, Check.BIAS] += 2 * np.vecdot(shares, is_lost.T)
        logs = np.where(is_lost, true.log_likelihood, believed.log_likelihood)
        return replace(believed, log_likelihood=logs)
