"""Functions that make vectors, or move and add up their entries. Shapes are as in `functions`."""

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.numerics import Floats, Ints, Values, distinct


def whole(numbers: Floats, what: str) -> Ints:
    if not (near := np.abs(numbers - np.rint(numbers)) < 1e-9).all():
        raise InputError("", f"has {shown(numbers[~near][0])} as {what}. Give a whole number.")
    return np.rint(numbers).clip(-(2**62), 2**62).astype(int)


def counting(n: Floats) -> Floats:
    if n.ndim > 1 or np.ptp(n) > 0 or (length := whole(n, "its length")[0]) < 1:
        raise InputError("", "needs one constant length, from 1.")
    if length > limits.ENTRIES:
        raise TooLargeError("", f"is longer than the limit of {limits.ENTRIES:,}. Shorten it.")
    return np.arange(float(length))[None]


def roll(v: Values, k: Floats) -> Values:
    if k.ndim > 1:
        raise InputError("", "needs one number of places to move by, and got a vector.")
    places = np.arange(v.shape[1]) - whole(k, "the places to move by")[:, None]
    return np.take_along_axis(v, places % v.shape[1], axis=1)


def edges_within(edges: Floats, length: int) -> Ints:
    if edges.ndim == 1 or edges.shape[1] < 2:
        raise InputError("", "needs a list of two or more edges, such as [0, 4, 8].")
    places = whole(edges, "an edge")
    if (np.diff(places) < 0).any() or places.min() < 0 or places.max() > length:
        raise InputError("", f"needs rising edges from 0 to {length:,}, the vector's length.")
    return places


def rebin(v: Floats, edges: Floats) -> Floats:
    places = edges_within(edges, v.shape[1])
    count = max(len(v), len(places))
    padded = np.broadcast_to(np.pad(v, ((0, 0), (0, 1))), (count, v.shape[1] + 1))
    first, group = distinct(places.T, len(places))
    sums = np.empty((count, places.shape[1] - 1))
    for index, own in enumerate(places[first]):
        rows = np.broadcast_to(group == index, count)
        # For an empty range, reduceat gives an entry and not 0.
        sums[rows] = np.where(np.diff(own), np.add.reduceat(padded[rows], own, axis=1)[:, :-1], 0)
    return sums
