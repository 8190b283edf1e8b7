"""The one table reader: find the header under any titles, and read columns as numbers or labels."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.cells import WORKBOOK, read_cells
from leakgauge.files.disk import read_bytes
from leakgauge.files.numbers import as_number, decimal_mark, looks_numeric
from leakgauge.numerics import Array

_TITLE_ROWS = 50
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class Sheet:
    """`lines` holds each row's number in the file; `gaps`, those of empty rows among them."""

    path: Path
    header: list[str] | None
    rows: list[list[str]]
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

    def name(self, column: int) -> str:
        return (
            shown(self.header[column]) if self.header and self.header[column] else str(column + 1)
        )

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
        if str(name).strip().isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        known = f"Its columns are {listed(self.header, 30)}" if self.header else "It has no header"
        raise InputError(
            str(self.path),
            f"has no column {shown(name)}. {known}; a number from 1 to {self.width} also works.",
        )

    def texts(self, column: int) -> list[str]:
        cells = [row[column] if column < len(row) else "" for row in self.rows]
        if "" in cells:
            raise InputError(
                self.place(cells.index(""), column),
                "the cell is empty (or holds a formula's error). Fill it in, or remove the row.",
            )
        return cells

    @cached_property
    def _point(self) -> str:
        if self.separator == WORKBOOK:  # only numbers that were stored as text have commas
            cells: Iterable[str] = (c for row in self.rows for c in row if "," in c)
        else:
            cells = chain.from_iterable(self.rows)
        point, doubtful = decimal_mark(cells, point_is_usual=self.separator != ";")
        if doubtful is not None:
            row = next(i for i, row in enumerate(self.rows) if doubtful in row)
            raise InputError(
                self.place(row, self.rows[row].index(doubtful)),
                f"{shown(doubtful)} can have a decimal mark or a thousands separator, and no other "
                "cell says which. Save the file with decimal points and no thousands separators.",
            )
        return point

    def _parsed(self, cells: list[str]) -> Array:
        """NaN for a cell that is no number."""
        joined = "".join(cells)
        marks = "," in joined or ("." in joined and self.separator != WORKBOOK)
        point = self._point if marks and any(map(looks_numeric, cells)) else "."
        if point == "." and joined.isascii() and "_" not in joined:
            try:
                return np.array(cells, float)
            except ValueError:
                pass
        values = {cell: as_number(cell, point) for cell in set(cells)}
        return np.array([values[cell] for cell in cells], float)

    def numbers(self, column: int) -> Array:
        cells = self.texts(column)
        values = self._parsed(cells)
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if (truth := _TRUTH_VALUES.get(cells[row].casefold())) is None:
                advice = "Write a plain number"
                if looks_numeric(cells[row]):
                    advice = "The file mixes decimal commas and points; use one of them"
                elif row == 0:
                    advice += "; if the row above is a title, leave an empty row under it"
                raise InputError(
                    self.place(row, column), f"{shown(cells[row])} is no number. {advice}."
                )
            values[row] = truth
        return values

    def labels(self, column: int) -> Array:
        """Numbers if every cell is one, else the cells as typed."""
        cells = self.texts(column)
        if looks_numeric(cells[0]) and np.isfinite(values := self._parsed(cells)).all():
            return values
        return np.array([unicodedata.normalize("NFC", cell) for cell in cells])


def read_sheet(
    path: Path, wanted: Iterable[str] = (), sheet: str | None = None, data: bytes | None = None
) -> Sheet:
    """`wanted` names columns that the caller will look for, which settles where the header is."""
    names = frozenset(map(folded, wanted))
    cells = read_cells(
        read_bytes(path, limits.DATA_BYTES) if data is None else data, path, sheet, names
    )
    lines = [number for number, row in enumerate(cells.rows, 1) if row]
    if not lines:
        raise InputError(str(path), "is empty. Check that it is the right file.")
    rows = [cells.rows[number - 1] for number in lines]
    start, has_header = _find_top(rows, lines, names)
    rows, lines = rows[start:], lines[start:]
    while len(rows[0]) > 1 and not any(row[0] for row in rows):  # an empty margin
        rows = [row[1:] for row in rows]
    header = rows[0] if has_header else None
    rows, lines = rows[has_header:], lines[has_header:]
    if not rows:
        raise InputError(str(path), "has a header and no rows under it. Add the data.")
    if header and max(map(len, rows)) > len(header):
        row = next(i for i, row in enumerate(rows) if len(row) > len(header))
        raise InputError(
            f"{path}, row {lines[row]}",
            f"has {len(rows[row])} cells, and the header has {len(header)}. Name every column; "
            "with decimal commas, separate the cells by semicolons.",
        )
    ends = [*lines, len(cells.rows) + 1] if cells.separator == WORKBOOK else lines
    gaps = [above + 1 for above, below in pairwise(ends) if below > above + 1]
    double_spaced = len(gaps) == len(lines) - 1 > 1
    return Sheet(path, header, rows, lines, [] if double_spaced else gaps, cells.separator)


def _find_top(rows: list[list[str]], lines: list[int], names: frozenset[str]) -> tuple[int, bool]:
    """The first row of the table, and whether it is a header."""
    top = rows[:_TITLE_ROWS]
    hits = [sum(folded(cell) in names and not looks_numeric(cell) for cell in row) for row in top]
    if max(hits):
        return hits.index(max(hits)), True
    body = rows[len(rows) // 2 :][:200]
    width = Counter(map(len, body)).most_common(1)[0][0]
    numeric = [
        2 * sum(column < len(row) and looks_numeric(row[column]) for row in body) > len(body)
        for column in range(width)
    ]

    def is_heading(row: list[str]) -> bool:
        cells = [cell for cell, number in zip(row, numeric, strict=False) if number and cell]
        return bool(cells) and not looks_numeric(cells[0])

    start = 0
    while start + 1 < len(top):
        row = top[start]
        short = (
            len(row) < width
            and not looks_numeric(row[0])
            and (is_heading(top[start + 1]) or not any(map(looks_numeric, row)) or len(row) == 1)
        )
        apart = lines[start + 1] > lines[start] + 1 and is_heading(top[start + 1])
        uneven = len(row) > width and is_heading(top[start + 1])
        if not (short or apart or uneven):
            break
        start += 1
    return start, is_heading(rows[start]) or (len(rows) == 1 and not any(numeric))


def sheet_of(columns: Any, where: str) -> Sheet:
    """Columns by name, from Python. A two-dimensional one becomes NAME[0], NAME[1] and so on."""
    flat: dict[str, list[Any]] = {}
    for name in columns:
        try:
            values = np.atleast_1d(columns[name])
        except ValueError:
            raise InputError(
                where, f"the rows of {shown(name)} differ in length. Make them equal."
            ) from None
        if values.ndim == 1:
            flat[str(name)] = values.tolist()
        else:
            flat |= {f"{name}[{entry}]": column for entry, column in enumerate(values.T.tolist())}
    if len(lengths := set(map(len, flat.values()))) != 1 or 0 in lengths:
        raise InputError(
            where, f"has columns of the lengths {listed(lengths)}. Give equal, filled ones."
        )
    rows = [
        ["" if c is None or c != c else str(c) for c in row]
        for row in zip(*flat.values(), strict=True)
    ]
    return Sheet(Path(where), list(flat), rows, list(range(1, len(rows) + 1)), [], WORKBOOK)
