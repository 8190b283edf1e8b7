"""The joint density near a point, as a quadratic in the scores, and its peak.

Derivatives are differences, so any expression will do. The curvature is Fisher's information, which
needs only first derivatives. Each copy of a level is eliminated alone, at a cost linear in them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.level import Child, Level, Rows
from leakgauge.inference.continuous.visit import Visit
from leakgauge.numerics import Floats, finite_or_zero, logsumexp, shares_of

_NUDGE = 1e-6


def _slopes(x: Floats) -> Floats:
    """[rows, directions, ...], from values at a point and at its nudges."""
    return np.asarray((x[:, 1:] - x[:, :1]) * (1 / _NUDGE))


def _outer(x: Floats) -> Floats:
    return x[..., :, None] * x[..., None, :]


def _tame(x: Floats) -> Floats:
    return x if np.abs(x).max(initial=0) < 1e100 else finite_or_zero(x).clip(-1e100, 1e100)


class Conditional(NamedTuple):
    """The Normal of a level's own unknowns, given the move of those above."""

    best: Floats
    follows: Floats
    precision: Floats
    children: list[tuple[int, "Conditional"]]
    """Each with its rows for one of this level's."""

    def step(self, above: Floats) -> Floats:
        """To the peak, [rows, all unknowns]."""
        own = self.best - (self.follows @ above[..., None])[..., 0]
        both = np.hstack([above, own])
        below = (normal.step(both.repeat(fan, axis=0)) for fan, normal in self.children)
        return np.hstack([own, *(x.reshape(len(own), x.size // len(own)) for x in below)])


class Peak(NamedTuple):
    """With a level's own unknowns and all below at their best, in the unknowns above it."""

    value: Floats
    gain: Floats
    log_volume: Floats
    slope: Floats
    curvature: Floats
    normal: Conditional


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Directions are the unknowns above a level, and then its own."""

    unknowns: int
    value: Floats
    slope: Floats
    curvature: Floats
    score: Floats
    information: Floats
    """These two are the readings' shares of the slope and of the curvature, kept apart."""
    is_exact: bool
    children: list[tuple[Child, "Quadratic"]]

    @staticmethod
    def at(level: Level, cases: Cases, rows: Rows, scores: Floats, above: int = 0) -> "Quadratic":
        """`rows` have a point for each direction `above`, after the one that is not nudged."""
        own, directions = scores[:, : level.unknowns], above + level.unknowns
        points = own[:, None] + _NUDGE * np.eye(directions + 1, level.unknowns, -above - 1)
        source = np.pad(np.arange(above + 1), (0, level.unknowns))
        columns = {name: x[:, source] if x.shape[1] > 1 else x for name, x in rows.columns.items()}
        visit = Visit(level, cases, Rows(rows.at, rows.choice, columns), points).measured()
        slope, curvature = _of_variables(visit)
        slope[:, above:] -= own
        curvature[:, above:, above:] += np.eye(level.unknowns)
        children = []
        for child, part in level.parts(scores):
            below = child.rows(rows.at, visit.columns)
            children.append((child, Quadratic.at(child.level, cases, below, part, directions)))
        value = visit.total(slice(1), is_guide=True)[:, 0] - (own * own).sum(axis=1) / 2
        return Quadratic(level.unknowns, value, slope, curvature, *_of_readings(visit), children)

    def peak(self, score: float = 1, information: float = 1) -> Peak:
        """The readings' shares count so many times."""
        slope = self.slope + score * self.score
        curvature = self.curvature + information * self.information
        totals, normals = np.pad(self.value[None], ((0, 2), (0, 0))), []
        for child, quadratic in self.children:
            below = quadratic.peak(score, information)
            *sums, added, bent = _over_copies(below, child, len(slope))
            totals, slope, curvature = totals + sums, slope + added, curvature + bent
            normals.append((child.fan, below.normal))
        split = slope.shape[1] - self.unknowns
        precision, log_volume = positive(curvature[:, split:, split:])
        across = curvature[:, split:, :split]
        solved = np.asarray(np.linalg.solve(precision, np.dstack([slope[:, split:, None], across])))
        best, follows = solved[..., 0], solved[..., 1:]
        return Peak(
            totals[0],
            totals[1] + (best * slope[:, split:]).sum(axis=1) / 2,
            totals[2] + log_volume,
            slope[:, :split] - (best[:, None] @ across)[:, 0],
            curvature[:, :split, :split] - across.mT @ follows,
            Conditional(best, follows, precision, normals),
        )

    def noise(self) -> tuple[Floats, Floats]:
        """What the readings' noise adds to the log of the integral, less its mean; and to the mode.

        At the state that made them, their score has mean 0 and the information as its variance.
        """
        noisy, quiet = self.peak(), self.peak(score=0)
        less, more = (self.peak(0, 1 + change).log_volume for change in (-1e-3, 1e-3))
        added: Floats = noisy.gain - quiet.gain - (less - more) / 2e-3
        return added, noisy.normal.best - quiet.normal.best

    @property
    def has_known_noise(self) -> bool:
        below = (child.level.choices == 1 and own.has_known_noise for child, own in self.children)
        return self.is_exact and all(below)


def positive(matrices: Floats) -> tuple[Floats, Floats]:
    """Precisions that rounding cannot make singular, and the log of their standard deviations."""
    matrices = matrices * (1 + 1e-13 * np.eye(matrices.shape[-1]))
    try:
        roots = np.diagonal(np.linalg.cholesky(matrices), axis1=-2, axis2=-1)
    except np.linalg.LinAlgError:
        return positive(_at_least(matrices, 1))
    return matrices, -np.log(roots).sum(axis=-1)


def _at_least(matrices: Floats, least: float) -> Floats:
    values, vectors = np.linalg.eigh(_tame(matrices))
    values = np.maximum(values, np.maximum(least, 1e-13 * values[..., -1:]))
    return np.asarray(vectors * values[..., None, :] @ vectors.mT)


def _over_copies(below: Peak, child: Child, rows: int) -> list[Floats]:
    """The first five fields, mixed over a copy's choices and added up over the copies."""
    shape = rows, len(child.copies), child.level.choices
    value, gain, volume, slope, curvature = (x.reshape(*shape, *x.shape[1:]) for x in below[:5])
    if child.level.choices == 1:
        return [x.sum(axis=(1, 2)) for x in (value, gain, volume, slope, curvature)]
    shares = shares_of(value + gain + volume)
    mean = np.einsum("rcv,rcvd->rcd", shares, slope)
    # Louis: not knowing the choice costs the variance of the slope among the choices.
    known = np.einsum("rcv,rcvde->rde", shares, curvature)
    lost = np.einsum("rcv,rcvde->rde", shares, _outer(slope - mean[:, :, None]))
    totals = logsumexp(value, axis=2), (shares * gain).sum(axis=2), (shares * volume).sum(axis=2)
    bent = _at_least(known - lost, 0) + known / 16 if mean.shape[2] else known
    return [*(x.sum(axis=1) for x in totals), mean.sum(axis=1), bent]


def _of_variables(visit: Visit) -> tuple[Floats, Floats]:
    slope = _tame(_slopes(visit.logs))
    curvature = np.zeros((*slope.shape, slope.shape[1]))
    for residuals in visit.residuals:
        moves = _tame(_slopes(residuals))
        curvature += moves @ moves.mT
    for logs, count in visit.chances:
        moves = _tame(_slopes(logs))
        slope += count * moves
        curvature += np.reshape(count, (-1, 1, 1)) * _outer(moves)
    return slope, curvature


def _of_readings(visit: Visit) -> tuple[Floats, Floats, bool]:
    rows, points = visit.shape
    score, information = np.zeros((rows, points - 1)), np.zeros((rows, points - 1, points - 1))
    is_exact = True
    for family, x, args, _ in visit.readings:
        for place, own in family.sensitivities(x, tuple(arg[:, :1] for arg in args)).items():
            if args[place].shape[1] == 1:
                continue
            moves, (scores, weights) = _slopes(args[place]), np.broadcast_arrays(*own[:2])
            if moves.shape[2] == 1:
                scores, weights = (each.sum(axis=2, keepdims=True) for each in (scores, weights))
            score += (moves @ _tame(scores).mT)[..., 0]
            information += moves * _tame(weights) @ moves.mT
            is_exact &= own.is_exact or not moves.any()
    return _tame(score * visit.counts), _tame(information * visit.counts[..., None]), is_exact
