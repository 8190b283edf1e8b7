"""The constants that `sweep` and `design` vary."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from leakgauge import limits
from leakgauge.analysis.request import Request
from leakgauge.caller import option
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.model.study import Study
from leakgauge.model.syntax import normalised, parse
from leakgauge.model.table import as_numbers, check_distinct
from leakgauge.model.values import Grid, Range, as_values

Point = tuple[tuple[str, float], ...]
Varied = Mapping[str, Iterable[float] | Mapping[str, float]]
"""A list for each constant, or a table with `from`, `to` and perhaps `step`."""


def axes_of(
    study: Study, vary: Varied, fixed: Iterable[str]
) -> tuple[dict[str, list[float]], dict[str, Range]]:
    """The lists, and the continuous ranges."""
    axes: dict[str, list[float] | Range] = {}
    if not isinstance(vary, Mapping) or not vary:
        fault = "is empty" if isinstance(vary, Mapping) else f"is {shown(vary)}"
        raise InputError("vary", f"{fault}. Name a constant and its values.")
    for name, given in vary.items():
        study.with_constants({name: 0.0})
        if name in fixed:
            raise InputError(
                f"vary {name}",
                f"is also given one value with {option('constants')}. Drop one of the two.",
            )
        try:
            axes[normalised(name)] = _axis(given)
        except InputError as error:
            cause = f"'{error.where}' {error.message}" if error.where else error.message
            raise type(error)(f"vary {name}", cause) from None
    lists = {name: axis for name, axis in axes.items() if not isinstance(axis, Range)}
    if (size := math.prod(map(len, lists.values()))) > limits.SWEEP_POINTS:
        raise TooLargeError(
            "vary", f"gives {size:,} points, and the limit is {limits.SWEEP_POINTS:,}. Use fewer."
        )
    return lists, {name: axis for name, axis in axes.items() if isinstance(axis, Range)}


def _axis(given: Any) -> list[float] | Range:
    if isinstance(given, Mapping) and "from" in given:
        if isinstance(values := as_values(given), Grid):
            return list(values.points().tolist())
        assert isinstance(values, Range)
        if not math.isfinite(values.high - values.low):
            raise InputError("", "has no end. Give a range with finite ends.")
        return values
    numbers = as_numbers(
        list(given) if isinstance(given, Iterable) else [given], "a list of numbers"
    )
    check_distinct(numbers)
    if numbers.ndim != 1:
        raise InputError("", f"is {shown(given)}. Write a list of single numbers.")
    return list(numbers.tolist())


def names_used(request: Request, protocol: str) -> set[str]:
    """Those on which what the inspector learns depends."""
    study = request.study
    names = set(request.scenario(protocol, list(study.all_secrets)).secret_names)
    names |= parse(study.utility or "0", "utility").names
    names |= set(request.procedure(protocol).revealed)
    truth, belief = request.worlds(protocol)
    return truth.ancestors(belief.ancestors(names)) | belief.ancestors(truth.ancestors(names))
