"""Ways to boil an observation down to the few numbers that bear on a continuous secret."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.errors import needs_extra
from leakgauge.learners.features import Features, Singles
from leakgauge.learners.screening import standouts, strengths, whitened
from leakgauge.numerics import Floats
from leakgauge.process import own_warning_filters

with needs_extra("samples", "estimate"):
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

DIMENSIONS = 16
"""Of a summary, and of the secret beside it."""
_OWN_COLUMNS, _CURVED_COLUMNS, _LINEAR_COLUMNS = 4, 12, 256
_TREES, _TREE_ROWS = 24, 20_000


@dataclass(frozen=True, eq=False)
class Training:
    """Observations, and functions of their secrets [rows, targets]."""

    x: Features
    targets: Floats

    @cached_property
    def strengths(self) -> Floats:
        return strengths(self.x, self.targets)

    @cached_property
    def aims(self) -> Floats:
        centred = self.targets - self.targets.mean(axis=0)
        return np.asarray(centred @ whitened(centred))


class Summary(NamedTuple):
    """`seen` is for the training rows, each as if it had been held out; `of` is for others."""

    seen: Floats
    of: Callable[[Features], Floats]


def _own(training: Training, most: int | None) -> Summary:
    kept = slice(None) if most is None else standouts(training.strengths, most)

    def of(x: Features) -> Floats:
        return x.scores[:, kept].astype(float)

    return Summary(of(training.x), of)


def _predictable(aims: Floats, found: Summary) -> Summary:
    """Of predictions of the aims, the combinations that are better than luck."""
    cross = aims.T @ found.seen
    explained, directions = np.linalg.eigh((cross + cross.T) / 2)
    kept = directions[:, -np.clip((explained > 6 + aims.shape[1]).sum(), 1, DIMENSIONS) :]
    return Summary(found.seen @ kept, lambda x: found.of(x) @ kept)


def _ridge(training: Training, basis: Callable[[Features], Singles]) -> Summary:
    """Each aim gets its own penalty, by generalised cross-validation."""
    terms, aims = basis(training.x).astype(float), training.aims
    centre, spread = terms.mean(axis=0), np.maximum(terms.std(axis=0), 1e-4)
    terms = (terms - centre) / spread
    sizes, directions = np.linalg.eigh(terms.T @ terms)
    turned, rows = terms @ directions, len(terms)
    sizes, moments = np.maximum(sizes, 0)[:, None], turned.T @ aims
    shrinks = 1 / (sizes + rows * np.geomspace(1e-7, 10, 17))
    misfits = rows - (2 * shrinks - sizes * shrinks**2).T @ moments**2
    freedom = np.maximum(rows - 1 - (sizes * shrinks).sum(axis=0), 1e-9)
    shrink = shrinks[:, (np.maximum(misfits, 1e-9) / freedom[:, None] ** 2).argmin(axis=0)]
    leverage = np.minimum(turned**2 @ shrink, 0.999)
    left_out = (turned @ (shrink * moments) - leverage * aims) / (1 - leverage)
    weights = directions @ (shrink * moments) / spread[:, None]
    return _predictable(aims, Summary(left_out, lambda x: (basis(x) - centre) @ weights))


def _linear(training: Training, form: Callable[[Features], Singles]) -> Summary:
    """With very many columns: on those that stand out, and the principal components of all."""
    columns = form(training.x)
    if columns.shape[1] <= _LINEAR_COLUMNS:
        return _ridge(training, form)
    kept = standouts(training.strengths, _LINEAR_COLUMNS // 2)
    axes = np.random.default_rng(0).standard_normal((columns.shape[1], 32), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(columns.T @ (columns @ axes))[0]
    return _ridge(training, lambda x: np.hstack([form(x)[:, kept], form(x) @ axes]))


def _curved(training: Training) -> Summary:
    """A smooth curve in each column that stands out, and their products."""
    kept = standouts(training.strengths, _CURVED_COLUMNS)
    first, second = np.triu_indices(len(kept))

    def basis(x: Features) -> Singles:
        scores = x.scores[:, kept]
        waves = [np.cos(np.pi * turns * x.ranks[:, kept]) for turns in range(1, 6)]
        return np.hstack([scores, scores[:, first] * scores[:, second], *waves])

    return _ridge(training, basis)


def _trees(training: Training) -> Summary:
    """Each tree sees half of the rows, and speaks for the other half."""
    ranks, aims, rng = training.x.ranks, training.aims, np.random.RandomState(0)
    leaf, width = max(2, round(min(len(ranks), _TREE_ROWS) ** 0.5 / 12)), ranks.shape[1]
    forest, unseen = [], np.zeros(aims.shape)

    def predicted(tree: ExtraTreeRegressor, ranks: Singles) -> Floats:
        return np.reshape(tree.predict(ranks, check_input=False), (len(ranks), -1))

    with own_warning_filters, config_context(skip_parameter_validation=True):
        for _ in range(_TREES // 2):
            halves = np.array_split(rng.permutation(len(ranks)), 2)
            for own, other in (halves, halves[::-1]):
                tree = ExtraTreeRegressor(
                    min_samples_leaf=leaf,
                    max_features=min(width, max(6, round(width**0.5))),
                    random_state=rng,
                ).fit(ranks[own[:_TREE_ROWS]], aims[own[:_TREE_ROWS]], check_input=False)
                unseen[other] += predicted(tree, ranks[other]) / (_TREES // 2)
                forest.append(tree)
    whole = Summary(unseen, lambda x: np.mean([predicted(t, x.ranks) for t in forest], axis=0))
    return _predictable(aims, whole)


SUMMARIES: dict[str, Callable[[Training], Summary]] = {
    "mixture": lambda training: _own(training, None),
    "linear ranks + mixture": lambda training: _linear(training, lambda x: x.scores),
    "linear + mixture": lambda training: _linear(training, lambda x: x.standard),
    "best columns + mixture": lambda training: _own(training, _OWN_COLUMNS),
    "curves + mixture": _curved,
    "trees + mixture": _trees,
}
UNCHANGED = ("mixture", "best columns + mixture")
"""These leave all the work to the mixture, which may need many components to show their worth."""


def summaries_for(width: int) -> list[str]:
    """Those that are worth trying on so many features."""
    return list(SUMMARIES)[width > _OWN_COLUMNS :] if width > 1 else ["mixture"]
