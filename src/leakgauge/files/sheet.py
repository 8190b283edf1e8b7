"""A table: a header and rows, whose columns are read as numbers or labels."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed, shown
from leakgauge.files.cells import EMPTY_CELL, WORKBOOK, Row
from leakgauge.files.header import TITLE_ROWS
from leakgauge.files.layout import Layout
from leakgauge.files.numbers import (
    MARKS,
    TRUTH_VALUES,
    is_name,
    looks_numeric,
    marks_of,
    marks_shown,
    parsed,
)
from leakgauge.numerics import Floats, Values

NO_VALUE = (
    "holds an error such as #REF!, or a formula with no saved value. Correct it, or open the "
    "workbook in a spreadsheet program and save it"
)
_MOST_DOUBTS = 3


def folded(name: str) -> str:
    """Without case, spaces, or the # that numpy.savetxt puts before a header."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).removeprefix("#")


@dataclass(frozen=True)
class Sheet:
    """`lines` holds each row's number in the file; `gaps`, those of empty rows among them.

    The table starts at row `top`, under the numbered `titles`. `is_named` says that the header has
    a name that the caller asked for. `valueless` gives a workbook's rows with no value, by column.
    Reading a column can add to `doubts`.
    """

    path: Path
    header: Row | None
    rows: list[Row]
    lines: list[int]
    gaps: list[int]
    separator: str
    layout: Layout = field(default_factory=Layout)
    top: int = 1
    titles: list[tuple[int, Row]] = field(default_factory=list)
    is_named: bool = False
    valueless: dict[int, list[int]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    _whole: "Sheet | None" = None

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
        sheet = replace(self, header=self.rows[0], rows=self.rows[1:], lines=self.lines[1:])
        _check_under_header(sheet)
        return sheet

    def take(self, rows: list[int]) -> "Sheet":
        """Some of the rows. The whole table still decides the decimal mark."""
        lines = [self.lines[row] for row in rows]
        return replace(self, rows=[self.rows[row] for row in rows], lines=lines, _whole=self)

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
                raise InputError(self.path, f"has several columns {shown(name)}. Rename them.")
        return found[0] if found else None

    def column(self, name: str | int) -> int:
        """The column with this name, or else with this number from 1."""
        if isinstance(name, str) and (found := self.find(name)) is not None:
            return found
        if re.fullmatch(r"\s*\d{1,9}\s*", str(name)) and 1 <= int(name) <= self.width:
            return int(name) - 1
        known = f"Its columns are {listed(self.header, 30)}" if self.header else "It has no header"
        raise InputError(
            self.path,
            f"has no column {shown(name)}. {known}; a number from 1 to {self.width} also works.",
        )

    def channels(self, name: str) -> list[int]:
        """The columns NAME[0], NAME[1] and so on, in the file's order."""
        start = folded(f"{name}[")
        return [c for c, cell in enumerate(self.header or ()) if folded(cell).startswith(start)]

    def numbers(self, column: int) -> Floats:
        cells = self._filled(column)
        values = self._parsed(cells, column)
        if values is None:
            values = self._parsed([TRUTH_VALUES.get(c.casefold(), c) for c in cells], column)
        if values is None:
            raise self._no_number(cells, column)
        if len(huge := np.flatnonzero(np.isinf(values))):
            row = int(huge[0])
            raise InputError(
                self.place(row, column), f"{shown(cells[row])} is too large. Change the unit."
            )
        return values

    def labels(self, column: int) -> Values:
        """Numbers if every cell is one, else the cells as typed."""
        cells = self._filled(column)
        values = self._parsed(cells, column)
        if values is None or not np.isfinite(values).all():
            return self.texts(column)
        # Long serial numbers must not be rounded into one another.
        if np.abs(values).max() >= limits.COUNT and len(np.unique(values)) < len(set(cells)):
            return self.texts(column)
        return values

    def texts(self, column: int) -> Values:
        cells = self._filled(column)
        longest = max(cells, key=len)
        if len(longest) * len(cells) > limits.DATA_BYTES:  # an array pads all to the longest
            raise TooLargeError(
                self.place(cells.index(longest), column), "is too long for a label. Shorten it."
            )
        return np.array([unicodedata.normalize("NFC", cell) for cell in cells])

    def check_values(self, column: int) -> None:
        """A cell with no value is a lost one if it touches the table, and else may be a note."""
        first = self.top + 1 if self.header else self.top - 1
        lines = [n for n in self.valueless.get(column, ()) if n >= first or not self.header]
        if lost := next((n for n in lines if first <= n <= self.lines[-1] + 1), None):
            raise InputError(f"{self.path}, row {lost}, column {self.name(column)}", f"{NO_VALUE}.")
        if lines:
            self._doubt(f"{self.path}, row {lines[0]}: was passed over, and {NO_VALUE}.")

    def check_complete(self) -> None:
        """For a caller that takes every column: none may have vanished at either side."""
        for column, side in ((-1, "left"), (self.width, "right")):
            if self.top in self.valueless.get(column, ()):
                raise InputError(
                    f"{self.path}, row {self.top}", f"the cell {side} of the table {NO_VALUE}."
                )

    def _doubt(self, text: str) -> None:
        if text not in self.doubts and len(self.doubts) < _MOST_DOUBTS:
            self.doubts.append(text)

    def _filled(self, column: int) -> list[str]:
        self.check_values(column)
        cells = [row[column] if column < len(row) else "" for row in self.rows]
        if not all(cells):
            raise InputError(self.place(cells.index(""), column), EMPTY_CELL)
        return cells

    def _parsed(self, cells: list[str], column: int) -> Floats | None:
        """The cells' values, or None unless all are numbers with the same decimal mark."""
        if self.layout.decimal is not None:
            return parsed(cells, self.layout.decimal)
        with_point, joined = parsed(cells, "."), "".join(cells)
        if "." not in joined and "," not in joined:
            return with_point
        if "," not in joined and self.separator != ";" and not self._has_commas:
            self._doubt_points(cells, column)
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
        raise self._two_marks(cell, row, column)

    def _doubt_points(self, cells: list[str], column: int) -> None:
        """987 beside 1.234 is how much of Europe writes counts, though not between commas."""
        if self.separator in (",", WORKBOOK) or parsed(cells, ",") is None:
            return
        if any(len(cell) == 3 and cell.isdecimal() for cell in cells) and "." not in self._marks:
            row = next(row for row, cell in enumerate(cells) if "." in cell)
            self._doubt(f"{self._two_marks(cells[row], row, column)} It was read as a decimal.")

    def _two_marks(self, cell: str, row: int, column: int) -> InputError:
        return InputError(
            self.place(row, column),
            f"{shown(cell)} can have a decimal mark or a thousands separator, and the other cells "
            f"do not say which. Give {self.layout.say('decimal', '.')} or "
            f"{self.layout.say('decimal', ',')}.",
        )

    @cached_property
    def _has_commas(self) -> bool:
        if self._whole is not None:
            return self._whole._has_commas
        return any("," in "".join(row) for row in self.rows)

    @cached_property
    def _marks(self) -> set[str]:
        if self._whole is not None:
            return self._whole._marks
        cells: Iterable[str] = chain.from_iterable(self.rows)
        if self.separator == WORKBOOK:  # its true numbers say nothing of those stored as text
            cells = (cell for cell in cells if "," in cell)
        return marks_shown(cells)

    def _no_number(self, cells: list[str], column: int) -> InputError:
        """The error for the first cell that does not read like those above it."""
        possible = set(self.layout.decimal or MARKS)
        for row, cell in enumerate(cells):
            possible &= marks_of(TRUTH_VALUES.get(cell.casefold(), cell))
            if not possible:
                return InputError(self.place(row, column), self._number_advice(cells, row))
        raise AssertionError("every cell is a number")

    def _number_advice(self, cells: list[str], row: int) -> str:
        cell, say = cells[row], self.layout.say
        if looks_numeric(cell):
            other = say("decimal", mark) if (mark := self.layout.decimal) else "the cells above"
            return f"{shown(cell)} has another decimal mark than {other}. Use one throughout."
        fault = f"{shown(cell)} is no number"
        if self.width == 1 and sum(map(looks_numeric, re.split(r"[\s,;|]+", cell))) > 1:
            return f"{fault}. If it is several, say what parts them with {say('separator', None)}."
        if any(map(str.isdecimal, cell)) or not is_name(cell):
            advice = f"{fault}. Write a plain number, such as 0.25, with no unit, % or fraction."
            is_first = row == 0 and self.header is None and self.layout.header is None
            if is_first and is_name(cell) and all(map(looks_numeric, cells[1:])):
                advice += f" If the row is the header, give {say('header', True)}."
            return advice
        words = [n for n, other in enumerate(cells[:TITLE_ROWS]) if not looks_numeric(other)]
        if len(cells) > 1 and not any(map(looks_numeric, cells[row:])):
            below = ", nor is any cell below it" if row + 1 < len(cells) else ""
            return f"{fault}{below}. Only numbers can stand here; remove any notes under them."
        advice = f"{fault}. Write a plain number."
        if words and row < TITLE_ROWS:
            last = words[-1]
            is_header = self.width > 1 and not any(map(looks_numeric, self.rows[last]))
            skip = self.lines[last] - (is_header and self.header is None and last > 0)
            advice += f" Remove a row of units; pass over settings with {say('skip', skip)}."
        return advice


def _check_under_header(sheet: Sheet) -> None:
    if not sheet.rows:
        if lines := [n for rows in sheet.valueless.values() for n in rows if n > sheet.top]:
            raise InputError(f"{sheet.path}, row {min(lines)}", f"{NO_VALUE}.")
        raise InputError(sheet.path, "has a header and no rows under it. Add the data.")
    for row, cells in enumerate(sheet.rows):
        if len(cells) > sheet.width:
            raise InputError(
                sheet.place(row),
                f"has {len(cells)} cells, and the header has {sheet.width}. Name every column, "
                f"or, if row {sheet.top} is a title, give {sheet.layout.say('skip', sheet.top)}. "
                "With decimal commas, separate the cells by semicolons.",
            )
        if cells == sheet.header:
            raise InputError(sheet.place(row), "repeats the header. Remove the row.")
