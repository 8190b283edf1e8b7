"""Where the inner draws come from: Normals at the modes, wider ones, and the prior itself."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtri

from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.curvature import positive
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.inference.continuous.modes import Modes, climbed
from leakgauge.numerics import BLOCK, Floats, Rng, slices

_OF_WIDTHS = np.array([3 / 4, 1 / 8, 1 / 16])
_FEW_UNKNOWNS = 4
"""Up to so many, draws are spread evenly."""


@dataclass(frozen=True)
class Care:
    """What is spent on one integral."""

    draws: int = 32
    starts: float = 1 / 4
    """Random ones, in the search for further modes."""
    kernels: int = 0
    """Normals strewn along the posterior, where it is far from one Normal."""
    groups: int = 2
    """Independent ones among the draws, which tell their noise."""
    below: "Care | None" = None
    """For the levels below; None for the same again. With one draw, they are drawn jointly."""

    @property
    def nested(self) -> "Care":
        """For an integral over a level below."""
        return replace(self.below, draws=max(self.below.draws, 4)) if self.below else self

    @property
    def has_tails(self) -> bool:
        """The fewest draws go to the modes alone: enough where the posterior is Normal."""
        return self.draws > 4

    @property
    def refits(self) -> int:
        """Rounds of half the draws, each of which adds a Normal that is fitted to them."""
        return 2 * bool(self.kernels)


@dataclass(frozen=True, eq=False)
class Proposal:
    """Arrays are [rows, Normals, ...]. What the shares lack of 1 goes to the prior."""

    centres: Floats
    roots: Floats
    """Lower triangular, of the precisions."""
    shares: Floats
    """[rows, widths, Normals]"""
    widths: Floats
    modes: Modes

    @staticmethod
    def of(
        level: Level, cases: Cases, rows: Rows, start: Floats, care: Care, rng: Rng
    ) -> "Proposal":
        modes = Modes.of(level.unconstrained, cases, rows, start, care.starts, rng)
        centres, precision = modes.scores, modes.precision
        widths = (1 + 2 / np.sqrt(level.unknowns + 3)) ** np.arange(3.0 if care.has_tails else 1)
        of_widths = _OF_WIDTHS if care.has_tails else np.ones(1)
        shares = of_widths[:, None] * modes.shares[:, None]
        if level.unconstrained is not level:  # the secret's value may lie far from every mode
            edge = climbed(level, cases, rows, start)
            centres = np.hstack([centres, edge.scores[:, None, : level.unknowns]])
            precision = np.hstack([precision, edge.precision[:, None]])
            share = np.where(edge.value > -np.inf, 0.5, 0)[:, None, None]
            shares = np.dstack([shares * (1 - share), of_widths[:, None] * share])
        if care.kernels:
            scores, bent, weights = _kernels(
                level.unconstrained, cases, rows, start, care.kernels, modes, rng
            )
            centres, precision = np.hstack([centres, scores]), np.hstack([precision, bent])
            shares = np.dstack([shares / 3, 0.55 * weights[:, None] * (widths == 1)[:, None]])
        return Proposal(centres, np.linalg.cholesky(positive(precision)[0]), shares, widths, modes)

    def refitted(self, scores: Floats, weights: Floats) -> "Proposal":
        """With a Normal at the weighted draws. A few heavy ones alone must not make it narrow."""
        (rows, draws, unknowns), has_any = scores.shape, weights.any(axis=1)
        most = np.partition(weights, -(few := int(np.sqrt(draws))), axis=1)[:, -few, None]
        weights = np.minimum(weights, np.maximum(most, weights.max(axis=1, keepdims=True) / 8))
        weights = np.nan_to_num(weights / weights.sum(axis=1, keepdims=True))
        centre = np.einsum("rk,rkd->rd", weights, scores)
        gaps, count = (
            scores - centre[:, None],
            1 / np.maximum(np.vecdot(weights, weights), 1 / draws),
        )
        shape = np.linalg.inv(self.roots[np.arange(rows), self.shares[:, 0].argmax(axis=1)])
        trust = (count / (count + 2 * unknowns))[:, None, None]
        spread = 1.2 * trust * (gaps.mT * weights[:, None] @ gaps) + (1 - trust) * (
            shape.mT @ shape
        )
        root = np.linalg.cholesky(positive(np.linalg.inv(positive(spread)[0]))[0])
        share = np.where(has_any, 0.35, 0)[:, None, None]
        return replace(
            self,
            centres=np.hstack([self.centres, centre[:, None]]),
            roots=np.hstack([self.roots, root[:, None]]),
            shares=np.dstack([self.shares * (1 - share), _OF_WIDTHS[:, None] * share]),
        )

    def draw(self, rng: Rng, care: Care) -> Floats:
        """[rows, draws, unknowns]. Each group gives every Normal its share, in mirrored pairs."""
        (rows, count, unknowns), pairs = self.centres.shape, care.draws // care.groups // 2
        places = (np.arange(pairs) + rng.random((rows, care.groups, 1))).reshape(rows, -1) / pairs
        edges = np.cumsum(self.shares.reshape(rows, -1), axis=1) + 2 * np.arange(rows)[:, None]
        picks = np.searchsorted(edges.ravel(), places + 2 * np.arange(rows)[:, None], side="right")
        width, normal = np.divmod(picks - edges.shape[1] * np.arange(rows)[:, None], count)
        if not 0 < unknowns <= _FEW_UNKNOWNS or pairs < 4:
            noise = rng.standard_normal((*places.shape, unknowns))
        else:
            noise = even_scores(rng, rows * care.groups, pairs, unknowns).reshape(
                rows, -1, unknowns
            )
        is_prior = (width == len(self.widths))[..., None]
        shapes, every = np.linalg.inv(self.roots), np.arange(rows)[:, None]
        if count > unknowns:
            moves = np.einsum("rkd,rkde->rke", noise, shapes[every, normal])
        else:
            moves = sum((normal == c)[..., None] * (noise @ shapes[:, c]) for c in range(count))
        moves = np.where(is_prior, noise, moves * np.append(self.widths, 1)[width, None])
        centres = np.where(is_prior, 0, self.centres[every, normal])
        return np.stack([centres + moves, centres - moves], axis=2).reshape(
            rows, care.draws, unknowns
        )

    def log_density(self, scores: Floats) -> Floats:
        """[rows, points], without the powers of 2 pi, as the target's is."""
        (rows, points, unknowns), is_used = scores.shape, self.shares.any(axis=0)
        heights = (
            np.log(self.shares)
            + self._log_heights[:, None]
            - unknowns * np.log(self.widths)[:, None]
        )
        rest, found = 1 - self.shares.sum(axis=(1, 2)), np.empty((rows, points))
        prior = (
            np.where(rest > 1e-12, np.log(rest), -np.inf)[:, None] - np.vecdot(scores, scores) / 2
        )
        for part in slices(rows, 4 * BLOCK // (points * (is_used.sum() + unknowns + 1))):
            across, logs = np.ascontiguousarray(scores[part].mT), [prior[part]]
            for c in np.flatnonzero(is_used.any(axis=0)):
                gaps = self.roots[part, c].mT @ (across - self.centres[part, c, :, None])
                squares = np.einsum("rdk,rdk->rk", gaps, gaps)
                widths = np.flatnonzero(is_used[:, c])
                logs += [
                    heights[part, w, c, None] - squares * (0.5 / self.widths[w] ** 2)
                    for w in widths
                ]
            stacked = np.array(logs)
            stacked -= (top := stacked.max(axis=0))
            found[part] = top + np.log(
                np.exp(np.maximum(stacked, -60, out=stacked), out=stacked).sum(axis=0)
            )
        return found

    @property
    def _log_heights(self) -> Floats:
        return np.asarray(np.log(np.diagonal(self.roots, axis1=2, axis2=3)).sum(axis=2))

    def missed(self, care: Care) -> Floats:
        """After Good and Turing: the nats that came from modes which only one start found.

        A mode does not count if draws from the other Normals would have met it.
        """
        modes = self.modes
        if not modes.is_lone.any():
            return np.zeros(len(self.centres))
        count, narrowing = modes.shares.shape[1], self.widths ** -self.centres.shape[2]
        heights = np.exp(self.log_density(modes.scores) - self._log_heights[:, :count])
        met = care.draws * np.maximum(heights - narrowing @ self.shares[..., :count], 0)
        share = np.nansum(modes.shares * modes.is_lone * np.exp(-met), axis=1)
        return np.asarray(-np.log1p(-np.minimum(share, 0.99)) / min(care.starts, 1))


def _kernels(
    level: Level, cases: Cases, rows: Rows, start: Floats, count: int, modes: Modes, rng: Rng
) -> tuple[Floats, Floats, Floats]:
    """Their centres, precisions and shares. They are short, so that they follow a bend."""
    owners, own = np.arange(len(rows)).repeat(count), level.unknowns
    begin = start[owners]
    begin[:, :own] = rng.standard_normal((len(owners), own))
    found = climbed(level, cases, rows.take(owners), begin, is_tied=True)
    scores, precision, value = (x.reshape(len(rows), count, *x.shape[1:]) for x in found[:3])
    tightness = np.resize([3, 15, 63, 3, 15, 255], count)[:, None, None] * np.eye(own)
    weights = np.nan_to_num(expit(value - modes.highest[:, None] + own / 2 + 2 * np.sqrt(own) + 3))
    return (
        scores[..., :own],
        precision + tightness,
        weights / (weights.sum(axis=1, keepdims=True) + 0.1),
    )


def even_scores(rng: Rng, sets: int, count: int, unknowns: int) -> Floats:
    """[sets, count, unknowns]. Each is standard Normal, and any stretch of a set is evenly spread.

    They are Roberts' sequence, with a random shift for each set.
    """
    ratio = 2.0
    for _ in range(60):
        ratio = (1 + ratio) ** (1 / (unknowns + 1))
    points = np.arange(count)[:, None] * ratio ** -np.arange(1.0, unknowns + 1)
    if unknowns > 2 * _FEW_UNKNOWNS:  # its steps are then too alike, and Latin squares do better
        points = rng.permuted(
            np.tile(np.arange(count)[:, None] / count, (sets, 1, unknowns)), axis=1
        )
    return np.asarray(ndtri(((points + rng.random((sets, 1, unknowns))) % 1).clip(1e-16)))
