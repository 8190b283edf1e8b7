"""The values that a variable can take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from math import inf, isfinite, lcm
from typing import Any, TypeAlias

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, shown, suggest
from leakgauge.model.syntax import normalised
from leakgauge.model.table import (
    Constant,
    Table,
    as_list,
    as_numbers,
    check_distinct,
    is_list,
    is_number,
)
from leakgauge.numerics import Floats, Ints, Values, locate

_FORMS = "a list, { from, to }, { from, to, step }, { from, to, cells } or { rows = 'NAME' }"


@dataclass(frozen=True)
class Grid:
    """Evenly spaced values, exact in decimal. With `cells`, they are the cells' midpoints."""

    low: Fraction
    step: Fraction
    count: int
    cells: bool

    def __post_init__(self) -> None:
        if self.count > limits.STATES:
            raise TooLargeError(
                "",
                f"has more values than the limit of {limits.STATES:,}. "
                "Use a larger step or fewer cells.",
            )

    def points(self) -> Floats:
        first = self.low + self.step / 2 if self.cells else self.low
        scale = lcm(first.denominator, self.step.denominator)
        start, step = int(first * scale), int(self.step * scale)
        if max(abs(start) + step * self.count, scale) < 2**53:  # then one division rounds exactly
            return (start + step * np.arange(self.count)) / scale
        return np.array([(start + step * index) / scale for index in range(self.count)])

    def cell_of(self, x: Floats) -> Ints:
        """The cell that holds each number, or -1. An edge belongs to the cell above it."""
        place = np.round((x - float(self.low)) / float(self.step), 9)
        inside = (place >= 0) & (place <= self.count)
        return np.where(inside, np.minimum(np.floor(place), self.count - 1), -1).astype(int)

    def finer(self, times: int) -> "Grid":
        return replace(self, step=self.step / times, count=times * self.count)

    def __repr__(self) -> str:
        high = float(self.low + self.step * (self.count - (not self.cells)))
        spacing = f"in {self.count} cells" if self.cells else f"by {float(self.step):g}"
        return f"{float(self.low):g} to {high:g} {spacing}"


@dataclass(frozen=True)
class Range:
    """Every number between two ends, which may be infinite."""

    low: float
    high: float

    @property
    def inside(self) -> float:
        """One of them."""
        if isfinite(self.low) and isfinite(self.high):
            return self.low / 2 + self.high / 2
        return min(max(0.0, self.low + 1), self.high - 1)

    def __repr__(self) -> str:
        return f"any number from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Rows:
    """The row labels of a table."""

    name: str

    def __repr__(self) -> str:
        return f"the rows of {self.name}"


AnyValues: TypeAlias = Grid | Range | Rows | Values


def as_values(given: Any) -> AnyValues:
    if isinstance(given, Grid | Range | Rows):
        return given
    if isinstance(given, Mapping):
        return _from_table(given)
    if isinstance(given, set | frozenset):
        raise InputError("", "is a set, which has no order. Give a list, as from sorted().")
    if not is_list(given := as_list(given)) or np.shape(given[:0])[1:]:
        raise InputError("", f"is {shown(given)}. Write {_FORMS}.")
    if len(given) > limits.STATES:
        raise TooLargeError("", f"has more values than the limit of {limits.STATES:,}.")
    if len(given) and all(isinstance(value, str) for value in given):
        values = np.array([str(value) for value in given])
    else:
        values = as_numbers(given, "one or more numbers, or else labels, but not both")
    if values.ndim != 1:
        raise InputError("", "holds lists. Give the values of one entry, and a 'size'.")
    check_distinct(values)
    return values


def _as_range(given: Mapping[str, Any]) -> Range:
    for key, value in given.items():
        if not is_number(value) or not (abs(value) <= limits.MAGNITUDE or abs(value) == inf):
            raise InputError(key, f"is {shown(value)}. Write a number or inf, without quotes.")
    if not given["from"] < given["to"]:
        raise InputError("to", "must be above 'from'.")
    return Range(float(given["from"]), float(given["to"]))


def _from_table(given: Mapping[str, Any]) -> Grid | Range | Rows:
    known = ("from", "to", "step", "cells", "rows")
    for key in given:
        if key not in known:
            raise InputError(str(key), f"is not a known key. {suggest(str(key), known)}")
    if set(given) == {"rows"} and isinstance(given["rows"], str):
        return Rows(normalised(given["rows"]))
    if set(given) == {"from", "to"}:
        return _as_range(given)
    if set(given) not in ({"from", "to", "step"}, {"from", "to", "cells"}):
        raise InputError("", f"has the keys {', '.join(given) or 'none'}. Write {_FORMS}.")
    for key, value in given.items():
        if not is_number(value) or not abs(value) <= limits.MAGNITUDE:
            raise InputError(key, f"is {shown(value)}. Write a finite number, without quotes.")
    exact = {key: Fraction(repr(float(value))) for key, value in given.items()}
    low, width = exact["from"], exact["to"] - exact["from"]
    if width < 0 or (width == 0 and "cells" in given):
        raise InputError("to", "must be above 'from'.")
    if "cells" in given:
        if exact["cells"] < 1 or exact["cells"].denominator != 1:
            raise InputError("cells", f"is {shown(given['cells'])}. Write a whole number from 1.")
        return Grid(low, width / exact["cells"], int(exact["cells"]), cells=True)
    if exact["step"] <= 0:
        raise InputError("step", f"is {shown(given['step'])}. Write a number above 0.")
    steps = round(width / exact["step"])
    if abs(width / exact["step"] - steps) > 1e-9 and steps <= limits.STATES:
        near = float(low + width // exact["step"] * exact["step"])
        raise InputError(
            "to", f"is not a whole number of steps from 'from'. Write {near:.12g}, or use 'cells'."
        )
    return Grid(low, width / steps if steps else exact["step"], steps + 1, cells=False)


def points_of(values: AnyValues, constants: Mapping[str, Constant], where: str) -> Values:
    """For a range, one number stands for all."""
    if isinstance(values, Range):
        return np.array([values.inside])
    if isinstance(values, Grid):
        points = values.points()
        if not np.diff(points).all():
            raise InputError(where, "the values are too close for floating point. Shift them to 0.")
        return points
    if not isinstance(values, Rows):
        return values
    table = constants.get(values.name)
    if not isinstance(table, Table):
        tables = (name for name, constant in constants.items() if isinstance(constant, Table))
        raise InputError(where, f"{shown(values.name)} is no table. {suggest(values.name, tables)}")
    return np.arange(float(len(table.values))) if table.rows is None else table.rows


def position_of(values: AnyValues, points: Values, wanted: Values) -> Ints:
    """Where each wanted value stands among the points, or -1."""
    if isinstance(values, Grid) and values.cells and wanted.dtype.kind == "f":
        return values.cell_of(wanted)
    return locate(points, wanted)


def cell_edges(values: Floats) -> Floats:
    """The edges of cells that reach halfway between sorted values; the end cells are symmetric."""
    if len(values) == 1:
        return np.repeat(values, 2)
    middles = values[:-1] / 2 + values[1:] / 2
    return np.concatenate([[2 * values[0] - middles[0]], middles, [2 * values[-1] - middles[-1]]])
