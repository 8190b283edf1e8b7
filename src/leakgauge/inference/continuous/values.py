"""The density of each outcome together with each value of a listed secret, [values, outcomes]."""

from dataclasses import dataclass, replace

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.integral import Integral
from leakgauge.inference.continuous.integrals import Integrals, Key, Over
from leakgauge.inference.continuous.listed import ListedSecret
from leakgauge.inference.continuous.visit import Visit
from leakgauge.model.scenario import TRUTH, Role
from leakgauge.numerics import Floats, Mask, Values, logsumexp


@dataclass
class ByValue:
    integrals: Integrals
    place: int
    secret: ListedSecret
    _true: Integral | None = None

    def logs(self, role: Role) -> Floats:
        revealed, secret = self.integrals.compiled.models[role].revealed, self.secret
        if secret.is_of_choices and secret.target.names.isdisjoint(revealed):
            return self._of_choices(role)
        key = Key(Over.JOINT, role, self.place)
        found = self.integrals.of(key, self._cases(role), secret.size, kept=int(role == TRUTH))
        self._true = found if role == TRUTH else self._true
        return found.corrected.reshape(-1, secret.size).T

    def _of_choices(self, role: Role) -> Floats:
        """From the evidence's own parts."""
        cases, target = self.integrals.cases, self.secret.target
        level = self.integrals.compiled.level(role, cases)
        visit = Visit(level, cases, level.rows(1), np.zeros((level.choices, 1, level.unknowns)))
        logs = self.integrals.by_choice(role).corrected.reshape(len(cases), -1).T
        has_value = (target.holds(visit.frame, point[None]) for point in self.secret.points)
        return np.array([logsumexp(logs[x]) if x.any() else logs[0] - np.inf for x in has_value])

    def _cases(self, role: Role) -> Cases:
        """One for each value, which starts from the best state that is known to have it: the
        witness, a draw from the true posterior, or one from the prior."""
        secret, given, true = self.secret, self.integrals.cases, self._true
        outcomes, values = np.divmod(np.arange(len(given) * secret.size), secret.size)
        cases = replace(given.take(outcomes), secret=secret.points[values])
        revealed = self.integrals.compiled.models[role].revealed
        starts = {n: x[values] for n, x in secret.examples[role].items() if n not in revealed}
        for name in starts.keys() & true.draws.keys() if true else ():
            assert true
            starts[name] = _where(true.logs > -np.inf, true.draws[name][:, 0], starts[name])
        if not given.has_witness:
            return cases.starting_from(starts)
        made = self.integrals.first_item().take(outcomes)
        is_own = secret.target.holds(made, cases.secret)
        starts = {name: _where(is_own, made.columns[name], x) for name, x in starts.items()}
        return replace(cases.starting_from(starts), has_witness=is_own)


def _where(mask: Mask, a: Values, b: Values) -> Values:
    return np.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b)
