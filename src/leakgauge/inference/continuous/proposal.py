"""Where the inner draws come from: Normals at the modes, wider ones, and the prior itself."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from leakgauge.inference.continuous.care import Care
from leakgauge.inference.continuous.cases import Cases
from leakgauge.inference.continuous.curvature import positive
from leakgauge.inference.continuous.even import even_scores
from leakgauge.inference.continuous.level import Level, Rows
from leakgauge.inference.continuous.modes import Modes, climbed
from leakgauge.numerics import BLOCK, Floats, Mask, Rng, slices

_OF_WIDTHS = np.array([3 / 4, 1 / 8, 1 / 16])
"""The shares of a Normal and of its two wider copies."""
_TIGHTNESS = (3, 15, 63, 3, 15, 255)
"""Added to the kernels' precisions, so that they are short enough to follow a bend."""
_FEW_UNKNOWNS = 4
"""Up to so many, draws are spread evenly."""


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
        of_widths, own = _OF_WIDTHS if care.has_tails else np.ones(1), level.unknowns
        widths = (1 + 2 / np.sqrt(own + 3)) ** np.arange(len(of_widths))
        shares = of_widths[:, None] * modes.shares[:, None]
        found = Proposal(modes.scores, _roots(modes.precision), shares, widths, modes)
        if level.unconstrained is not level:  # the secret's value may lie far from every mode
            edge = climbed(level, cases, rows, start)
            found = found._with_one(edge.scores[:, :own], edge.precision, edge.value > -np.inf, 0.5)
        if care.kernels and own:
            found = found._with_kernels(level.unconstrained, cases, rows, start, care.kernels, rng)
        return found

    def refitted(self, scores: Floats, weights: Floats) -> "Proposal":
        """With a Normal at the weighted draws. A few heavy ones alone must not make it narrow."""
        (rows, draws, unknowns), few = scores.shape, int(np.sqrt(scores.shape[1]))
        most = np.maximum(np.partition(weights, -few, axis=1)[:, -few], weights.max(axis=1) / 8)
        weights = np.minimum(weights, most[:, None])
        weights = np.nan_to_num(weights / weights.sum(axis=1, keepdims=True))
        centre = np.einsum("rk,rkd->rd", weights, scores)
        gaps, unevenness = (
            scores - centre[:, None],
            np.maximum(np.vecdot(weights, weights), 1 / draws),
        )
        shape = np.linalg.inv(self.roots[np.arange(rows), self.shares[:, 0].argmax(axis=1)])
        trust = 1 / (1 + 2 * unknowns * unevenness[:, None, None])
        spread = 1.2 * trust * (gaps.mT * weights[:, None] @ gaps) + (1 - trust) * shape.mT @ shape
        precision = np.asarray(np.linalg.inv(positive(spread)[0]), float)
        return self._with_one(centre, precision, most > 0, 0.35)

    def _with_one(
        self, centre: Floats, precision: Floats, is_used: Mask, share: float
    ) -> "Proposal":
        shares = share * is_used[:, None, None]
        return self._with(
            centre[:, None], precision[:, None], _OF_WIDTHS[:, None] * shares, 1 - shares
        )

    def _with(
        self, centres: Floats, precision: Floats, shares: Floats, kept: Floats | float
    ) -> "Proposal":
        centres, roots = (
            np.hstack([self.centres, centres]),
            np.hstack([self.roots, _roots(precision)]),
        )
        return replace(
            self, centres=centres, roots=roots, shares=np.dstack([kept * self.shares, shares])
        )

    def _with_kernels(
        self, level: Level, cases: Cases, rows: Rows, start: Floats, count: int, rng: Rng
    ) -> "Proposal":
        """One that ends much lower than a draw from the posterior would gets little."""
        owners, own = np.arange(len(rows)).repeat(count), level.unknowns
        begin = np.hstack([rng.standard_normal((len(owners), own)), start[owners, own:]])
        found = climbed(level, cases, rows.take(owners), begin, is_tied=True)
        scores, precision, value = (x.reshape(len(rows), count, *x.shape[1:]) for x in found[:3])
        precision = precision + np.resize(_TIGHTNESS, count)[:, None, None] * np.eye(own)
        typical = self.modes.highest[:, None] - own / 2 - 2 * np.sqrt(own) - 3
        weights = np.nan_to_num(expit(value - typical))
        weights *= 0.55 / (weights.sum(axis=1, keepdims=True) + 0.1)
        shares = weights[:, None] * (self.widths == 1)[:, None]
        return self._with(scores[..., :own], precision, shares, 1 / 3)

    def draw(self, rng: Rng, care: Care) -> Floats:
        """[rows, draws, unknowns]. Each group gives every Normal its share, in mirrored pairs."""
        (rows, count, unknowns), pairs = self.centres.shape, care.draws // care.groups // 2
        every, shapes = np.arange(rows)[:, None], np.linalg.inv(self.roots)
        places = (np.arange(pairs) + rng.random((rows, care.groups, 1))).reshape(rows, -1) / pairs
        edges = np.cumsum(self.shares.reshape(rows, -1), axis=1) + 2 * every
        picks = np.searchsorted(edges.ravel(), places + 2 * every, side="right")
        width, normal = np.divmod(picks - edges.shape[1] * every, count)
        if 0 < unknowns <= _FEW_UNKNOWNS and pairs >= 4:
            noise = even_scores(rng, rows * care.groups, pairs, unknowns).reshape(*places.shape, -1)
        else:
            noise = rng.standard_normal((*places.shape, unknowns))
        if count > unknowns:
            moves = np.einsum("rkd,rkde->rke", noise, shapes[every, normal])
        else:
            moves = sum((normal == c)[..., None] * (noise @ shapes[:, c]) for c in range(count))
        is_prior = (width == len(self.widths))[..., None]
        moves = np.where(is_prior, noise, moves * np.append(self.widths, 1)[width, None])
        centres = np.where(is_prior, 0, self.centres[every, normal])
        mirrored = np.stack([centres + moves, centres - moves], axis=2)
        return mirrored.reshape(rows, care.draws, unknowns)

    def log_density(self, scores: Floats) -> Floats:
        """[rows, points], without the powers of 2 pi, as the joint density is."""
        (rows, points, unknowns), is_used = scores.shape, self.shares.max(axis=0) > 0
        heights = np.log(self.shares) + self._log_heights[:, None]
        heights -= unknowns * np.log(self.widths)[:, None]
        rest = 1 - self.shares.sum(axis=(1, 2))[:, None]
        found = np.where(rest > 1e-12, np.log(rest), -np.inf) - np.vecdot(scores, scores) / 2
        for part in slices(rows, 4 * BLOCK // (points * (is_used.sum() + unknowns + 1))):
            across, each = np.ascontiguousarray(scores[part].mT), [found[part]]
            for c in np.flatnonzero(is_used.any(axis=0)):
                gaps = self.roots[part, c].mT @ (across - self.centres[part, c, :, None])
                squares = np.einsum("rdk,rdk->rk", gaps, gaps)
                for w in np.flatnonzero(is_used[:, c]):
                    each.append(heights[part, w, c, None] - squares * (0.5 / self.widths[w] ** 2))
            logs = np.array(each)
            logs -= (top := logs.max(axis=0))
            np.exp(np.maximum(logs, -60, out=logs), out=logs)  # denormals are slow
            found[part] = top + np.log(logs.sum(axis=0))
        return np.asarray(found)

    @property
    def _log_heights(self) -> Floats:
        return np.asarray(np.log(np.diagonal(self.roots, axis1=2, axis2=3)).sum(axis=2))

    def missed(self, care: Care) -> Floats:
        """After Good and Turing: the nats that came from modes which only one start found.

        A mode does not count if draws from the other Normals would have met it.
        """
        if not (modes := self.modes).is_lone.any():
            return np.zeros(len(self.centres))
        count, narrowing = modes.shares.shape[1], self.widths ** -self.centres.shape[2]
        heights = np.exp(self.log_density(modes.scores) - self._log_heights[:, :count])
        met = care.draws * np.maximum(heights - narrowing @ self.shares[..., :count], 0)
        share = np.nansum(modes.shares * modes.is_lone * np.exp(-met), axis=1)
        return np.asarray(-np.log1p(-np.minimum(share, 0.99)) / min(care.starts, 1))


def _roots(precision: Floats) -> Floats:
    return np.asarray(np.linalg.cholesky(positive(precision)[0]), float)
