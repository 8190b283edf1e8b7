"""The inspector's posterior over a continuous secret: draws, and an integral for any point."""

from dataclasses import replace

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.dense import DenseSecret
from leakgauge.inference.continuous.integrals import Integrals, Key, Over
from leakgauge.inference.scored import DensityPosterior
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF
from leakgauge.numerics import Floats

_MOST_POINTS = 256


class HeldPosterior(DensityPosterior):
    def __init__(self, integrals: Integrals, place: int) -> None:
        secret, evidence = integrals.secrets[place], integrals.evidence(BELIEF)
        assert isinstance(secret, DenseSecret)
        self.integrals, self.place, self.secret = integrals, place, secret
        self.log_evidence, self.states = evidence.corrected, evidence.draws
        level = integrals.compiled.level(BELIEF, integrals.cases, secret.target)
        columns = {name: x.reshape(-1, *x.shape[2:]) for name, x in self.states.items()}
        shape = len(integrals.cases), integrals.kept
        states = Frame(level.model.world.space, columns, shape[0] * shape[1])
        self.draws = secret.target.coded(states).reshape(*shape, -1)
        self.effort = min(integrals.kept // (16 if level.is_drawn else 2), _MOST_POINTS)

    def _cases(self, points: Floats) -> Cases:
        """Each point's integral starts from the draw that is nearest in the first entry."""
        outcomes = np.arange(len(points)).repeat(points.shape[1])
        gaps = np.abs(points[:, :, None, 0] - self.draws[:, None, :_MOST_POINTS, 0])
        nearest, revealed = (
            gaps.argmin(axis=2).ravel(),
            self.integrals.compiled.models[BELIEF].revealed,
        )
        starts = {n: x[outcomes, nearest] for n, x in self.states.items() if n not in revealed}
        cases = self.integrals.cases.take(outcomes).starting_from(starts)
        return replace(cases, secret=points.reshape(len(outcomes), -1))

    def _logs(self, over: Over, points: Floats) -> Floats:
        found = self.integrals.of(Key(over, BELIEF, self.place), self._cases(points))
        return found.corrected.reshape(points.shape[:2])

    def log_density(self, points: Floats) -> Floats:
        return self._logs(Over.ELSEWHERE, points) - self.log_evidence[:, None]

    def log_ratio(self, points: Floats) -> Floats:
        return self.log_density(points) - self._logs(Over.PRIOR, points)

    def true_points(self) -> tuple[Floats, Floats]:
        return self.secret.weighted_points(self.integrals.rng, max(self.effort, 48))
