"""Integrate a level's unknowns out by importance sampling, and say how far to trust the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.joint import Joint, can_draw_jointly
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.inference.continuous.proposal import Care, Proposal
from leakgauge.numerics import (
    BLOCK,
    Floats,
    Ints,
    Mask,
    Rng,
    Values,
    finite_or_zero,
    logsumexp,
    slices,
)

_HEAVY = 5
"""A weight is heavy from so many times the mean."""
_LOST = 2.0


class Check(IntEnum):
    """What is known of an integral's error. Their means over the outcomes are what counts."""

    VARIANCE = 0
    """Of its logarithm, which falls short by half of that."""
    BIAS = 1
    """That half, and four times as much where some weights are heavy."""
    EXCESS = 2
    """How much heavier the state that made the readings is than the draws say that it should be."""
    MISSED = 3
    """What further modes may add."""
    VARIANCE_BELOW = 4
    MISSED_BELOW = 5


def bias_bound(checks: Floats) -> Floats:
    """From [`Check`, ...]."""
    missed = checks[Check.MISSED] + checks[Check.MISSED_BELOW]
    return np.asarray(checks[Check.BIAS] + 2 * np.maximum(checks[Check.EXCESS], 0) + missed)


@dataclass(frozen=True, eq=False)
class Integral:
    """Arrays are [rows, ...]."""

    logs: Floats
    """Of an estimate without bias."""
    checks: Floats
    """[rows, `Check`], without the excess that was `seen`."""
    seen: Floats
    is_made: Mask
    """Whether the state that made the readings is among those that it covers."""
    draws: Mapping[str, Values]
    """[rows, draws, ...], from the posterior."""

    @property
    def corrected(self) -> Floats:
        return np.asarray(self.logs + self.checks[:, Check.VARIANCE] / 2)

    @staticmethod
    def joined(parts: Sequence["Integral"]) -> "Integral":
        arrays = (
            np.concatenate(x)
            for x in zip(*((p.logs, p.checks, p.seen, p.is_made) for p in parts), strict=True)
        )
        draws = {name: np.concatenate([p.draws[name] for p in parts]) for name in parts[0].draws}
        return Integral(*arrays, draws)

    def summed(self, count: int, rng: Rng) -> "Integral":
        """Over runs of so many rows, which exclude each other."""
        if count == 1:
            return self
        logs = self.logs.reshape(-1, count)
        shares = finite_or_zero(np.exp(logs - (total := logsumexp(logs, axis=1))[:, None]))
        checks = np.einsum("rv,rvc->rc", shares, self.checks.reshape(*logs.shape, -1))
        draws = {}
        for name, x in self.draws.items():
            if not draws:
                picks = resampled(shares, x.shape[1], rng) + count * np.arange(len(logs))[:, None]
            draws[name] = x[picks, np.arange(x.shape[1])]
        seen, is_made = (x.reshape(logs.shape) for x in (self.seen, self.is_made))
        return Integral(total, checks, seen.sum(axis=1), is_made.any(axis=1), draws)

    def checks_of_runs(self, count: int, least: float) -> Floats:
        """[`Check`, runs]. A row counts by its posterior, or at the `least`. That of the state
        that made the readings counts in full: a measure asks about it, however unlikely it is."""
        logs, checks = self.logs.reshape(-1, count), self.checks.reshape(-1, count, len(Check))
        shares = finite_or_zero(np.exp(logs - logsumexp(logs, axis=1)[:, None]))
        weights = np.where(self.is_made.reshape(logs.shape), 1, np.maximum(shares, least))
        found = np.einsum("rv,rvc->cr", weights, checks)
        found[Check.EXCESS] = (
            shares * checks[..., Check.EXCESS] + self.seen.reshape(logs.shape)
        ).sum(axis=1)
        return np.asarray(found)

    def all_checks(self) -> Floats:
        """[`Check`, rows]"""
        found = self.checks.T.copy()
        found[Check.EXCESS] += self.seen
        return found


def resampled(shares: Floats, count: int, rng: Rng) -> Ints:
    """[rows, count] columns, each as often as its share says, in no order."""
    rows = np.arange(len(shares))[:, None]
    edges = np.cumsum(shares, axis=1)
    points = (np.arange(count) + rng.random(rows.shape)) / count * edges[:, -1:]
    picks = np.searchsorted((edges + 2 * rows).ravel(), points + 2 * rows, side="right")
    return rng.permuted(np.minimum(picks - shares.shape[1] * rows, shares.shape[1] - 1), axis=1)


@dataclass(frozen=True, eq=False)
class Integrator:
    level: Level
    cases: Cases
    care: Care
    rng: Rng
    kept: int = 0
    """The posterior draws that are wanted."""

    def over(self, rows: Rows, made: Mask | None = None) -> Integral:
        """`made` marks the rows whose levels above are in the state that made the readings."""
        level, care = self.level, self.care
        made = np.ones(len(rows), bool) if made is None else made
        search = (1 + care.starts + care.kernels) * (level.unknowns**2 + level.all_unknowns)
        size = level.is_drawn * (care.draws * (level.unknowns + 8) + search) + level.width
        parts = slices(len(rows), int(4 * BLOCK // size))
        return Integral.joined([self._over(rows.take(part), made[part]) for part in parts])

    def _over(self, rows: Rows, made: Mask) -> Integral:
        level, care, count = self.level, self.care, len(rows)
        if not level.is_drawn:
            logs, _, draws = self._target(rows, np.zeros((count, 1, 0)), made)
            draws = {name: x.repeat(self.kept, axis=1) for name, x in draws.items()}
            return Integral(logs[:, 0], np.zeros((count, len(Check))), np.zeros(count), made, draws)
        start, is_as_made = level.start(self.cases, rows)
        made, missed = made & is_as_made, np.zeros(count)
        scores, proposed = np.zeros((count, care.draws + 1, 0)), np.zeros(1)
        is_joint, fit = (
            care.below is not None and care.below.draws == 1 and can_draw_jointly(level),
            None,
        )
        if level.unknowns or is_joint:
            proposal = self._proposal(rows, start)
            scores = np.hstack([start[:, None, : level.unknowns], proposal.draw(self.rng, care)])
            proposed, missed = proposal.log_density(scores), proposal.missed(care)
            fit = (proposal.modes.summit, start) if is_joint else None
        logs, below, columns = self._target(rows, scores, made, fit)
        logs = np.fmax(logs - np.vecdot(scores, scores) / 2 - proposed, -np.inf)
        found, shares = _weighed(np.where(made, logs[:, 0], -np.inf), logs[:, 1:], care.groups)
        checks, means = found.checks, np.einsum("rk,rkc->rc", shares, below[:, 1:])
        checks[:, Check.MISSED], checks[:, Check.VARIANCE_BELOW] = missed, means[:, Check.VARIANCE]
        checks[:, Check.MISSED_BELOW] = means[:, Check.MISSED] + means[:, Check.MISSED_BELOW]
        if is_joint:  # the signs that the levels below need integrals of their own
            checks[:, Check.VARIANCE_BELOW] = (
                checks[:, Check.VARIANCE] * care.draws / 40 + 5 * found.seen
            )
            checks[:, Check.MISSED_BELOW] = proposal.modes.is_split / min(care.starts, 1)
        picks = np.arange(count)[:, None], 1 + resampled(shares, self.kept, self.rng)
        seen = found.seen + np.where(made, below[:, 0, Check.EXCESS], 0)
        return replace(found, seen=seen, draws={name: x[picks] for name, x in columns.items()})

    def _proposal(self, rows: Rows, start: Floats) -> Proposal:
        proposal = Proposal.of(self.level, self.cases, rows, start, self.care, self.rng)
        trial, none = (
            replace(self, care=replace(self.care, draws=self.care.draws // 2), kept=0),
            np.zeros(len(rows), bool),
        )
        for _ in range(self.care.refits):
            scores = proposal.draw(self.rng, trial.care)
            logs = trial._target(rows, scores, none)[0] - np.vecdot(scores, scores) / 2
            logs = np.fmax(logs - proposal.log_density(scores), -np.inf)
            proposal = proposal.refitted(
                scores, finite_or_zero(np.exp(logs - logs.max(axis=1)[:, None]))
            )
        return proposal

    def _target(
        self, rows: Rows, scores: Floats, made: Mask, fit: tuple[Floats, Floats] | None = None
    ) -> tuple[Floats, Floats, dict[str, Values]]:
        """At each point: the log of its terms with all below integrated out, the sum of their
        checks, and the variables. With a `fit`, a summit and a start, those below are drawn jointly."""
        level, points = self.level, scores.shape[1]
        logs, below = np.empty(scores.shape[:2]), np.zeros((*scores.shape[:2], len(Check)))
        columns: dict[str, list[Values]] = {name: [] for name in level.laws if self.kept}
        lower = replace(self, care=self.care.nested, kept=0)
        for part in slices(len(rows), int(BLOCK // (points * level.width))):
            some = rows.take(part)
            visit = level.visit(self.cases, some, scores[part], self.rng, made[part])
            logs[part] = visit.total()
            for name, own in columns.items():
                own.append(visit.columns[name])
            if fit:
                joint = Joint.at(level, self.cases, some, *(x[part] for x in fit))
                logs[part] += joint.log_weights(self.cases, some.at, visit, self.rng)
                continue
            above = {name: x[:, None] for name, x in visit.frame.columns.items()}
            is_made = (made[part, None] & (np.arange(points) == 0)).ravel()
            for child in level.children:
                inner = child.rows(visit.flat(some.at), above)
                found = replace(lower, level=child.level).over(inner, is_made.repeat(child.fan))
                found = found.summed(child.level.choices, self.rng)
                logs[part] += found.logs.reshape(len(some), points, -1).sum(axis=2)
                below[part] += (
                    found.all_checks().T.reshape(len(some), points, -1, len(Check)).sum(axis=2)
                )
        return logs, below, {name: np.concatenate(own) for name, own in columns.items()}


def _weighed(witness: Floats, logs: Floats, groups: int) -> tuple[Integral, Floats]:
    """From the log weights of the state that made the readings, and of the draws. Also each
    draw's share."""
    rows, draws = logs.shape
    total = logsumexp(logs, axis=1)
    shares, checks = finite_or_zero(np.exp(logs - total[:, None])), np.zeros((rows, len(Check)))
    variance = shares.reshape(rows, groups, -1).sum(axis=2).var(axis=1, ddof=1) * groups
    checks[:, Check.VARIANCE] = variance
    checks[:, Check.BIAS] = (
        variance / 2 * np.where(shares.max(axis=1) * draws > min(_HEAVY, draws / 3), 4, 1)
    )
    usual = np.log1p(_HEAVY / draws)
    checks[:, Check.EXCESS] = -(shares * np.maximum(np.log1p(shares) - usual, 0)).sum(axis=1)
    is_lost = np.isneginf(total) & (witness > -np.inf)
    seen = np.where(is_lost, _LOST, np.fmax(np.logaddexp(0, witness - total) - usual, 0))
    return Integral(
        np.where(is_lost, witness, total) - np.log(draws), checks, seen, witness > -np.inf, {}
    ), shares
