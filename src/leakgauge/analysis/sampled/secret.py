"""The secret's columns, checked, and whether its values are few enough to list."""

from dataclasses import dataclass

import numpy as np

from leakgauge import limits
from leakgauge.caller import checked_whole, option
from leakgauge.errors import InputError, shown
from leakgauge.files.samples import Samples, are_learnable
from leakgauge.learners.order import in_own_order
from leakgauge.numerics import Ints, Values, distinct, is_text

_FEW_VALUES, _AMPLE_ROWS = 32, 50
_TESTED_BINS = 3


@dataclass(frozen=True, eq=False)
class Secret:
    """`values` numbers each row's joint value from 0.

    `groupings` [groupings, rows] sorts the rows into classes, for the tests that need some.
    A listed secret is thin if it has so few rows for each value that it may be a rounded one.
    """

    columns: list[Values]
    values: Ints
    groupings: Ints
    is_listed: bool
    is_thin: bool


def secret_of(data: Samples, bins: int | None) -> Secret:
    rows, columns = len(data.secrets[0]), data.secrets
    if rows < limits.FEWEST_SAMPLES:
        raise InputError(
            data.where,
            f"has too few rows: {rows}. Give at least {limits.FEWEST_SAMPLES}; "
            "thousands are better.",
        )
    if bins is not None:
        if all(map(is_text, columns)):
            raise InputError(
                f"{data.where}, secret {shown(data.name)}",
                f"holds labels, which cannot be cut into bins. Drop {option('bins')}.",
            )
        bins = checked_whole("bins", bins, 2, limits.SECRET_VALUES)
        columns = [_cut(column, bins) for column in columns]
    for name, column in zip(data.secret_names, columns, strict=True):
        _check(column, f"{data.where}, secret {shown(name)}", len(columns) == 1)
    columns = in_own_order(columns, np.zeros(rows, int))[0]
    values = distinct(columns, rows)[1]
    size = int(values.max()) + 1
    is_listed = are_learnable(size, rows)
    is_sparse = size > max(_FEW_VALUES, rows / _AMPLE_ROWS)
    is_thin = is_sparse and (len(columns) > 1 or (bins is None and not is_text(columns[0])))
    is_whole = is_listed and (len(columns) == 1 or not is_sparse)
    groupings = [values] if is_whole else [_numbered(_cut(c, _TESTED_BINS)) for c in columns]
    return Secret(columns, values, np.array(groupings), is_listed, is_thin)


def _numbered(column: Values) -> Ints:
    return np.unique(column, return_inverse=True)[1]


def _cut(column: Values, bins: int) -> Values:
    """Numbers into bins of about equal counts. Labels stay as they are."""
    if is_text(column) or column.min() == column.max():
        return column
    edges = np.unique(np.quantile(column, np.arange(1, bins) / bins, method="inverted_cdf"))
    return np.searchsorted(edges, column, side="left" if edges[0] < column.max() else "right")


def _check(column: Values, where: str, is_alone: bool) -> None:
    levels = np.unique(column)
    if len(levels) == 1:
        advice = "Give runs with two or more" + ("" if is_alone else ", or leave the column out")
        raise InputError(
            where, f"has a single value, {shown(levels[0].item())}, so nothing can leak. {advice}."
        )
    if is_text(column) and not are_learnable(len(levels), len(column)):
        raise InputError(
            where,
            f"has {len(levels):,} values in {len(column):,} rows, too many to learn. "
            "Group its labels.",
        )
