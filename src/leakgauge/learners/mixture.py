"""A mixture of Normals for secret and observation together, and the q(o | s) that follows."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from leakgauge.numerics import Floats, shares_of

_STEPS, _SETTLED = 60, 3e-4
_LEAST_VARIANCE = 1e-6
"""A component may sit on a tied value, which has no spread."""
_LEAST_SHARE = 0.005
_FURTHEST = 60.0
"""In nats below a component's peak. Further out it is flat, which keeps single precision quick."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """A point has the secret's coordinates first. Each `whitening` is lower triangular."""

    log_weights: Floats
    means: Floats
    whitening: Floats

    @staticmethod
    def fitted(points: Floats, size: int) -> "Mixture":
        """By expectation maximisation, from k-means. The points must be in random order."""
        rows, width = points.shape
        first, second = np.triu_indices(width + 1)
        padded = np.vstack([np.ones(rows), points.T])
        products, shares, best = padded[first] * padded[second], _clusters(points, size), -np.inf
        for _ in range(_STEPS):
            moments = np.zeros((len(shares), width + 1, width + 1))
            moments[:, first, second] = moments[:, second, first] = shares @ products.T
            mixture = Mixture._of_moments(moments[moments[:, 0, 0] > 1e-3])
            if size == 1:
                break
            logs = (mixture._forms()[:, first, second] * (2 - (first == second))) @ products
            top = logs.max(axis=0)
            shares = np.exp(np.maximum(logs - top, -_FURTHEST), dtype=np.float32).astype(float)
            total = shares.sum(axis=0)
            shares /= total
            best, before = np.mean(top + np.log(total)), best
            if abs(best - before) < _SETTLED:
                break
        return mixture

    @staticmethod
    def _of_moments(moments: Floats) -> "Mixture":
        """One more row, of the pooled covariance, keeps a small component from collapsing."""
        counts, sums = moments[:, :1, :1], moments[:, 1:, :1]
        scatter = moments[:, 1:, 1:] - sums @ sums.mT / counts
        covariances = (scatter + scatter.sum(axis=0) / counts.sum()) / (counts + 1)
        roots = np.linalg.cholesky(covariances + _LEAST_VARIANCE * np.eye(sums.shape[1]))
        return Mixture(np.log(counts.ravel()), (sums / counts)[..., 0], np.linalg.inv(roots))

    def _log_scales(self) -> Floats:
        return np.log(np.diagonal(self.whitening, axis1=1, axis2=2))

    def _forms(self) -> Floats:
        """Each component's weighted log density, as a quadratic form in (1, point)."""
        maps = np.concatenate([-self.whitening @ self.means[..., None], self.whitening], axis=2)
        forms = -maps.mT @ maps / 2
        forms[:, 0, 0] += self.log_weights + self._log_scales().sum(axis=1)
        return forms

    def likelihoods(self, observed: Floats, secrets: Floats) -> Floats:
        """[3, observations]: q(o | s) for the secret in the same place, and its sums over the
        secrets that have such a place and over the rest."""
        width, scales = secrets.shape[1], self._log_scales()
        of_secret = (secrets - self.means[:, None, :width]) @ self.whitening[..., :width].mT
        last = self.whitening[:, width:, width:]
        of_observed = (self.means[:, None, width:] - observed) @ last.mT
        logs = self.log_weights + scales[:, :width].sum(axis=1)
        shares = shares_of(logs - (of_secret[..., :width] ** 2).sum(axis=2).T / 2).T
        found = np.zeros((3, len(observed)))
        for k, peak in enumerate(np.exp(scales[:, width:].sum(axis=1))):
            near = np.flatnonzero(shares[k] > _LEAST_SHARE)
            squares = cdist(of_observed[k], of_secret[k, near, width:], "sqeuclidean")
            bells = np.exp(np.minimum(squares, 2 * _FURTHEST, dtype=np.float32) / -2)
            own = near[near < len(observed)]
            found[0, own] += peak * shares[k, own] * bells[own, np.arange(len(own))]
            sides = (shares[k, near] * [near < len(observed), near >= len(observed)]).astype(
                np.float32
            )
            found[1:] += peak * (sides @ bells.T).astype(float)
        return found


def _clusters(points: Floats, size: int) -> Floats:
    """Which points belong to each cluster [clusters, rows]."""
    centres = np.unique(points[:size], axis=0)
    for _ in range(5):
        nearest = cdist(centres, points, "sqeuclidean").argmin(axis=0)
        members = 1.0 * (nearest == np.flatnonzero(np.bincount(nearest))[:, None])
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return np.asarray(members)
