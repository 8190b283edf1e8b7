"""Constants: numbers, vectors, matrices and labelled tables."""

import numbers
from collections.abc import Iterable, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed, shown
from leakgauge.numerics import Floats, Values


@dataclass(frozen=True, eq=False)
class Table:
    """A vector [rows] or a matrix [rows, columns], with labels where it has them."""

    values: Floats
    rows: Values | None = None
    columns: Values | None = None

    @property
    def vector_labels(self) -> Values | None:
        """The labels along the vector that this table, or one of its rows, stands for."""
        return self.rows if self.values.ndim == 1 else self.columns

    def __repr__(self) -> str:
        return f"<table of {' x '.join(map(str, self.values.shape))} numbers>"


Constant: TypeAlias = float | Table


def as_labels(labels: Iterable[object]) -> Values:
    """Numbers if every label is one, else the labels as typed."""
    texts = [str(label) for label in labels]
    try:
        found = np.array([float(text) for text in texts])
    except ValueError:
        return np.array(texts)
    return found if np.isfinite(found).all() and "_" not in "".join(texts) else np.array(texts)


def check_distinct(values: Values, where: str = "") -> None:
    found, counts = np.unique(values, return_counts=True)
    if len(found) < len(values):
        twice = shown(found[counts > 1][0].item())
        raise InputError(where, f"{twice} is there twice. Give each value or label once.")


def as_list(given: Any) -> Any:
    """A list or an array for whatever has its entries in order, such as a pandas Index.

    Anything else stays as it is. A set has no order, by which probabilities could follow it.
    """
    if isinstance(given, range) and given[limits.TABLE_CELLS :]:
        raise TooLargeError("", f"is a range of more than {limits.TABLE_CELLS:,}. Shorten it.")
    if isinstance(given, Sequence | KeysView | ValuesView) and not isinstance(given, str | bytes):
        return list(given)
    if hasattr(given, "__array__") and np.ndim(given) > 0 and not hasattr(given, "columns"):
        array = np.asarray(given)
        return array.tolist() if array.dtype.kind in "OUT" else array
    return given


def is_list(given: object) -> bool:
    """For what `as_list` returns."""
    return isinstance(given, list) or (isinstance(given, np.ndarray) and given.ndim > 0)


def as_numbers(given: Any, expected: str) -> Floats:
    entries = as_list(given)
    try:
        values = np.array(entries)
    except ValueError:
        raise InputError("", f"has rows of different lengths. Write {expected}.") from None
    if values.dtype.kind not in "biuf" or values.size == 0 or values.ndim > 2:
        raise InputError("", f"is {shown(given)}. Write {expected}.")
    if not np.isfinite(values).all():
        raise InputError("", "holds nan or inf. Write finite numbers only.")
    return values.astype(float)


def as_constant(given: Any) -> Constant:
    expected = "a number, a list of numbers, a list of such lists, or a table of label = number"
    if isinstance(given, Table):
        return given
    if hasattr(given, "columns"):  # a pandas DataFrame
        rows, columns = as_labels(given.index), as_labels(given.columns)
        for labels in (rows, columns):
            check_distinct(labels)
        return Table(as_numbers(np.asarray(given), expected), rows, columns)
    if hasattr(given, "keys"):
        labels = as_labels(given.keys())
        check_distinct(labels)
        entries, names = _by_column(given)
        return Table(as_numbers(entries, expected), labels, names)
    values = as_numbers(given, expected)
    return float(values) if values.ndim == 0 else Table(values)


def _by_column(given: Any) -> tuple[list[Any], Values | None]:
    """A table's entries. Those that are tables too are rows, in the first one's order."""
    rows = [row for _, row in given.items()]
    if not (rows and all(isinstance(row, Mapping) for row in rows)):
        return rows, None
    for label, row in given.items():
        if row.keys() != rows[0].keys():
            found = f"has the columns {listed(row)}, and the first row has {listed(rows[0])}"
            raise InputError(str(label), f"{found}. Give each row the same.")
    check_distinct(columns := as_labels(rows[0]))
    return [[row[name] for name in rows[0]] for row in rows], columns


def is_number(given: object) -> bool:
    return isinstance(given, numbers.Real | np.bool_)
