"""A secret with continuous entries, and what can be said of it before any reading."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import roots_legendre

from leakgauge.errors import shown
from leakgauge.inference.continuous.care import Care
from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.drawing import scores_in, states_at, variables_of
from leakgauge.inference.continuous.even import even_scores
from leakgauge.inference.continuous.integral import bias_bound
from leakgauge.inference.continuous.integrator import Integrator
from leakgauge.inference.continuous.target import Target
from leakgauge.inference.density import ContinuousSecret
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.numerics import Floats, Rng, Values
from leakgauge.parallel.streams import probe

_COPIES, _POINTS = 8, 1024
_CARES = (Care(), Care(256, starts=2), Care(2048, starts=2))
_FLAT = Care(4, starts=0)
"""Exact where the unknowns bear on nothing."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DenseSecret(ContinuousSecret):
    compiled: Compiled
    target: Target

    def coded(self, states: Frame) -> Floats:
        return self.target.coded(states)

    def decoded(self, points: Floats) -> list[Values]:
        return list(self.target.decoded(points))

    def points(self, entries: Sequence[Values]) -> Floats:
        parts = self.target.parts
        return np.hstack([part.code(np.column_stack(entries[part.columns])) for part in parts])

    def drawn(self, role: Role, count: int) -> Floats:
        return self.coded(self._even_states(role, probe(), 1, count))

    def log_density(self, role: Role, points: Floats) -> Floats | None:
        return None if self._fixed(role) else self._logs(role, points)[0]

    def weighted_points(self, rng: Rng, count: int) -> tuple[Floats, Floats]:
        """For a mean over the truth."""
        if self.target.width == 1 and (self._is_separable(TRUTH) or self._count(TRUTH) == 1):
            scores, weights = _normal_rule(4, count // 4, 6 + rng.random())
            return self.coded(self._states(TRUTH, scores)), weights
        return self.coded(self._even_states(TRUTH, rng, 1, count)), np.full(count, 1 / count)

    @cached_property
    def initial_inaccuracy(self) -> float:
        return self._divergence[0]

    @cached_property
    def initial_error(self) -> float:
        return self._divergence[1]

    @cached_property
    def prior_entropy(self) -> float:
        return self._entropy[0]

    @property
    def entropy_error(self) -> float:
        return self._entropy[1]

    @property
    def support(self) -> tuple[float, float]:
        low, high = self._hull[:, 0]
        return low, high

    @cached_property
    def ruled_out(self) -> tuple[str, float] | None:
        if fixed := self._fixed(BELIEF):
            return f"all but single values of {fixed[0]}", 1.0
        far = self.coded(self.compiled.probes[TRUTH])
        count = 2**17 // self.target.width
        points = np.vstack([self.drawn(TRUTH, count), far])
        is_out = (points < self._hull[0]) | (points > self._hull[1])
        if not is_out.any() and not self.compiled.before_readings(BELIEF, self.target).is_drawn:
            is_out[:] = np.isneginf(self._logs(BELIEF, points)[0])[:, None]
        if not len(rows := np.flatnonzero(is_out.any(axis=1))):
            return None
        values, entries = self.decoded(points[rows[:1]]), np.flatnonzero(is_out[rows[0]])[:4]
        example = ", ".join(f"{self.entries[at]} = {shown(values[at].item())}" for at in entries)
        share = float((rows < count).sum() / count)
        return f"values such as {example}", round(share, 2) if share > 0.02 else math.nan

    def _fixed(self, role: Role) -> list[str]:
        """Its continuous variables that have no density in this world."""
        model = self.compiled.models[role]
        return [name for name in self.target.held_in(model) if not model.has_density(name)]

    def _is_separable(self, role: Role) -> bool:
        """Whether its entries are independent, each a function of its own score."""
        model = self.compiled.models[role]
        is_held = all(part.variable for part in self.target.parts)
        return is_held and all(map(model.is_root, self.target.held_in(model)))

    def _count(self, role: Role) -> int:
        model = self.compiled.models[role]
        return scores_in(model, variables_of(model, self.target.names))

    def _states(self, role: Role, scores: Floats) -> Frame:
        """A valid one takes the place of any other, which is too rare to matter."""
        model = self.compiled.models[role]
        scores = np.broadcast_to(scores, (len(scores), self._count(role)))
        frame, valid = states_at(model, variables_of(model, self.target.names), scores)
        return frame.take(np.where(valid, np.arange(frame.size), valid.argmax()))

    def _even_states(self, role: Role, rng: Rng, sets: int, count: int) -> Frame:
        scores = even_scores(rng, sets, count, self._count(role))
        return self._states(role, np.concatenate(scores))

    def _logs(self, role: Role, points: Floats, start: Frame | None = None) -> tuple[Floats, float]:
        """The log density, with all else integrated out, and the bound on its bias."""
        values = {name: x[:, None, None] for name, x in (start.columns if start else {}).items()}
        cases = Cases(values, np.ones((len(points), 1, 1)), has_witness=bool(start), secret=points)
        level, rng = self.compiled.before_readings(role, self.target), probe()
        cares = _CARES if len(points) > _POINTS else _CARES[-1:]  # a curve should be smooth
        for care in [_FLAT] if self._is_separable(role) else cares:
            found = Integrator(level, cases, care, rng).over(level.rows(len(cases)))
            if (bias := bias_bound(found.checks_of_runs(level.choices).mean(axis=0))) < 2e-3:
                break
        return found.summed(level.choices, rng).corrected, bias

    def _mean_logs(self, over: Role, of: Role, is_separable: bool) -> tuple[Floats, float]:
        """Independent estimates of one world's mean log density over another, and their bias."""
        if is_separable:  # one score serves all entries, since their terms add up
            panels = max(2**12 // self.target.width, 32)
            rules = [_normal_rule(count, 8, 8) for count in (panels, panels * 3 // 4 + 1)]
            sums = (self._logs(of, self.coded(self._states(over, x)))[0] @ w for x, w in rules)
            return np.fromiter(sums, float), 0.0
        states = self._even_states(over, probe(), _COPIES, _POINTS)
        logs, bias = self._logs(of, self.coded(states), states)
        return logs.reshape(_COPIES, -1).mean(axis=1), bias

    @cached_property
    def _divergence(self) -> tuple[float, float]:
        if self._fixed(TRUTH):
            return math.inf, 0.0
        behind = self.compiled.models[TRUTH].world.ancestors(self.target.names)
        if self.compiled.differing.isdisjoint(behind):
            return 0.0, 0.0
        is_separable = all(map(self._is_separable, Role))
        (own, a), (other, b) = (self._mean_logs(TRUTH, role, is_separable) for role in Role)
        return float(np.maximum(np.mean(own - other), 0)), math.hypot(
            _stderr(own - other), max(a, b)
        )

    @cached_property
    def _entropy(self) -> tuple[float, float]:
        logs, bias = self._mean_logs(BELIEF, BELIEF, self._is_separable(BELIEF))
        return -float(logs.mean()), math.hypot(_stderr(logs), bias)

    @cached_property
    def _hull(self) -> Floats:
        """[2, entries]: the least and the most that the prior allows, whatever is above them."""
        model, found = (
            self.compiled.models[BELIEF],
            np.tile([[-np.inf], [np.inf]], self.target.width),
        )
        frame = self._states(
            BELIEF, probe().choice([-30, -8, 0.1, 8, 30], (256, self._count(BELIEF)))
        )
        for name, (entries, columns) in self.target.held_in(model).items():
            shape = frame.size, model.laws[name].size or 1
            low, high = (np.broadcast_to(x, shape) for x in model.density(name, frame).support)
            found[:, columns] = low.min(axis=0)[entries], high.max(axis=0)[entries]
        return found


def _stderr(copies: Floats) -> float:
    error = float(copies.std(ddof=1) / math.sqrt(len(copies)))
    return error if error > 1e-7 else 0.0


def _normal_rule(panels: int, order: int, reach: float) -> tuple[Floats, Floats]:
    """Scores [nodes, 1] and their weights, for a mean over a standard Normal."""
    roots, weights = roots_legendre(order)
    scores = ((np.arange(panels)[:, None] + (1 + roots) / 2).ravel() * 2 / panels - 1) * reach
    weights = np.tile(weights, panels) * np.exp(-(scores**2) / 2)
    return scores[:, None], weights / weights.sum()
