"""The candidate learners. Fitting one gives its variants: functions from features to log scores."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial import KDTree

from leakgauge.errors import needs_extra
from leakgauge.learners.features import Features, Singles
from leakgauge.learners.ranks import explained
from leakgauge.numerics import Floats, Ints
from leakgauge.process import own_warning_filters

with needs_extra("samples", "estimate"):
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier

Predictor = Callable[[Features], Mapping[object, Floats]]
"""For each variant of a learner, unnormalised log q(s | o) [rows, secrets]."""
Learner = Callable[[Features, Ints, Floats], Predictor]
"""Is fitted to features, secrets and the prior."""

_BINS = (2, 4, 8, 16, 32, 64, 256)
_NEIGHBOURS = (8, 24, 72, 200)
_NEIGHBOUR_DIMENSIONS = 4
_TREES = 32


def _counted(cells: Ints, secrets: Ints, shape: tuple[int, int]) -> Ints:
    keys = (cells * shape[1] + secrets).ravel()
    return np.bincount(keys, minlength=shape[0] * shape[1]).reshape(shape)


def smoothed_counts(x: Features, secrets: Ints, prior: Floats) -> Predictor:
    """Counts for each distinct observation, and for cells of equal frequency in few dimensions."""
    dimensions = x.ranks.shape[1]

    def cells_of(x: Features, bins: int) -> Ints:
        if not bins:
            return x.identity
        places: Ints = np.minimum(x.ranks * bins, bins - 1).astype(int)
        return places @ bins ** np.arange(dimensions)

    tables = {}
    for bins in (0, *(b for b in _BINS if dimensions * np.log(b) <= np.log(len(x) / 4))):
        seen, cells = np.unique(cells_of(x, bins), return_inverse=True)
        if len(seen) <= 0.9 * len(x) and len(seen) * len(prior) <= 2e7:
            tables[bins] = seen, _counted(cells, secrets, (len(seen), len(prior)))

    def predict(x: Features) -> dict[object, Floats]:
        found: dict[object, Floats] = {}
        for bins, (seen, counts) in tables.items():
            cells = cells_of(x, bins)
            places = np.minimum(np.searchsorted(seen, cells), len(seen) - 1)
            own = counts[places] * (seen[places] == cells)[:, None]
            found |= {(bins, strength): np.log(own + strength * prior) for strength in (0.5, 8.0)}
        return found

    return predict


def _discriminants(
    x: Singles, secrets: Ints, size: int, correlated: bool
) -> tuple[Singles, Floats]:
    """Fisher's directions, best first and with unit noise; and each secret's mean along them."""
    counts = np.bincount(secrets, minlength=size)
    order = np.argsort(secrets, kind="stable")
    means = np.zeros((size, x.shape[1]))
    starts = (np.cumsum(counts) - counts)[counts > 0]
    means[counts > 0] = np.add.reduceat(x[order], starts, dtype=float) / counts[counts > 0, None]
    noise = x - means[secrets].astype(x.dtype)
    freedom = max(len(x) - len(starts), 1)
    variance = np.einsum("ij,ij->j", noise, noise, dtype=float) / freedom + 1e-6
    if correlated:
        shrink = max(x.shape[1] / (x.shape[1] + freedom), 1e-4)
        covariance = (1 - shrink) * (noise.T @ noise).astype(float) / freedom
        root = cholesky(covariance + np.diag(shrink * variance + 1e-6), lower=True)
        whitening = solve_triangular(root, np.eye(len(root)), lower=True).T
    else:
        whitening = np.diag(variance**-0.5)
    spread = np.sqrt(counts)[:, None] * ((means - counts @ means / len(x)) @ whitening)
    directions = whitening @ np.linalg.svd(spread, full_matrices=False)[2][: min(size - 1, 32)].T
    return directions.astype(x.dtype), means @ directions


def linear(x: Features, secrets: Ints, prior: Floats) -> Predictor:
    """Linear discriminants of a few ranks: a low rank ignores directions that hold only noise."""
    kinds = (False, True) if x.standard.shape[1] > 1 else (False,)
    fits: dict[object, tuple[Singles, Floats]]
    fits = {kind: _discriminants(x.standard, secrets, len(prior), kind) for kind in kinds}
    if len(kinds) > 1:  # with few rows, columns of noise would drown the one that leaks
        best = np.argmax([explained(column, secrets) for column in x.standard.T])
        alone, means = _discriminants(x.standard[:, [best]], secrets, len(prior), False)
        fits["one column"] = (np.arange(x.standard.shape[1]) == best)[:, None] * alone, means

    def predict(x: Features) -> dict[object, Floats]:
        found: dict[object, Floats] = {}
        for kind, (directions, means) in fits.items():
            points = x.standard @ directions
            for rank in sorted({min(rank, means.shape[1]) for rank in (1, 2, 4, 8, 32)}):
                centres = means[:, :rank]
                squares = (centres**2).sum(axis=1)
                found[kind, rank] = points[:, :rank] @ centres.T + np.log(prior) - squares / 2
        return found

    return predict


def neighbours(x: Features, secrets: Ints, prior: Floats) -> Predictor:
    """The secrets of the nearest samples: with many columns, along the best discriminants."""
    dimensions, rng = x.standard.shape[1], np.random.default_rng(0)
    directions: Floats | Singles = np.eye(dimensions, min(dimensions, _NEIGHBOUR_DIMENSIONS))
    if dimensions > _NEIGHBOUR_DIMENSIONS:
        directions = _discriminants(x.standard, secrets, len(prior), False)[0][:, :3]

    def placed(x: Features) -> Floats:
        """Ties are broken at random, or the tree would have to search through them all."""
        points = x.standard @ directions
        return points + 1e-7 * rng.standard_normal(points.shape)

    tree = KDTree(placed(x))

    def predict(x: Features) -> dict[object, Floats]:
        sizes = [k for k in _NEIGHBOURS if k <= len(secrets)]
        nearest = secrets[tree.query(placed(x), sizes[-1], eps=0.2)[1]]
        rows = np.arange(len(x))[:, None]
        return {
            k: np.log(_counted(rows, nearest[:, :k], (len(x), len(prior))) + prior) for k in sizes
        }

    return predict


def trees(x: Features, secrets: Ints, prior: Floats) -> Predictor:
    leaf, dimensions = max(3, round(len(x) ** 0.5 / 6)), x.ranks.shape[1]
    rng = np.random.RandomState(0)
    tried = min(dimensions, max(6, round(dimensions**0.5)))
    # Not scikit-learn's forest, which empties the process's warning filters for each tree.
    with own_warning_filters, config_context(skip_parameter_validation=True):
        forest = [
            ExtraTreeClassifier(min_samples_leaf=leaf, max_features=tried, random_state=rng).fit(
                x.ranks, secrets, check_input=False
            )
            for _ in range(_TREES)
        ]

    def predict(x: Features) -> dict[object, Floats]:
        chances = np.tile(prior / (4 * leaf), (len(x), 1))
        votes = sum(tree.predict_proba(x.ranks, check_input=False) for tree in forest)
        chances[:, forest[0].classes_] += votes / _TREES
        return {"forest": np.log(chances)}

    return predict


LEARNERS: dict[str, Learner] = {
    "smoothed counts": smoothed_counts,
    "linear": linear,
    "neighbours": neighbours,
    "trees": trees,
}
