"""The entries of [data] that are tables or arrays."""

import io
import math
import unicodedata
from pathlib import Path
from tokenize import TokenError

import numpy as np

from leakgauge.errors import InputError
from leakgauge.files.disk import check_cells
from leakgauge.files.numbers import is_name, looks_numeric, parsed
from leakgauge.files.sheet import Sheet, check_under_header, read_sheet
from leakgauge.model.study import DataFile
from leakgauge.model.table import Table, as_numbers, check_distinct
from leakgauge.numerics import Array


def read_table(data: bytes, path: Path, entry: DataFile) -> Table:
    wanted = [entry.column] if isinstance(entry.column, str) else []
    sheet = read_sheet(path, wanted, entry.sheet, data)
    if sheet.width == 1 and sheet.gaps:
        raise InputError(
            f"{path}, row {sheet.gaps[0]}, column {sheet.name(0)}",
            "the row is empty. In a single column that may be a missing value, which would shift "
            "the rest. Fill it in, or remove the row.",
        )
    if sheet.header is None and sheet.width > 1 and _starts_with_labels(sheet):
        sheet = sheet.under_first_row()
        check_under_header(sheet)
    if entry.column is not None:
        return Table(sheet.numbers(sheet.column(entry.column)))
    if sheet.width == 1:
        return Table(sheet.numbers(0))
    return _matrix(sheet) if sheet.header is None else _labelled(sheet, sheet.header[1:])


def _matrix(sheet: Sheet) -> Table:
    first = sheet.rows[0]
    if is_name(first[0]):
        raise InputError(
            sheet.place(0),
            "starts with a label and goes on with numbers, so it may be data or a header. Add a "
            "header of names above it; or, if it is a header over labels, empty its first cell.",
        )
    values = _columns_from(sheet, 0)
    fractions = sheet.separator == "," and sheet.width == 2 and len(values) > 1
    if fractions and not values[:, 0].any() and all(row[1].isdecimal() for row in sheet.rows):
        raise InputError(
            sheet.place(0),
            f"'{','.join(first)}' can be one number or two. For one, write decimal "
            "points. For two, separate them by a semicolon.",
        )
    if first == list(map(str, range(max(sheet.width, 3)))) and (values % 1).any():
        raise InputError(
            sheet.place(0),
            "counts 0, 1, 2, as pandas names columns, so it may be data or a header. Remove it; "
            "or, if it is data, write its 0 as 0.0.",
        )
    return Table(values)


def _labelled(sheet: Sheet, names: list[str]) -> Table:
    rows = sheet.labels(0)
    check_distinct(rows, f"{sheet.path}, column {sheet.name(0)}")
    if len(names) == 1:
        return Table(sheet.numbers(1), rows)
    if "" in names:
        raise InputError(f"{sheet.path}, column {names.index('') + 2}", "has no name. Add one.")
    columns = _numeric_labels(names)
    if columns is None:
        columns = np.array([unicodedata.normalize("NFC", name) for name in names])
    check_distinct(columns, f"{sheet.path}, header")
    return Table(_columns_from(sheet, 1), rows, columns)


def _columns_from(sheet: Sheet, first: int) -> Array:
    return np.column_stack([sheet.numbers(column) for column in range(first, sheet.width)])


def _numeric_labels(names: list[str]) -> Array | None:
    values = parsed(names, "," if "," in "".join(names) else ".")
    return values if values is not None and np.isfinite(values).all() else None


def _starts_with_labels(sheet: Sheet) -> bool:
    """Whether a first row that holds numbers is a header all the same, such as design,0,1,2."""
    corner, *names = sheet.rows[0]
    if len(sheet.rows) == 1 or len(names) < sheet.width - 1 or (corner and not is_name(corner)):
        return False
    over_labels = not looks_numeric(sheet.rows[1][0])
    if not over_labels and any(map(str.isdecimal, corner)):  # a matrix's first cell, mistyped
        return False
    if over_labels and not corner:
        return True
    labels = _numeric_labels(names)
    if labels is None:  # such as 0, 1, many
        return is_name(names[-1]) and _counts_up(_numeric_labels(names[:-1]))
    if len(labels) < 2 or (np.diff(labels) <= 0).any():
        return False
    if not corner:  # as pandas writes it; anything else is a matrix that lacks its first cell
        return _counts_up(labels) and labels[0] == 0
    if labels[-1] <= 1 and math.isclose(labels.sum(), 1, abs_tol=0.01):  # a row of probabilities
        return False
    return not over_labels or _counts_up(labels) or _towers_over(labels, sheet.rows[1:])


def _counts_up(labels: Array | None) -> bool:
    if labels is None or not len(labels):
        return False
    return labels[0] in (0, 1) and bool((np.diff(labels) == 1).all())


def _towers_over(labels: Array, rows: list[list[str]]) -> bool:
    """Labels such as 10, 20, 50 above probabilities are no row of them."""
    below = _numeric_labels([cell for row in rows for cell in row[1:]])
    return below is not None and labels[-1] >= 2 and bool((np.abs(below) <= 1).all())


def read_array(data: bytes, path: Path) -> Table:
    try:
        check_cells(path, math.prod(_declared_shape(data)))
        values = np.load(io.BytesIO(data), allow_pickle=False)
        return Table(as_numbers(np.atleast_1d(values), "a vector or a matrix of numbers"))
    except InputError as error:
        raise type(error)(str(path), error.message) from None
    except (ValueError, TypeError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(
            str(path), f"is no array of numbers ({error}). Save one with numpy.save."
        ) from None


def _declared_shape(data: bytes) -> tuple[int, ...]:
    """NumPy allocates what the header declares, before it finds the file too short."""
    file, npy = io.BytesIO(data), np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)[0]
