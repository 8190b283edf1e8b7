"""A quick look at which features go with the secret, alone or in pairs. It proves nothing."""

import numpy as np
from scipy.special import chdtri

from leakgauge.learners.features import Features, Singles
from leakgauge.numerics import Floats, Ints

_ROWS = 10_000
_PAIRED = 512
"""With more features, their pairs are too many to look at."""
_BY_LUCK = 0.05


def whitened(columns: Floats) -> Floats:
    """The map from centred columns to uncorrelated ones of variance 1, without any redundant."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(columns.T, bias=True)))
    kept = variances > max(1e-7 * variances[-1], 1e-12)
    return np.asarray(directions[:, kept] / np.sqrt(variances[kept]))


def _unit(columns: Singles) -> Singles:
    columns = columns - columns.mean(axis=0)
    return np.asarray(columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-4))


def strengths(x: Features, targets: Floats) -> Floats:
    """For each feature, a chi-square statistic over the largest that luck would give."""
    ranks, targets = x.ranks[:_ROWS], targets[:_ROWS] - targets[:_ROWS].mean(axis=0)
    aims, width = (targets @ whitened(targets)).astype(np.float32), ranks.shape[1]
    if not aims.size:
        return np.zeros(width)
    waves = [_unit(np.cos(np.float32(np.pi * turns) * ranks)) for turns in (1, 2, 3, 4)]
    alone = np.max([((aims.T @ wave) ** 2).sum(axis=0) for wave in waves], axis=0)
    found: Floats = alone / chdtri(aims.shape[1], _BY_LUCK / (len(waves) * width))
    if 1 < width <= _PAIRED:
        slopes = waves[0]
        variances = (slopes**2).T @ slopes**2 + 1e-12
        paired = sum((slopes.T @ (slopes * aim[:, None])) ** 2 for aim in aims.T) / variances
        # A feature that is strong alone would lend its strength to any partner.
        paired -= np.maximum.outer(alone, alone) / 4
        found = np.maximum(found, paired.max(axis=1) / chdtri(aims.shape[1], _BY_LUCK / width**2))
    return found


def standouts(strengths: Floats, most: int) -> Ints:
    """The features that are beyond luck, strongest first; failing that, the strongest one."""
    return np.argsort(-strengths, kind="stable")[: np.clip((strengths > 1).sum(), 1, most)]
