"""Whether one channel can be made from another by post-processing, and so never leaks more.

By Blackwell's theorem, either a table of chances turns the other's outcomes into this one's, or
some prior and gain do better with this one. A linear programme looks for both, and whichever it
finds is checked on the whole channels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from leakgauge import limits
from leakgauge.numerics import Floats, Ints, distinct, finite_or_zero

TOLERANCE = 1e-7
"""By which any chance may differ between a channel and its imitation."""
_RARE = 1e-9
_FIRST_TRIES = ((2, 32), (12, 48))
"""Outcomes of the two channels. Most answers are no, and a small programme finds that."""


class Refinement(NamedTuple):
    holds: bool | None
    """None if neither could be shown."""
    excess: float
    """Some prior, and gains from 0 to 1, do so much better with the channel."""


def refinement(channel: Floats, other: Floats, noise: float) -> Refinement:
    """Both are [values, outcomes], with chances that may be off by `noise`."""
    channel, other = _in_order(channel), _in_order(other)
    for own, theirs in _tries(channel, other):
        table, gains = _nearest(_merged(channel, own), coarse := _merged(other, theirs))
        if (excess := _excess(channel, other, gains)) > noise:
            return Refinement(False, excess)
        is_whole = own == channel.shape[1]
        if is_whole and np.abs(coarse @ table - channel).sum(axis=1).max() / 2 <= TOLERANCE + noise:
            return Refinement(True, 0.0)
    return Refinement(None, 0.0)


def _in_order(channel: Floats) -> Floats:
    """With outcomes that tell the same made one, and those that tell alike side by side."""
    by_size = np.argsort(channel.max(axis=0))
    rare = by_size[np.cumsum(channel.max(axis=0)[by_size]) < _RARE]
    channel = np.column_stack([np.delete(channel, rare, axis=1), channel[:, rare].sum(axis=1)])
    channel = channel[:, channel.any(axis=0)]
    posteriors = channel / channel.sum(axis=0)
    first, groups = distinct([posteriors.T.round(13)], channel.shape[1])
    places = np.linspace(0, 1, len(channel)) @ posteriors[:, first]
    return _summed(channel, np.argsort(np.argsort(places, kind="stable"))[groups])


def _summed(channel: Floats, groups: Ints) -> Floats:
    members = sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
    return np.asarray(channel @ members)


def _merged(channel: Floats, outcomes: int) -> Floats:
    if outcomes >= channel.shape[1]:
        return channel
    sizes = np.sqrt(channel.sum(axis=0))
    shares = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return _summed(channel, np.unique((shares * outcomes).astype(int), return_inverse=True)[1])


def _tries(channel: Floats, other: Floats) -> Iterator[tuple[int, int]]:
    """To merge the other's outcomes makes no false yes, and the channel's no false no."""
    (values, own), theirs = channel.shape, other.shape[1]
    rank = len(_basis(_merged(other, 256))[1]) if values > 16 else values

    def fits(own: int, theirs: int) -> bool:
        rows = min(rank, theirs)
        return own * theirs * rows * (rows + theirs) <= limits.REFINEMENT_TERMS

    tries = [(min(own, a), min(theirs, b)) for a, b in _FIRST_TRIES]
    sizes = {min(theirs, size) for size in (64, 128, 256, 512, 1024, 2048, 4096)}
    affordable = [(own, size) for size in sorted(sizes) if fits(own, size)]
    quick = [each for each in affordable if fits(16 * each[0], each[1])]
    yield from dict.fromkeys([*tries, *quick[-1:], *affordable[-1:]])


def _basis(channel: Floats) -> tuple[Floats, Floats]:
    """Orthonormal columns, and the rows that they multiply to give the channel."""
    left, sizes, right = np.linalg.svd(channel, full_matrices=False)
    return left[:, sizes > _RARE], (sizes[:, None] * right)[sizes > _RARE]


def _nearest(channel: Floats, other: Floats) -> tuple[Floats, Floats]:
    """The table that imitates the channel best, and the gains that show what it lacks."""
    basis, rows = _basis(other)
    wanted, (own, theirs) = basis.T @ channel, (channel.shape[1], other.shape[1])
    cells, slacks = own * theirs, sparse.eye_array(wanted.size)
    equations = [
        [sparse.kron(rows, sparse.eye_array(own)), slacks, -slacks],
        [sparse.kron(sparse.eye_array(theirs), np.ones((1, own))), None, None],
    ]
    count = cells + 2 * wanted.size
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.direct_solve_method = False, "qdldl"
    settings.tol_gap_abs, settings.tol_feas, settings.tol_gap_rel = 1e-10, 1e-10, 1e-3
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix((count, count)),
        1.0 * (np.arange(count) >= cells),
        sparse.csc_matrix(sparse.vstack([sparse.block_array(equations), -sparse.eye_array(count)])),
        np.hstack([wanted.ravel(), np.ones(theirs), np.zeros(count)]),
        [clarabel.ZeroConeT(wanted.size + theirs), clarabel.NonnegativeConeT(count)],
        settings,
    ).solve()
    table = np.fmax(finite_or_zero(np.reshape(solution.x[:cells], (theirs, own))), 1e-300)
    table /= table.sum(axis=1, keepdims=True)
    dual = -basis @ finite_or_zero(np.reshape(solution.z[: wanted.size], wanted.shape))
    return table, np.array([dual, channel - other @ table, channel - basis @ wanted])


def _excess(channel: Floats, other: Floats, tries: Floats) -> float:
    """For the best of some tables [values, actions] of a prior times a gain."""
    found = [0.0]
    for gains in tries - tries.min(axis=2, keepdims=True):
        better, worse = ((gains.T @ each).max(axis=0).sum() for each in (channel, other))
        found += [(better - worse) / gains.max(axis=1).sum()] if gains.any() else []
    return float(max(found))
