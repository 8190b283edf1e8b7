"""The entries of [data] that are tables or arrays."""

import io
import math
import unicodedata
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from leakgauge.errors import InputError
from leakgauge.files import doubts
from leakgauge.files.cells import Row
from leakgauge.files.disk import check_cells
from leakgauge.files.header import TITLE_ROWS, counts_up, towers_over
from leakgauge.files.layout import Layout
from leakgauge.files.numbers import is_name, looks_numeric, numeric_labels
from leakgauge.files.sheet import Sheet
from leakgauge.files.sheet_file import read_sheet
from leakgauge.model.parts import DataFile
from leakgauge.model.table import Table, as_numbers, check_distinct
from leakgauge.numerics import Floats, Values


def read_table(data: bytes, path: Path, entry: DataFile) -> tuple[Table, tuple[str, ...]]:
    """The table, and warnings if it can be read in another way."""
    layout = Layout(entry.header, entry.skip, entry.separator, entry.decimal, in_study=True)
    wanted = [entry.column] if isinstance(entry.column, str) else []
    several = entry.column not in (None, 1, "1")
    sheet = read_sheet(path, layout, wanted, entry.sheet, data, "several" if several else "any")
    if sheet.width == 1 and sheet.gaps:
        raise InputError(
            f"{path}, row {sheet.gaps[0]}, column {sheet.name(0)}",
            "the row is empty. In a single column that may be a missing value, which would shift "
            "the rest. Fill it in, or remove the row.",
        )
    is_open = sheet.header is None and layout.header is None and sheet.width > 1
    if is_open and _starts_with_labels(sheet):
        sheet = sheet.under_first_row()
    table = _table(sheet, entry.column)
    warnings = [*sheet.doubts, *doubts.of_top(sheet), *doubts.of_ends(sheet)]
    if not warnings and is_open and sheet.header is None and _may_be_header(sheet.rows[0]):
        warnings.append(doubts.about_header(sheet))
    if table.rows is None:
        warnings += doubts.of_gaps(sheet)
    return table, tuple(warnings)


def _table(sheet: Sheet, column: str | int | None) -> Table:
    if column is not None:
        return Table(sheet.numbers(sheet.column(column)))
    sheet.check_complete()
    if sheet.width == 1:
        return Table(sheet.numbers(0))
    if sheet.header is not None:
        return _labelled(sheet, sheet.header[1:])
    if sheet.layout.header is None:
        return _matrix(sheet)
    is_labelled = 2 * sum(is_name(row[0]) or row[0] == "NA" for row in sheet.rows) > len(sheet.rows)
    return _labelled(sheet, None) if is_labelled else Table(_columns_from(sheet, 0))


def _may_be_header(first: Row) -> bool:
    return not looks_numeric(first[0]) and not any(map(is_name, first[1:]))


def _matrix(sheet: Sheet) -> Table:
    """Numbers, of which the user has not said whether they have a header."""
    first, say = sheet.rows[0], sheet.layout.say
    if is_name(first[0]):
        _columns_from(sheet, 1)  # a cell that is no number is a fault under any header
        top = sheet.rows[:TITLE_ROWS]
        skip = max(sheet.lines[n] for n, row in enumerate(top) if is_name(row[0]))
        ends_in_numbers = looks_numeric(sheet.rows[-1][0])
        settings = f" If it is a setting, give {say('skip', skip)}." * ends_in_numbers
        raise InputError(
            sheet.place(0),
            "starts with a label and goes on with numbers, so it may be data or a header. Give "
            f"{say('header', False)} or {say('header', True)}.{settings}",
        )
    values = _columns_from(sheet, 0)
    is_guessed = sheet.layout.separator is None and sheet.layout.decimal is None
    fractions = is_guessed and sheet.separator == "," and sheet.width == 2 and len(values) > 1
    if fractions and not values[:, 0].any() and all(row[1].isdecimal() for row in sheet.rows):
        raise InputError(
            sheet.place(0),
            f"'{','.join(first)}' can be one number or two. For one, give {say('decimal', ',')}; "
            f"for two, {say('separator', ',')}.",
        )
    if first == tuple(map(str, range(max(sheet.width, 3)))) and (values % 1).any():
        raise InputError(
            sheet.place(0),
            "counts 0, 1, 2, as pandas names columns, so it may be data or a header. If it is "
            f"data, give {say('header', False)}; if not, {say('skip', sheet.top)}.",
        )
    return Table(values)


def _labelled(sheet: Sheet, names: Row | None) -> Table:
    rows = sheet.labels(0)
    check_distinct(rows, f"{sheet.path}, column {sheet.name(0)}")
    if sheet.width == 2:
        return Table(sheet.numbers(1), rows)
    if names is None:
        return Table(_columns_from(sheet, 1), rows)
    if "" in names:
        raise InputError(f"{sheet.path}, column {names.index('') + 2}", "has no name. Add one.")
    columns = numeric_labels(names, sheet.layout.decimal)
    if columns is None:
        columns = np.array([unicodedata.normalize("NFC", name) for name in names])
    check_distinct(columns, f"{sheet.path}, header")
    return Table(_columns_from(sheet, 1), rows, columns)


def _columns_from(sheet: Sheet, first: int) -> Floats:
    return np.column_stack([sheet.numbers(column) for column in range(first, sheet.width)])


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
    labels = numeric_labels(names)
    if labels is None:  # such as 0, 1, many
        return is_name(names[-1]) and counts_up(numeric_labels(names[:-1]))
    if len(labels) < 2 or (np.diff(labels) <= 0).any():
        return False
    if not corner:  # as pandas writes it; anything else is a matrix that lacks its first cell
        return counts_up(labels) and labels[0] == 0
    if labels[-1] <= 1 and math.isclose(labels.sum(), 1, abs_tol=0.01):  # a row of probabilities
        return False
    below = [row[1:] for row in sheet.rows[1:]]
    return not over_labels or counts_up(labels) or towers_over(labels, below)


def read_array(data: bytes, path: Path) -> Table:
    values = read_npy(data, path)
    try:
        return Table(as_numbers(values, "a vector or a matrix of numbers"))
    except InputError as error:
        raise type(error)(path, error.message) from None


def read_npy(data: bytes, path: Path) -> Values:
    try:
        shape, _, dtype = _declared(data)
        check_cells(path, cells := math.prod(shape))
        if not dtype.hasobject and cells * dtype.itemsize > len(data):
            raise EOFError("it is cut short")
        return np.atleast_1d(np.load(io.BytesIO(data), allow_pickle=False))
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(
            path, f"is no array of numbers ({error}). Save one with numpy.save."
        ) from None


def _declared(data: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """NumPy allocates what the header declares, before it finds the file too short."""
    file, npy = io.BytesIO(data), np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
