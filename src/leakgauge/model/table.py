"""Constants: numbers, vectors, matrices and labelled tables."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leakgauge.errors import InputError, shown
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


def as_numbers(given: Any, expected: str) -> Floats:
    try:
        values = np.array(given)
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
        return Table(as_numbers(given, expected), rows, columns)
    if hasattr(given, "keys"):
        labels = as_labels(given.keys())
        check_distinct(labels)
        return Table(as_numbers([value for _, value in given.items()], expected), labels)
    values = as_numbers(given, expected)
    return float(values) if values.ndim == 0 else Table(values)


def is_number(given: object) -> bool:
    return isinstance(given, numbers.Real | np.bool_)
