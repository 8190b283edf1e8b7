"""Read one sheet of an .xlsx workbook as rows of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from leakgauge import limits
from leakgauge.errors import InputError, shown, suggest
from leakgauge.files.disk import check_cells, check_size
from leakgauge.files.numbers import looks_numeric
from leakgauge.numerics import label_of

# A cell that is only formatted closes its own tag, and takes no room.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,10})"[^<>/]*>')
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_workbook(
    data: bytes, path: Path, name: str | None, is_wanted: Callable[[str], bool]
) -> tuple[int, list[list[str]]]:
    """The number of the first row in use, and the rows from there on."""
    try:
        _check_extent(data, path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _first_sheet(book, path, is_wanted) if name is None else _named(book, path, name)
        return (sheet.start[0] + 1 if sheet.start else 1), _rows(sheet)
    except InputError:
        raise
    except (CalamineError, *_ZIP_FAULTS) as error:
        raise InputError(
            str(path), f"is not a readable workbook ({error}). Save it again as .xlsx or CSV."
        ) from None


def _rows(sheet: CalamineSheet, most: int | None = None) -> list[list[str]]:
    return [
        [label_of(cell) if type(cell) is float else str(cell) for cell in row]
        for row in sheet.to_python(nrows=most)
    ]


def _named(book: CalamineWorkbook, path: Path, name: str) -> CalamineSheet:
    for known in book.sheet_names:
        if known.strip().casefold() == name.strip().casefold():
            return book.get_sheet_by_name(known)
    raise InputError(str(path), f"has no sheet {shown(name)}. {suggest(name, book.sheet_names)}")


def _first_sheet(
    book: CalamineWorkbook, path: Path, is_wanted: Callable[[str], bool]
) -> CalamineSheet:
    """Hidden sheets, and a cover sheet with one column of prose, are passed over."""
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name)
            cells = (cell.strip() for row in _rows(sheet, 100) for cell in row)
            if sheet.width > 1 or any(looks_numeric(cell) or is_wanted(cell) for cell in cells):
                return sheet
    raise InputError(str(path), "has no visible sheet with a table. Add the data.")


def _check_extent(data: bytes, path: Path) -> None:
    """A small workbook can unpack to a huge one, and calamine allocates a sheet's rectangle."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(path, sum(part.file_size for part in archive.infolist()), limits.DATA_BYTES)
        for part in archive.namelist():
            if part.startswith("xl/worksheets/"):
                check_cells(path, _area(archive.read(part)))


def _area(sheet_xml: bytes) -> int:
    """Rows times columns, from A1 to the furthest filled cell."""
    columns, rows = set(), set()
    for cell in _FILLED_CELL.finditer(sheet_xml):
        columns.add(cell[1])
        rows.add(cell[2])
    return max(map(_column_number, columns), default=0) * max(map(int, rows), default=0)


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
