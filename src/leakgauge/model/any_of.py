"""What a hoax gives a name: one truth or value, or `any` of several."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed, shown
from leakgauge.model.table import Table, as_constant, as_list, is_list, is_number
from leakgauge.model.values import Grid, as_values
from leakgauge.model.variable_law import as_variable_law


@dataclass(frozen=True, eq=False)
class AnyOf:
    """The cheat picks one of the `options`."""

    options: tuple[Any, ...]
    grid: Grid | None = None

    def __repr__(self) -> str:
        return f"any of {self.grid or listed(self.options, 6)}"


def options_of(change: Any) -> tuple[Any, ...]:
    return change.options if isinstance(change, AnyOf) else (change,)


def check_members(count: int, where: str) -> None:
    if count > limits.MEMBERS:
        raise TooLargeError(
            where,
            f"gives {count:,} members, and the limit is {limits.MEMBERS:,}. Use a larger step, or "
            "leave out those that are far from a genuine item: they are the easiest to catch.",
        )


def as_change(given: Any) -> Any:
    """With a number, `any` is a label, and the number is its probability."""
    if isinstance(given, AnyOf):
        return given
    if not isinstance(given, Mapping) or is_number(given.get("any", 0)):
        if isinstance(given, Mapping) and {"from", "to", "step"} == given.keys():
            raise InputError("", "is a range of values. Write { any = { from, to, step } }.")
        return _as_option(given)
    if len(given) > 1:
        raise InputError("", "has other keys beside 'any'. Put them into its list, or remove them.")
    try:
        return _any_of(given["any"])
    except InputError as error:
        raise type(error)(".".join(filter(None, ["any", error.where])), error.message) from None


def _as_option(given: Any) -> Any:
    """A matrix is for a constant; anything else may be a variable's truth too."""
    rows = as_list(given.values() if isinstance(given, Mapping) else given)
    is_nested = isinstance(rows, list) and any(np.iterable(x) and type(x) is not str for x in rows)
    if is_nested or isinstance(given, Table) or getattr(given, "ndim", 0) == 2:
        return as_constant(given)
    return as_variable_law(given)


def _any_of(given: Any) -> AnyOf:
    if isinstance(given, Mapping):
        if not isinstance(grid := as_values(given), Grid):
            raise InputError("", "must have few enough members to list. Write { from, to, step }.")
        check_members(grid.count, "")
        return AnyOf(tuple(grid.points().tolist()), grid)
    if not is_list(given := as_list(given)):
        raise InputError("", f"is {shown(given)}. Write a list, or {{ from, to, step }}.")
    if not len(given):
        raise InputError("", "is empty. List the values that the cheat may pick from.")
    check_members(len(given), "")
    return AnyOf(tuple(map(_as_option, given)))
