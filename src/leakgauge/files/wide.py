"""Samples with one column for each class, as timing tools write them."""

import numpy as np

from leakgauge import limits
from leakgauge.caller import option
from leakgauge.errors import InputError, listed
from leakgauge.files.numbers import is_missing, long_integers, numeric_labels
from leakgauge.files.sheet import Sheet
from leakgauge.model.table import check_distinct
from leakgauge.numerics import Floats

_PADDING = ("nan", "na", "#n/a", "null", "none")
_FEW_VALUES = 10
_SAMPLE_ROWS = 2000


def stacked(sheet: Sheet, columns: list[int], is_chosen: bool) -> tuple[Floats, Floats, list[str]]:
    """Each run's class and reading, row by row, and the warnings."""
    _check_shape(sheet, columns)
    names = np.array([sheet.name(column) for column in columns])
    check_distinct(names, f"{sheet.path}, header")
    parts = [_runs(sheet, column) for column in columns]
    readings = [part.numbers(column) for column, part in zip(columns, parts, strict=True)]
    warnings = []
    for column, part, values in zip(columns, parts, readings, strict=True):
        if not is_chosen and len(values) > _FEW_VALUES and (np.diff(values) > 0).all():
            raise InputError(
                f"{sheet.path}, column {sheet.name(column)}",
                "rises with every row, like a run number, and would pass for a class. "
                f"Name the classes' columns with {option('observed')}.",
            )
        if blanks := [n for n in np.setdiff1d(sheet.lines, part.lines) if n < part.lines[-1]]:
            warnings.append(
                f"{sheet.path}, column {sheet.name(column)}: empty cells were skipped, in the rows "
                f"{listed(blanks, 5)}. If those runs failed or timed out, that may leak too."
            )
    values = np.concatenate(readings)
    if np.abs(values).max() >= limits.COUNT:
        cells = [row[c] for c, part in zip(columns, parts, strict=True) for row in part.rows]
        values = values if (exact := long_integers(cells)) is None else exact
    order = np.argsort(np.concatenate([part.lines for part in parts]), kind="stable")
    ranks = np.argsort(np.argsort(names))  # so that the order of the columns does not matter
    classes = np.repeat(ranks.astype(float), list(map(len, readings)))
    return classes[order], values[order], warnings


def _check_shape(sheet: Sheet, columns: list[int]) -> None:
    say = sheet.layout.say
    if len(columns) < 2:
        raise InputError(
            sheet.path,
            f"gives one column, and {option('wide', True)} needs one for each of two or more "
            f"classes. Add one, or say what separates them, as with {say('separator', ';')}.",
        )
    if sheet.header is None and sheet.layout.header is None:
        raise InputError(
            sheet.place(0),
            f"holds numbers, which may be runs or the classes' names. For runs, give "
            f"{say('header', False)}; for names, {say('header', True)}. Pass over any settings "
            f"with {say('skip', None)}.",
        )
    short = (row for row, cells in enumerate(sheet.rows) if len(cells) < sheet.width)
    if sheet.separator == " " and (row := next(short, None)) is not None:
        raise InputError(
            sheet.place(row),
            "lacks a cell, and spaces do not show which. Separate the cells by commas.",
        )


def _runs(sheet: Sheet, column: int) -> Sheet:
    """One class's cells, without blanks, or the NaN that pads a short column."""
    sheet.check_values(column)
    rows = [row for row, cells in enumerate(sheet.rows) if column < len(cells) and cells[column]]
    while rows and sheet.rows[rows[-1]][column].casefold() in _PADDING:
        rows.pop()
    if not rows:
        raise InputError(
            f"{sheet.path}, column {sheet.name(column)}", "has no runs. Add some, or remove it."
        )
    return sheet.take(rows)


def may_be_wide(sheet: Sheet, secret: int, *others: int) -> bool:
    """Whether the secret's column holds readings like another column's, and no class numbers."""
    own = _sampled(sheet, secret)
    if own is None:
        return False
    levels = len(np.unique(own))
    if levels == 2 or (levels <= _FEW_VALUES and own.min() <= 1 and not (own % 1).any()):
        return False
    for values in (_sampled(sheet, column) for column in others[:_FEW_VALUES]):
        if values is not None:
            low, high = sorted(abs(float(np.median(column))) for column in (own, values))
            overlap = own.min() <= values.max() and values.min() <= own.max()
            if overlap or high <= (10 if levels > _FEW_VALUES else 1.5) * low:
                return True
    return False


def _sampled(sheet: Sheet, column: int) -> Floats | None:
    cells = (row[column] for row in sheet.rows[:_SAMPLE_ROWS] if column < len(row))
    filled = [cell for cell in cells if cell and not is_missing(cell)]
    return numeric_labels(filled) if filled else None
