"""Integrate a level's unknowns out by importance sampling, and those below it at each draw."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leakgauge.inference.continuous.care import Care
from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.integral import Check, Integral, resampled
from leakgauge.inference.continuous.joint import Joint
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.inference.continuous.proposal import Proposal
from leakgauge.inference.continuous.visit import Visit, start_of
from leakgauge.numerics import BLOCK, Floats, Mask, Rng, Values, logsumexp, shares_of, slices


class _Points(NamedTuple):
    """Arrays are [rows, points, ...]."""

    logs: Floats
    """Of the joint density, with all below integrated out."""
    below: Floats
    """The sum of those integrals' checks."""
    columns: dict[str, Values]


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
        way = self._drawn if level.is_drawn else self._exact
        return Integral.joined([way(rows.take(part), made[part]) for part in parts])

    def _exact(self, rows: Rows, made: Mask) -> Integral:
        logs, _, columns = self._points(rows, np.zeros((len(rows), 1, 0)), made)
        draws = {name: x.repeat(self.kept, axis=1) for name, x in columns.items()}
        checks = np.zeros((len(rows), len(Check)))
        return Integral(logs[:, 0], checks, np.zeros(len(rows)), made, draws)

    def _drawn(self, rows: Rows, made: Mask) -> Integral:
        """The first point is the start: the witness, if the rows have one."""
        level, care, is_joint = self.level, self.care, self.care.draws_jointly(self.level)
        start, is_as_made = start_of(level, self.cases, rows)
        proposal, made = self._proposal(rows, start), made & is_as_made
        scores = np.hstack([start[:, None, : level.unknowns], proposal.draw(self.rng, care)])
        fit = (proposal.modes.summit, start) if is_joint else None
        logs, below, columns = self._points(rows, scores, made, fit)
        logs = np.fmax(logs - proposal.log_density(scores), -np.inf)
        witness = np.where(made & proposal.modes.keeps_start, logs[:, 0], -np.inf)
        found = Integral.of_weights(witness, logs[:, 1:], care.groups)
        checks, shares = found.checks.T, shares_of(logs[:, 1:])
        checks[Check.MISSED] = proposal.missed(care)
        checks[Check.BEYOND] = (np.abs(proposal.modes.scores[:, 0]) > level.reach).sum(axis=1)
        if is_joint:  # the signs that the levels below need integrals of their own
            unevenness = checks[Check.VARIANCE] * care.draws
            checks[Check.VARIANCE_BELOW] = unevenness / 40 + 5 * found.excess
            checks[Check.MISSED_BELOW] = proposal.modes.is_split / min(care.starts, 1)
        else:
            means = np.einsum("rk,rkc->cr", shares, below[:, 1:])
            checks[Check.VARIANCE_BELOW] = means[Check.VARIANCE]
            checks[Check.MISSED_BELOW] = means[Check.MISSED] + means[Check.MISSED_BELOW]
        picks = np.arange(len(rows))[:, None], 1 + resampled(shares, self.kept, self.rng)
        excess = found.excess + np.where(made, below[:, 0, Check.EXCESS], 0)
        return replace(found, excess=excess, draws={name: x[picks] for name, x in columns.items()})

    def _proposal(self, rows: Rows, start: Floats) -> Proposal:
        proposal = Proposal.of(self.level, self.cases, rows, start, self.care, self.rng)
        trial = replace(self, care=replace(self.care, draws=self.care.draws // 2), kept=0)
        for _ in range(self.care.refits if self.level.unknowns else 0):
            scores = proposal.draw(self.rng, trial.care)
            logs = trial._points(rows, scores, np.zeros(len(rows), bool)).logs
            logs = np.fmax(logs - proposal.log_density(scores), -np.inf)
            proposal = proposal.refitted(scores, shares_of(logs))
        return proposal

    def _points(
        self, rows: Rows, scores: Floats, made: Mask, fit: tuple[Floats, Floats] | None = None
    ) -> _Points:
        """With a `fit`, which is a summit and a start, the levels below are drawn jointly."""
        level, shape = self.level, scores.shape[:2]
        logs, below = -np.vecdot(scores, scores) / 2, np.zeros((*shape, len(Check)))
        columns: dict[str, list[Values]] = {name: [] for name in level.laws if self.kept}
        for part in slices(len(rows), int(BLOCK // (shape[1] * level.width))):
            visit = Visit(level, self.cases, rows.take(part), scores[part])
            logs[part] += visit.measured(self.rng, made[part]).total()
            for name, own in columns.items():
                own.append(visit.columns[name])
            if fit:
                logs[part] += Joint.at(visit, fit[0][part], fit[1][part]).log_weights(
                    visit, self.rng
                )
            elif level.children:
                added, below[part] = self._below(visit, made[part])
                logs[part] += added
        return _Points(logs, below, {name: np.concatenate(own) for name, own in columns.items()})

    def _below(self, visit: Visit, made: Mask) -> tuple[Floats, Floats]:
        above = {name: x[:, None] for name, x in visit.frame.columns.items()}
        made = (made[:, None] & (np.arange(visit.shape[1]) == 0)).ravel()
        logs, checks = np.zeros(visit.shape), np.zeros((*visit.shape, len(Check)))
        for child in self.level.children:
            integrator, choices = (
                Integrator(child.level, self.cases, self.care.nested, self.rng),
                child.level.choices,
            )
            found = integrator.over(
                child.rows(visit.flat(visit.rows.at), above), made.repeat(child.fan)
            )
            logs += logsumexp(found.logs.reshape(*visit.shape, -1, choices), axis=3).sum(axis=2)
            checks += (
                found.checks_of_runs(choices).reshape(*visit.shape, -1, len(Check)).sum(axis=2)
            )
        return logs, checks
