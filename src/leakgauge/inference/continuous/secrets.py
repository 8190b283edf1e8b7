"""A secret with continuous entries, and what can be said of it before any reading."""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import roots_legendre

from leakgauge.errors import InputError, shown
from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.compiled import Compiled
from leakgauge.inference.continuous.drawing import scores_in, states_at, variables_of
from leakgauge.inference.continuous.integral import Integrator, bias_bound
from leakgauge.inference.continuous.listed import (
    ListedSecret,
    listed_secret,
    target_of,
    too_many_values,
)
from leakgauge.inference.continuous.proposal import Care, even_scores
from leakgauge.inference.continuous.target import Part, Target, selected
from leakgauge.inference.density import ContinuousSecret
from leakgauge.model.continuous_law import ContinuousLaw
from leakgauge.model.frame import Frame
from leakgauge.model.scenario import BELIEF, TRUTH, Role, Scenario
from leakgauge.model.syntax import Expression, parse
from leakgauge.numerics import Floats, Rng, Values
from leakgauge.parallel.streams import probe

_COPIES, _POINTS = 8, 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class DenseSecret(ContinuousSecret):
    compiled: Compiled
    target: Target

    def coded(self, states: Frame) -> Floats:
        return self.target.coded(states)

    def decoded(self, points: Floats) -> list[Values]:
        return list(self.target.decoded(points))

    @cached_property
    def whole(self) -> list[str]:
        """The variables of which it holds every entry."""
        laws, held = self.compiled.models[TRUTH].laws, self.target.held.items()
        bare = [part.expression.bare_name for part in self.target.parts]
        return [
            *(n for n, (own, _) in held if len(own) == (laws[n].size or 1)),
            *filter(None, bare),
        ]

    def has_density(self, role: Role) -> bool:
        return all(map(self.compiled.models[role].has_density, self.target.held))

    def is_separable(self, role: Role) -> bool:
        """Whether its entries are independent, each a function of its own score."""
        is_held = all(part.variable for part in self.target.parts)
        return is_held and all(map(self.compiled.models[role].is_root, self.target.held))

    def _states(self, role: Role, scores: Floats) -> Frame:
        model = self.compiled.models[role]
        names = variables_of(model, self.target.names)
        scores = np.broadcast_to(scores, (len(scores), scores_in(model, names)))
        frame, valid = states_at(model, names, scores)
        return frame.take(np.where(valid, np.arange(frame.size), valid.argmax()))

    def _even_states(self, role: Role, rng: Rng, sets: int, count: int) -> Frame:
        model = self.compiled.models[role]
        unknowns = scores_in(model, variables_of(model, self.target.names))
        return self._states(role, even_scores(rng, sets, count, unknowns).reshape(sets * count, -1))

    def drawn(self, role: Role, count: int) -> Floats:
        return self.target.coded(self._even_states(role, probe(), 1, count))

    def weighted_points(self, rng: Rng, count: int) -> tuple[Floats, Floats]:
        """For a mean over the truth."""
        if self.target.width == 1 and self.is_separable(TRUTH):
            scores, weights = _normal_rule(4, count // 4, 6 + rng.random())
            return self.target.coded(self._states(TRUTH, scores)), weights
        return self.target.coded(self._even_states(TRUTH, rng, 1, count)), np.full(count, 1 / count)

    def _logs(
        self, role: Role, points: Floats, states: Frame | None = None
    ) -> tuple[Floats, float]:
        """The log density, with all else integrated out from these states, and its bias."""
        values = {n: x[:, None, None] for n, x in (states.columns if states else {}).items()}
        cases = Cases(values, np.ones((len(points), 1, 1)), has_witness=bool(states), secret=points)
        level, rng = self.compiled.before_readings(role, self.target), probe()
        for draws in (32, 256, 2048):
            integrator = Integrator(
                level, cases, Care(draws, starts=1 / 4 if draws < 256 else 2), rng
            )
            found = integrator.over(level.rows(len(cases))).summed(level.choices, rng)
            if (bias := float(bias_bound(found.all_checks().mean(axis=1)))) < 2e-3:
                break
        return found.corrected, bias

    def log_density(self, role: Role, points: Floats) -> Floats | None:
        return self._logs(role, points)[0] if self.has_density(role) else None

    def _mean_log(self, over: Role, of: Role, is_exact: bool) -> tuple[Floats, float]:
        """Independent estimates of the mean log density of one world over another, and their bias."""
        if is_exact:
            scores, weights = _normal_rule(64, 16, 8)
            states = self._states(over, scores)  # the same score for all: their terms add up
            return np.array([self._logs(of, self.target.coded(states), states)[0] @ weights]), 0.0
        states = self._even_states(over, probe(), _COPIES, _POINTS)
        logs, bias = self._logs(of, self.target.coded(states), states)
        return logs.reshape(_COPIES, -1).mean(axis=1), bias

    @cached_property
    def _divergence(self) -> tuple[float, float]:
        if not self.has_density(TRUTH):
            return math.inf, 0.0
        if self.compiled.differing.isdisjoint(
            self.compiled.models[TRUTH].world.ancestors(self.target.names)
        ):
            return 0.0, 0.0
        is_exact = self.is_separable(TRUTH) and self.is_separable(BELIEF)
        (own, a), (other, b) = (self._mean_log(TRUTH, role, is_exact) for role in (TRUTH, BELIEF))
        return max(float(np.mean(own - other)), 0.0), math.hypot(_stderr(own - other), max(a, b))

    @cached_property
    def initial_inaccuracy(self) -> float:
        return self._divergence[0]

    @cached_property
    def initial_error(self) -> float:
        return self._divergence[1]

    @cached_property
    def _entropy(self) -> tuple[float, float]:
        logs, bias = self._mean_log(BELIEF, BELIEF, self.is_separable(BELIEF))
        return -float(logs.mean()), math.hypot(_stderr(logs), bias)

    @cached_property
    def prior_entropy(self) -> float:
        return self._entropy[0]

    @property
    def entropy_error(self) -> float:
        return self._entropy[1]

    def _hull(self, name: str) -> tuple[Floats, Floats]:
        """The least and the most that the prior allows each entry, whatever is above it."""
        law, model = self.compiled.models[BELIEF].laws[name], self.compiled.models[BELIEF]
        assert isinstance(law, ContinuousLaw)
        names, rng = variables_of(model, [name]), probe()
        scores = rng.choice([-30, -8, 0.1, 8, 30], (256, scores_in(model, names)))
        frame, valid = states_at(model, names, scores)
        low, high = (
            np.broadcast_to(x, (frame.size, law.size or 1))[valid]
            for x in law.density(frame).support
        )
        return low.min(axis=0, initial=math.inf), high.max(axis=0, initial=-math.inf)

    @property
    def support(self) -> tuple[float, float]:
        name, (entries, _) = next(iter(self.target.held.items()))
        low, high = self._hull(name)
        return float(low[entries[0]]), float(high[entries[0]])

    @cached_property
    def ruled_out(self) -> tuple[str, float] | None:
        if not self.has_density(BELIEF):
            name = next(
                n for n in self.target.held if not self.compiled.models[BELIEF].has_density(n)
            )
            return f"all but single values of {name}", 1.0
        states = self._even_states(TRUTH, probe(), 1, _POINTS)
        typical, far = self.target.coded(states), self.target.coded(self.compiled.probes[TRUTH])
        points = np.vstack([typical, far])
        is_out = np.zeros(points.shape, bool)
        for name, (entries, columns) in self.target.held.items():
            low, high = (end[entries] for end in self._hull(name))
            is_out[:, columns] = (points[:, columns] < low) | (points[:, columns] > high)
        if not is_out.any() and not self.compiled.before_readings(BELIEF, self.target).is_drawn:
            is_out[:] = np.isneginf(self._logs(BELIEF, points)[0])[:, None]
        if not is_out.any():
            return None
        row = int(is_out.any(axis=1).argmax())
        values = zip(self.entries, self.decoded(points[[row]]), is_out[row], strict=True)
        example = ", ".join(
            [f"{name} = {shown(x.item())}" for name, x, is_bad in values if is_bad][:4]
        )
        share = is_out[:_POINTS].any(axis=1).mean()
        return f"values such as {example}", round(share, 2) if share > 0.02 else math.nan


def _stderr(copies: Floats) -> float:
    return float(copies.std(ddof=1) / math.sqrt(len(copies))) if len(copies) > 1 else 0.0


def _normal_rule(panels: int, order: int, reach: float) -> tuple[Floats, Floats]:
    """Scores [nodes, 1] and their weights, for a mean over a standard Normal."""
    roots, weights = roots_legendre(order)
    scores = ((np.arange(panels)[:, None] + (1 + roots) / 2).ravel() * 2 / panels - 1) * reach
    weights = np.tile(weights, panels) * np.exp(-(scores**2) / 2)
    return scores[:, None], weights / weights.sum()


def secrets_of(scenario: Scenario, compiled: Compiled) -> Iterator[DenseSecret | ListedSecret]:
    for name, parts in scenario.secrets.items():
        for own in (
            [[entry] for entry in _entries(parts, compiled)] if scenario.by_entry else [parts]
        ):
            yield _secret(scenario, compiled, name, own)


def _entries(parts: Sequence[Expression], compiled: Compiled) -> Iterator[Expression]:
    for part in parts:
        if (value := compiled.models[TRUTH].example.raw(part)).ndim == 1:
            yield part
        elif found := selected(part, compiled.models[TRUTH].example):
            yield from (parse(f"{found[0]}[{entry}]", part.where) for entry in found[1])
        else:
            yield from (parse(f"({part})[{entry}]", part.where) for entry in range(value.shape[1]))


def _secret(
    scenario: Scenario, compiled: Compiled, name: str, parts: Sequence[Expression]
) -> DenseSecret | ListedSecret:
    models, example = compiled.models, compiled.models[TRUTH].example
    parts = [
        Expression(part.where, node)
        for part in parts
        for node in (part.tree.elts if isinstance(part.tree, ast.List) else [part.tree])
    ]
    picks = [selected(part, example) for part in parts]
    picks = [
        own if own and any(model.has_density(own[0]) for model in models) else None for own in picks
    ]
    if not any(picks):
        return listed_secret(scenario, compiled, name, parts)
    values = [np.concatenate([f.spread(f.raw(part)) for f in compiled.probes]) for part in parts]
    found, entries = list[Part](), list[str]()
    for part, own, x in zip(target_of(parts, values).parts, picks, values, strict=True):
        found.append(replace(part, variable=own[0], entries=own[1]) if own else part)
        base, places = own or (str(part.expression), range(x[0].size))
        is_entry = models[TRUTH].laws[base].size if own else x.ndim > 1
        entries += [f"{base}[{place}]" for place in places] if is_entry else [base]
    secret = DenseSecret(
        name=name,
        parts=(),
        grid=np.zeros(0),
        logs=(),
        entries=tuple(entries),
        compiled=compiled,
        target=Target(found),
    )
    _check(secret)
    return secret


def _check(secret: DenseSecret) -> None:
    where = f"secrets.{secret.name}"
    for model, frame in zip(secret.compiled.models, secret.compiled.probes, strict=True):
        if shown_too := [name for name in secret.target.held if name in model.revealed]:
            raise InputError(
                where,
                f"{shown_too[0]} is continuous and is revealed, so the learning is infinite. "
                "Reveal it with noise or rounded, or protect something else.",
            )
        for part in secret.target.parts:
            names = part.expression.names
            is_open = not set(model.densities_behind(names)) <= set(secret.whole)
            if is_open and not (part.variable and model.has_density(part.variable)):
                values = part.coded(frame)
                if part.variable or len(np.unique(values)) > values.size / 4:
                    raise too_many_values(secret.name)
