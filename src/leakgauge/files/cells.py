"""Cut a text file or a workbook into rows of cells, all of them text."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from leakgauge.errors import InputError
from leakgauge.files.disk import check_cells, decode
from leakgauge.files.layout import Layout
from leakgauge.files.separator import Columns, find_separator

TABLE_TYPES = (".csv", ".tsv", ".txt", ".xlsx")
WORKBOOK = ""
EMPTY_CELL = "the cell is empty. Fill it in, or remove the row."
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".npy", ".parquet", ".json", ".gz", ".zip")
_DECLARED_SEPARATOR = re.compile(r'"?sep=([^"\n])"?(?=\n)')  # Excel's hint, on the first line
# How pandas saves a NaN in a single column. Above a word, it only sets off a title.
_LONE_EMPTY_CELL = re.compile(r'(?m)^""$(?![\n"]{0,12}[^\W\d])')

Row = tuple[str, ...]
"""Unlike a list, a tuple of texts is soon left alone by the garbage collector."""


@dataclass(frozen=True)
class Cells:
    """`rows` have no trailing empty cells, and the first of them is row `first` of the file.

    `valueless` gives a workbook's errors and unsaved formulas, by row of the file and column.
    """

    rows: list[Row]
    separator: str
    first: int
    doubts: list[str] = field(default_factory=list)
    valueless: list[tuple[int, int]] = field(default_factory=list)


def read_cells(
    data: bytes,
    path: Path,
    layout: Layout,
    sheet: str | None,
    is_wanted: Callable[[str], bool],
    columns: Columns,
) -> Cells:
    """`is_wanted` tells the names of the columns that the header should have."""
    suffix, skip = path.suffix.lower(), int(layout.skip or 0)
    if suffix in (".xlsx", ".xlsm"):
        from leakgauge.files.workbook import read_workbook

        layout.check_unused(path, "a workbook", ("separator",))
        first, found, valueless = read_workbook(data, path, sheet, is_wanted, layout.decimal)
        rows = list(map(_trimmed, found[max(0, skip + 1 - first) :]))
        valueless = [place for place in valueless if place[0] > skip]
        return Cells(rows, WORKBOOK, max(first, skip + 1), valueless=valueless)
    if suffix in _OTHER_FORMATS:
        raise InputError(path, "is of a type that is not read here. Save it as CSV or .xlsx.")
    if sheet is not None:
        raise InputError(path, "has no sheets. Remove 'sheet', or use an .xlsx file.")
    text = decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
    separator, doubts = layout.delimiter, list[str]()
    if declared := _DECLARED_SEPARATOR.match(text):
        text, separator = text[declared.end() :], separator or declared[1]
    text = "".join(text.split("\n", skip)[skip:])
    if separator is None:
        separator, doubts = find_separator(text, path, layout, is_wanted, columns)
    if separator == " ":
        text = _unaligned(text, bool(layout.header))
    rows = _without_brackets(_split(text, separator, path, skip), path, skip)
    return Cells(rows, separator, skip + 1, doubts)


def _unaligned(text: str, has_header: bool) -> str:
    """Comments go, since their words would pass for a header, unless one of them has to be it."""
    text = re.sub("  +", " ", text)
    return re.sub(r"(?m)^# ", "#", text) if has_header else re.sub(r"(?m)^#.*", "", text)


def _split(text: str, separator: str, path: Path, skip: int) -> list[Row]:
    check_cells(path, text.count(separator) + text.count("\n"))
    if empty := _LONE_EMPTY_CELL.search(text):
        row = skip + text.count("\n", 0, empty.start()) + 1
        raise InputError(f"{path}, row {row}, column 1", EMPTY_CELL)
    # The added empty line comes back as an empty row, unless an open quote swallows it.
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    try:
        rows.extend(map(_trimmed, reader))
    except csv.Error:
        raise _open_quote(path, skip + len(rows) + 1) from None
    if rows[-1]:
        raise _open_quote(path, skip + len(rows))
    return rows


def _open_quote(path: Path, row: int) -> InputError:
    return InputError(
        f"{path}, row {row}",
        "has a cell that does not end. Look for a quote that is never closed.",
    )


def _trimmed(cells: list[str]) -> Row:
    row = tuple(map(str.strip, cells))
    end = len(row)
    while end and not row[end - 1]:
        end -= 1
    return row[:end]


def _is_pair(row: Row) -> bool:
    return len(row) > 1 and row[0].startswith("(") and row[-1].endswith(")")


def _is_comment(row: Row) -> bool:
    return not row or row[0].startswith("//")


def _without_brackets(rows: list[Row], path: Path, skip: int) -> list[Row]:
    """LeakiEst's files have lines of (secret, observation), and comments after //."""
    sample = [row for row in rows[:400] if not _is_comment(row)]
    if 2 * sum(map(_is_pair, sample)) <= len(sample):
        return rows
    bare: list[Row] = []
    for number, row in enumerate(rows, skip + 1):
        if _is_pair(row):
            inner = [row[0][1:], *row[1:-1], row[-1][:-1]]
            bare.append(tuple(cell.strip(' \t"') for cell in inner))
        elif _is_comment(row):
            bare.append(())
        elif row[0].startswith("(") or (len(row) > 1 and row[-1].endswith(")")):
            raise InputError(
                f"{path}, row {number}", "is not a whole (secret, observation) line. Complete it."
            )
        else:
            bare.append(row)
    return bare
