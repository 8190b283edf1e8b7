"""Sums of x log x, for x from 1e-300 to under 2: by NumPy's logarithm, or by a table."""

from functools import cache

import numpy as np

from leakgauge.numerics import Floats

_BITS = 10
_DROPPED = 52 - _BITS
TABLE_ERROR = 8.0**-_BITS / 8
"""That of x log x is at most this share of x, and 0 on average."""


def has_quick_log() -> bool:
    """Without AVX-512, NumPy takes float64 logarithms one at a time."""
    loops = np.lib.introspect.opt_func_info("^log$", "float64").get("log", {})
    return any(loop["current"].startswith(("X86_V4", "AVX512")) for loop in loops.values())


def by_log(weights: Floats, x: Floats) -> Floats:
    """weights @ (x log x)"""
    terms = np.log(x)
    terms *= x
    return weighted(weights, terms)


def by_table(weights: Floats, x: Floats) -> Floats:
    """The leading bits of x are a corner c, and 2 log(x / c) is x / c - c / x to third order."""
    bits = x.view(np.int64)
    places = bits >> _DROPPED
    table = _doubled_logs()
    is_by_column = places.flags.f_contiguous  # `take` would copy it
    doubled = (
        table.take(places.T, mode="wrap").T if is_by_column else table.take(places, mode="wrap")
    )
    corners = np.bitwise_and(bits, -1 << _DROPPED, out=places).view(np.float64)
    linear = weighted(weights, corners)
    doubled += np.divide(x, corners, out=corners)
    doubled *= x
    return (weighted(weights, doubled) - linear) / 2


def weighted(weights: Floats, x: Floats) -> Floats:
    """weights @ x. For so few rows, BLAS is quicker with one at a time."""
    return np.asarray((weights[:, None] @ x)[:, 0])


@cache
def _doubled_logs() -> Floats:
    """Those of the corners, less the mean of the third order up to the next. A larger table would
    need no second order, but would not stay in the cache."""
    corners = 1 + np.arange(2**_BITS) / 2**_BITS
    within = np.log(corners) - (2.0**-_BITS / corners) ** 3 / 24
    return np.ravel(2 * np.add.outer(np.log(2) * np.arange(-1023, 1), within))
