"""The entries of [data] that are tables or arrays."""

import io
import math
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError
from leakgauge.files.numbers import as_number, looks_numeric
from leakgauge.files.sheet import Sheet, read_sheet
from leakgauge.model.study import DataFile
from leakgauge.model.table import Table, as_labels, as_numbers, check_distinct


def read_table(data: bytes, path: Path, entry: DataFile) -> Table:
    wanted = [entry.column] if isinstance(entry.column, str) else []
    sheet = read_sheet(path, wanted, entry.sheet, data)
    if sheet.width == 1 and sheet.gaps:
        raise InputError(
            f"{path}, row {sheet.gaps[0]}, column {sheet.name(0)}",
            "the row is empty. In a single column that may be a missing value, which would shift "
            "the rest. Fill it in, or remove the row.",
        )
    if entry.column is not None:
        return Table(sheet.numbers(sheet.column(entry.column)))
    if sheet.width == 1:
        return Table(sheet.numbers(0))
    if sheet.header is None and not looks_numeric((sheet.rows[0] or [""])[0]):
        sheet = _with_numeric_header(sheet)
    if sheet.header is None:
        return Table(np.column_stack([sheet.numbers(c) for c in range(sheet.width)]))
    rows = sheet.labels(0)
    check_distinct(rows, f"{path}, column {sheet.name(0)}")
    if sheet.width == 2:
        return Table(sheet.numbers(1), rows)
    if "" in sheet.header[1:]:
        raise InputError(f"{path}, column {sheet.header.index('', 1) + 1}", "has no name. Add one.")
    columns = as_labels(sheet.header[1:])
    check_distinct(columns, f"{path}, header")
    return Table(np.column_stack([sheet.numbers(c) for c in range(1, sheet.width)]), rows, columns)


def _with_numeric_header(sheet: Sheet) -> Sheet:
    """A first row of a name and numbers: column labels, unless it reads like one more row."""
    corner, *cells = sheet.rows[0]
    labels = np.array(
        [as_number(c, ".") if "," not in c else as_number(c, ",") for c in cells], float
    )
    rising = len(labels) == sheet.width - 1 > 1 and (np.diff(labels) > 0).all()
    probabilities = abs(labels.sum() - 1) <= 0.01 and (labels % 1).any()
    labelled = len(sheet.rows) > 1 and not looks_numeric(sheet.rows[1][0])
    counted = rising and labels[0] in (0, 1) and (np.diff(labels) == 1).all()
    if len(sheet.rows) > 1 and (
        counted or (rising and not probabilities and bool(corner) != labelled)
    ):
        header = [corner, *map(repr, labels.tolist())]
        return replace(sheet, header=header, rows=sheet.rows[1:], lines=sheet.lines[1:])
    if corner:
        raise InputError(
            sheet.place(0),
            "starts with a label and goes on with numbers, so it may be data or a header. Add a "
            "header of names above it; or, if it is the header, empty its first cell.",
        )
    return sheet


def read_array(data: bytes, path: Path) -> Table:
    try:
        file = io.BytesIO(data)
        wide = np.lib.format.read_magic(file) > (1, 0)
        header = (
            np.lib.format.read_array_header_2_0 if wide else np.lib.format.read_array_header_1_0
        )
        if math.prod(header(file)[0]) > limits.TABLE_CELLS:
            raise TooLargeError(
                str(path), f"has more cells than the limit of {limits.TABLE_CELLS:,}."
            )
        values = np.load(io.BytesIO(data), allow_pickle=False)
        values = as_numbers(np.atleast_1d(values), "a vector or a matrix of numbers")
    except InputError as error:
        raise type(error)(str(path), error.message) from None
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(
            str(path), f"is no array of numbers ({error}). Save one with numpy.save."
        ) from None
    return Table(values)
