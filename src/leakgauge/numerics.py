"""Log-space arithmetic and array helpers. Nothing here knows what a study is."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Docstrings give shapes as [rows, columns].
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Rng: TypeAlias = np.random.Generator
Values: TypeAlias = NDArray[Any]
"""What a variable or a reading takes: numbers or labels."""

EPS = 2.0**-52
BLOCK = 1 << 17
"""Numbers in one block of work: 1 MB, which stays in the cache."""

NATS_PER = {"bits": math.log(2), "nats": 1.0}

quiet = np.errstate(all="ignore")
"""A decorator: log(0) and overflow give infinities, which here are results, without a warning."""


def slices(size: int, step: int) -> Iterator[slice]:
    step = max(1, step)
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def is_text(values: Values) -> bool:
    return bool(values.dtype.kind == "U")


def label_of(value: float | str) -> str:
    return value if isinstance(value, str) else repr(float(value)).removesuffix(".0")


def joined_labels(values: Iterable[float | str]) -> str:
    return ", ".join(map(label_of, values))


def round_up(count: float) -> int:
    """The next of 1, 2, 5, 10, 20 and so on."""
    power = 10 ** math.floor(math.log10(count))
    return int(next(step * power for step in (1, 2, 5, 10) if step * power >= count))


def finite_or_zero(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


@quiet
def logsumexp(logs: Floats, axis: int = 0) -> Floats:
    top = finite_or_zero(logs.max(axis=axis, keepdims=True))
    total: Floats = np.exp(logs - top).sum(axis=axis)
    return np.log(total) + np.squeeze(top, axis)


@quiet
def shares_of(logs: Floats) -> Floats:
    """Weights along the last axis that sum to 1, or are all 0."""
    return finite_or_zero(np.exp(logs - logsumexp(logs, axis=-1)[..., None]))


@quiet
def logsumexp_by(groups: Ints, logs: Floats, size: int) -> Floats:
    """The log of the sum within each of `size` groups; -inf for an empty one."""
    top = np.full(size, -np.inf)
    np.maximum.at(top, groups, logs)
    top = finite_or_zero(top)
    return np.log(np.bincount(groups, np.exp(logs - top[groups]), size)) + top


@quiet
def divergence(log_p: Floats, log_q: Floats) -> float:
    """KL(p ‖ q) in nats."""
    allowed = log_p > -np.inf
    if np.isneginf(log_q[allowed]).any():
        return math.inf
    return max(0.0, float(np.exp(log_p[allowed]) @ (log_p[allowed] - log_q[allowed])))


def entropy(log_p: Floats, log_q: Floats | None = None) -> float:
    """With `log_q`, the cross entropy over the values that it allows."""
    return float(-np.exp(log_p) @ finite_or_zero(log_p if log_q is None else log_q))


def sums_of_others(values: Floats) -> Floats:
    """For each row, the sum of all others: from both ends, since inf cannot be subtracted."""
    sums = np.zeros(values.shape)
    np.cumsum(values[:-1], axis=0, out=sums[1:])
    sums[:-1] += np.cumsum(values[:0:-1], axis=0)[::-1]
    return sums


def distinct(columns: Iterable[Values], size: int) -> tuple[Ints, Ints]:
    """Group equal rows, in sorted order: each group's first row, and each row's group.

    A column of vectors is sorted by its bytes.
    """
    code, span = np.zeros(size, np.int64), 1
    for column in columns:
        if len(column) == 1:
            continue
        if column.ndim > 1:
            column = np.ascontiguousarray(column).view(f"V{column[0].nbytes}")[:, 0]
        values, index = np.unique(column, return_inverse=True)
        if span * len(values) > 2**62:
            code, span = np.unique(code, return_inverse=True)[1], size
        code, span = code * len(values) + index, span * len(values)
    return np.unique(code, return_index=True, return_inverse=True)[1:]


def ranges(counts: Ints) -> tuple[Ints, Ints]:
    """Lay ranges of these lengths end to end: each element's range, and its place in it."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


@quiet
def same(a: Values, b: Values) -> Mask:
    """Equality of labels, or of numbers but for rounding. Whole numbers are never confused."""
    if is_text(a) or is_text(b):
        return np.asarray(a.astype(str) == b.astype(str))
    size = np.abs(a)
    slack = np.minimum(32 * EPS * size, np.where(size <= 2.0**53, 0.25, 1e300))
    return np.asarray(np.abs(a - b) <= slack)


def locate(values: Values, wanted: Values) -> Ints:
    """The position of each wanted value among `values`, or -1."""
    if is_text(values) != is_text(wanted):
        return np.full(wanted.shape, -1)
    order = np.argsort(values, kind="stable")
    above = np.searchsorted(values[order], wanted)
    low = order[np.maximum(above - 1, 0)]
    high = order[np.minimum(above, len(values) - 1)]
    below_fits = same(values[low], wanted) & (values[high] != wanted)
    return np.where(below_fits, low, np.where(same(values[high], wanted), high, -1))
