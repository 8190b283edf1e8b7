"""Find the table in a text file or a workbook."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.files.cells import Cells, Row, read_cells
from leakgauge.files.disk import read_bytes
from leakgauge.files.header import find_top
from leakgauge.files.layout import Layout
from leakgauge.files.numbers import MARKS, looks_numeric, parsed
from leakgauge.files.separator import Columns
from leakgauge.files.sheet import NO_VALUE, Sheet, folded
from leakgauge.numerics import Floats

_TOTAL = re.compile(r"(grand)?totals?:?|sum(me)?:?|gesamt:?")


def read_sheet(
    path: Path,
    layout: Layout,
    wanted: Iterable[str] = (),
    sheet: str | None = None,
    data: bytes | None = None,
    columns: Columns = "any",
) -> Sheet:
    """`wanted` names columns that the caller will look for, which settles where the header is."""
    names = {folded(name) for name in wanted if name.strip() and not looks_numeric(name.strip())}

    def is_wanted(cell: str) -> bool:
        return folded(cell) in names

    if data is None:
        data = read_bytes(path, limits.DATA_BYTES)
    cells = read_cells(data, path, layout, sheet, is_wanted, columns)
    lines = [number for number, row in enumerate(cells.rows, cells.first) if row]
    if not lines:
        raise _empty(path, layout, cells)
    rows, margin = _without_margin(list(filter(None, cells.rows)))
    top, has_header = find_top(rows, lines, is_wanted, titled=layout.skip is None)
    table, indent = _without_margin(rows[top:])
    valueless: dict[int, list[int]] = {}
    for line, column in cells.valueless:
        valueless.setdefault(column - margin - indent, []).append(line)
    found = Sheet(
        path=path,
        header=None,
        rows=table,
        lines=lines[top:],
        gaps=_gaps(lines[top:]),
        separator=cells.separator,
        layout=layout,
        top=lines[top],
        titles=list(zip(lines[:top], rows[:top], strict=True)),
        is_named=has_header and any(map(is_wanted, table[0])),
        valueless=valueless,
        doubts=cells.doubts,
    )
    if has_header if layout.header is None else layout.header:
        found = found.under_first_row()
    _check_no_totals(found)
    return found


def _empty(path: Path, layout: Layout, cells: Cells) -> InputError:
    if cells.valueless:
        return InputError(f"{path}, row {cells.valueless[0][0]}", f"{NO_VALUE}.")
    if layout.skip:
        return InputError(path, f"is empty after {layout.say('skip', layout.skip)}. Lower it.")
    return InputError(path, "is empty. Check that it is the right file.")


def _without_margin(rows: list[Row]) -> tuple[list[Row], int]:
    if any(row[0] for row in rows):
        return rows, 0
    margin = min(next((c for c, cell in enumerate(row) if cell), 0) for row in rows)
    return [row[margin:] for row in rows], margin


def _gaps(lines: list[int]) -> list[int]:
    """The first row of each run of empty ones in the table."""
    if len(lines) > 2 and all(below - above == 2 for above, below in pairwise(lines)):
        return []  # double spacing, as Python's csv module writes on Windows
    return [above + 1 for above, below in pairwise(lines) if below > above + 1]


def _check_no_totals(sheet: Sheet) -> None:
    """A last row that is called a total, and adds up a column, would pass for data."""
    last = sheet.rows[-1]
    is_called_so = any(_TOTAL.fullmatch(folded(cell)) for cell in last)
    lacks_label = not last[0] and all(row[0] for row in sheet.rows[:-1])
    if len(sheet.rows) < 3 or not (is_called_so or lacks_label):
        return
    columns = ([row[c] for row in sheet.rows if c < len(row)] for c in range(len(last)))
    if not any(_ends_in_its_sum(parsed(cells, mark)) for cells in columns for mark in MARKS):
        return
    if is_called_so:
        raise InputError(
            sheet.place(-1),
            "holds the totals of the rows above. Remove it; or, if it is data, rename it.",
        )
    sheet.doubts.append(
        f"{sheet.place(-1)}: has no label and adds up the rows above, and was read as data. "
        "If it is their total, remove it; if not, fill in its first cell."
    )


def _ends_in_its_sum(values: Floats | None) -> bool:
    if values is None or not values[-1]:
        return False
    return math.isclose(sum(values[:-1].tolist()), values[-1], rel_tol=1e-3)
