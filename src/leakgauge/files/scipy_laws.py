"""SciPy's distributions in the words of a study file, where it has the same one."""

import math
from collections.abc import Callable
from typing import Any

from leakgauge.model.table import is_number
from leakgauge.numerics import label_of

_Call = tuple[Any, ...] | None
_CALLS: dict[str, Callable[..., _Call]] = {
    "norm": lambda loc=0, scale=1: ("normal", loc, scale),
    "laplace": lambda loc=0, scale=1: ("laplace", loc, scale),
    "uniform": lambda loc=0, scale=1: ("uniform", loc, loc + scale),
    "lognorm": lambda s, loc=0, scale=1: None if loc else ("lognormal", scale, s),
    "beta": lambda a, b, loc=0, scale=1: None if loc or scale != 1 else ("beta", a, b),
    "poisson": lambda mu, loc=0: None if loc else ("poisson", mu),
    "binom": lambda n, p, loc=0: None if loc else ("binomial", n, p),
    "bernoulli": lambda p, loc=0: None if loc else ("bernoulli", p),
    "nbinom": lambda n, p, loc=0: (
        None if loc or not p else ("negative_binomial", n * (1 - p) / p, n)
    ),
    "dlaplace": lambda a, loc=0: None if loc % 1 else ("discrete_laplace", loc, a),
}
"""By SciPy's name, and with the arguments of its frozen distribution."""


def in_words(given: Any) -> str | None:
    from scipy import stats

    call: _Call = None
    family: Any = getattr(given, "dist", None)
    is_scipys = type(given).__module__.startswith("scipy.")
    if is_scipys and type(given).__name__ in ("Normal", "StandardNormal"):  # its newer classes
        call = "normal", given.mu, given.sigma
    elif is_scipys and (name := getattr(family, "name", "")) in _CALLS:
        stock, arguments = getattr(stats, name), [*given.args, *given.kwds.values()]
        is_stock = type(family) is type(stock) and (family.a, family.b) == (stock.a, stock.b)
        if is_stock and all(map(is_number, arguments)):
            named = {key: float(x) for key, x in given.kwds.items()}
            call = _CALLS[name](*map(float, given.args), **named)
    if call is None or not all(is_number(x) and math.isfinite(x) for x in call[1:]):
        return None
    return f"{call[0]}({', '.join(map(label_of, call[1:]))})"
