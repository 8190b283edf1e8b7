"""The one table reader: a header and rows, whose columns are read as numbers or labels."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed, shown
from leakgauge.files.cells import EMPTY_CELL, WORKBOOK, Cells, Row, read_cells
from leakgauge.files.disk import read_bytes
from leakgauge.files.header import find_top
from leakgauge.files.numbers import MARKS, is_name, looks_numeric, marks_of, marks_shown, parsed
from leakgauge.numerics import Array

_TRUTH_VALUES = {"true": "1", "false": "0"}
_TOTAL = re.compile(r"(grand)?totals?:?|sum(me)?:?|gesamt:?")


def folded(name: str) -> str:
    """Without case, spaces, or the # that numpy.savetxt puts before a header."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).removeprefix("#")


@dataclass(frozen=True)
class Sheet:
    """`lines` holds each row's number in the file; `gaps`, those of empty rows among them."""

    path: Path
    header: Row | None
    rows: list[Row]
    lines: list[int]
    gaps: list[int]
    separator: str

    @cached_property
    def width(self) -> int:
        return len(self.header or max(self.rows, key=len))

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, name in enumerate(self.header or ()):
            found.setdefault(folded(name), []).append(column)
        return found

    def under_first_row(self) -> "Sheet":
        """The same table, with its first row taken as the header."""
        return replace(self, header=self.rows[0], rows=self.rows[1:], lines=self.lines[1:])

    def name(self, column: int) -> str:
        name = self.header[column] if self.header else ""
        return shown(name) if name else str(column + 1)

    def place(self, row: int, column: int | None = None) -> str:
        within = "" if column is None else f", column {self.name(column)}"
        return f"{self.path}, row {self.lines[row]}{within}"

    def find(self, name: str) -> int | None:
        """The column with this name, whatever its case and spaces."""
        found = self._by_name.get(folded(name), [])
        if len(found) > 1:
            assert self.header is not None
            found = [column for column in found if self.header[column] == name]
            if len(found) != 1:
                raise InputError(str(self.path), f"has several columns {shown(name)}. Rename them.")
        return found[0] if found else None

    def column(self, name: str | int) -> int:
        """The column with this name, or else with this number from 1."""
        if isinstance(name, str) and (found := self.find(name)) is not None:
            return found
        if re.fullmatch(r"\s*\d{1,9}\s*", str(name)) and 1 <= int(name) <= self.width:
            return int(name) - 1
        known = f"Its columns are {listed(self.header, 30)}" if self.header else "It has no header"
        raise InputError(
            str(self.path),
            f"has no column {shown(name)}. {known}; a number from 1 to {self.width} also works.",
        )

    def channels(self, name: str) -> list[int]:
        """The columns NAME[0], NAME[1] and so on, in the file's order."""
        start = folded(f"{name}[")
        return [c for c, cell in enumerate(self.header or ()) if folded(cell).startswith(start)]

    def numbers(self, column: int) -> Array:
        cells = self._filled(column)
        values = self._parsed(cells, column)
        if values is None:
            values = self._parsed([_TRUTH_VALUES.get(c.casefold(), c) for c in cells], column)
        if values is None:
            raise self._no_number(cells, column)
        if len(huge := np.flatnonzero(np.isinf(values))):
            row = int(huge[0])
            raise InputError(
                self.place(row, column), f"{shown(cells[row])} is too large. Change the unit."
            )
        return values

    def labels(self, column: int) -> Array:
        """Numbers if every cell is one, else the cells as typed."""
        cells = self._filled(column)
        values = self._parsed(cells, column)
        if values is None or not np.isfinite(values).all():
            return self.texts(column)
        # Long serial numbers must not be rounded into one another.
        if np.abs(values).max() >= limits.COUNT and len(np.unique(values)) < len(set(cells)):
            return self.texts(column)
        return values

    def texts(self, column: int) -> Array:
        cells = self._filled(column)
        longest = max(cells, key=len)
        if len(longest) * len(cells) > limits.DATA_BYTES:  # an array pads all to the longest
            raise TooLargeError(
                self.place(cells.index(longest), column), "is too long for a label. Shorten it."
            )
        return np.array([unicodedata.normalize("NFC", cell) for cell in cells])

    def _filled(self, column: int) -> list[str]:
        cells = [row[column] if column < len(row) else "" for row in self.rows]
        if not all(cells):
            raise InputError(self.place(cells.index(""), column), EMPTY_CELL)
        return cells

    def _parsed(self, cells: list[str], column: int) -> Array | None:
        """The cells' values, or None unless all are numbers with the same decimal mark."""
        with_point, joined = parsed(cells, "."), "".join(cells)
        if "." not in joined and "," not in joined:
            return with_point
        if "," not in joined and self.separator != ";" and not self._has_commas:
            return with_point
        with_comma = parsed(cells, ",")
        if with_point is None or with_comma is None:
            return with_comma if with_point is None else with_point
        row = next(row for row, cell in enumerate(cells) if "." in cell or "," in cell)
        return with_point if self._mark_in(cells[row], row, column) == "." else with_comma

    def _mark_in(self, cell: str, row: int, column: int) -> str:
        """The decimal mark of a column such as 1,234 that reads two ways: the other cells tell."""
        if self.separator == ";" or "," in cell:
            if len(self._marks) == 1:
                return min(self._marks)
        elif self._marks != {","}:
            return "."
        raise InputError(
            self.place(row, column),
            f"{shown(cell)} can have a decimal mark or a thousands separator, and the other cells "
            "do not say which. Save the file with decimal points and no thousands separators.",
        )

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in "".join(row) for row in self.rows)

    @cached_property
    def _marks(self) -> set[str]:
        cells: Iterable[str] = chain.from_iterable(self.rows)
        if self.separator == WORKBOOK:  # its true numbers say nothing of those stored as text
            cells = (cell for cell in cells if "," in cell)
        return marks_shown(cells)

    def _no_number(self, cells: list[str], column: int) -> InputError:
        """The error for the first cell that does not read like those above it."""
        possible = set(MARKS)
        for row, cell in enumerate(cells):
            possible &= marks_of(_TRUTH_VALUES.get(cell.casefold(), cell))
            if not possible:
                return InputError(self.place(row, column), _number_advice(cells, row))
        raise AssertionError("every cell is a number")


def _number_advice(cells: list[str], row: int) -> str:
    cell = cells[row]
    if looks_numeric(cell):
        return f"{shown(cell)} has another decimal mark than the cells above. Use one throughout."
    if len(cells) > 1 and all(map(is_name, cells)):
        return f"{shown(cell)} is no number, nor is any cell below it. Only numbers can stand here."
    advice = f"{shown(cell)} is no number. Write a plain number."
    if row == 0 and is_name(cell):
        advice += " Remove a row of units; under a title, leave an empty row."
        advice += " Start a header with a letter." if cell[0].isdecimal() else ""
    return advice


def read_sheet(
    path: Path, wanted: Iterable[str] = (), sheet: str | None = None, data: bytes | None = None
) -> Sheet:
    """`wanted` names columns that the caller will look for, which settles where the header is."""
    names = {folded(name) for name in wanted if name.strip() and not looks_numeric(name.strip())}

    def is_wanted(cell: str) -> bool:
        return folded(cell) in names

    if data is None:
        data = read_bytes(path, limits.DATA_BYTES)
    cells = read_cells(data, path, sheet, is_wanted)
    lines = [number for number, row in enumerate(cells.rows, cells.first) if row]
    if not lines:
        raise InputError(str(path), "is empty. Check that it is the right file.")
    rows = _without_margin(list(filter(None, cells.rows)))
    top, has_header = find_top(rows, lines, is_wanted)
    rows, lines = _without_margin(rows[top:]), lines[top:]
    gaps = _gaps(cells, lines, is_bare=top == 0 and not has_header)
    found = Sheet(path, None, rows, lines, gaps, cells.separator)
    if has_header:
        found = found.under_first_row()
        check_under_header(found)
    _check_no_totals(found)
    return found


def _without_margin(rows: list[Row]) -> list[Row]:
    if any(row[0] for row in rows):
        return rows
    margin = min(next((c for c, cell in enumerate(row) if cell), 0) for row in rows)
    return [row[margin:] for row in rows]


def _gaps(cells: Cells, lines: list[int], is_bare: bool) -> list[int]:
    """The first row of each run of empty ones in the table."""
    if len(lines) > 2 and all(below - above == 2 for above, below in pairwise(lines)):
        return []  # double spacing, as Python's csv module writes on Windows
    if cells.separator == WORKBOOK:  # a formula's error looks empty, also in the first or last row
        lines = [*([cells.first - 1] if is_bare else []), *lines, cells.first + len(cells.rows)]
    return [above + 1 for above, below in pairwise(lines) if below > above + 1]


def check_under_header(sheet: Sheet) -> None:
    if not sheet.rows:
        raise InputError(str(sheet.path), "has a header and no rows under it. Add the data.")
    for row, cells in enumerate(sheet.rows):
        if len(cells) > sheet.width:
            raise InputError(
                sheet.place(row),
                f"has {len(cells)} cells, and the header has {sheet.width}. Name every column, "
                "and leave an empty row under a title; with decimal commas, separate the cells by "
                "semicolons.",
            )
        if cells == sheet.header:
            raise InputError(sheet.place(row), "repeats the header. Remove the row.")


def _check_no_totals(sheet: Sheet) -> None:
    """A last row that is called a total, and adds up a column, would pass for data."""
    last = sheet.rows[-1]
    if len(sheet.rows) < 3 or not any(_TOTAL.fullmatch(folded(cell)) for cell in last):
        return
    columns = ([row[c] for row in sheet.rows if c < len(row)] for c in range(len(last)))
    if any(_ends_in_its_sum(parsed(cells, mark)) for cells in columns for mark in MARKS):
        raise InputError(
            sheet.place(-1),
            "holds the totals of the rows above. Remove it; or, if it is data, rename it.",
        )


def _ends_in_its_sum(values: Array | None) -> bool:
    if values is None or not values[-1]:
        return False
    return math.isclose(sum(values[:-1].tolist()), values[-1], rel_tol=1e-3)


def sheet_of(columns: Any, where: str) -> Sheet:
    """Columns by name, from Python. A two-dimensional one becomes NAME[0], NAME[1] and so on."""
    flat: dict[str, list[Any]] = {}
    for name in columns:
        flat |= _flattened(name, columns[name], where)
    lengths = set(map(len, flat.values()))
    if len(lengths) != 1 or 0 in lengths:
        raise InputError(
            where, f"has columns of the lengths {listed(lengths)}. Give equal, filled ones."
        )
    rows = [list(map(_as_cell, row)) for row in zip(*flat.values(), strict=True)]
    return Sheet(Path(where), list(flat), rows, list(range(1, len(rows) + 1)), [], WORKBOOK)


def _flattened(name: object, given: Any, where: str) -> dict[str, list[Any]]:
    try:
        values = np.atleast_1d(given)
    except ValueError:
        raise InputError(
            where, f"the rows of {shown(name)} differ in length. Make them equal."
        ) from None
    if values.dtype.kind == "U":  # NumPy would spell a NaN among labels as the label "nan"
        values = np.atleast_1d(np.array(given, object))
    if values.ndim > 2:
        raise InputError(where, f"{shown(name)} has {values.ndim} dimensions. Give one or two.")
    if values.ndim == 1:
        return {str(name): values.tolist()}
    return {f"{name}[{entry}]": column for entry, column in enumerate(values.T.tolist())}


def _as_cell(value: object) -> str:
    """None, NaN, and pandas' NA and NaT are empty cells."""
    text = str(value)
    return "" if text in ("None", "nan", "<NA>", "NaT") and not isinstance(value, str) else text
