"""Read one sheet of an .xlsx workbook as rows of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.parsers.expat import ExpatError

import python_calamine as calamine
from python_calamine import CalamineSheet, CalamineWorkbook

from leakgauge import limits
from leakgauge.errors import InputError, shown, suggest
from leakgauge.files.disk import check_cells, check_size
from leakgauge.files.numbers import looks_numeric, marks_of
from leakgauge.files.valueless import Place, column_number, valueless_cells
from leakgauge.numerics import label_of

# A cell that is only formatted closes its own tag, and takes no room.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,10})"[^<>/]*>')
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_XML_FAULTS = (ExpatError, SyntaxError, LookupError)


def read_workbook(
    data: bytes, path: Path, name: str | None, is_wanted: Callable[[str], bool], mark: str | None
) -> tuple[int, list[list[str]], list[Place]]:
    """The number of the first row in use, the rows from there on, and the cells with no value."""
    try:
        _check_extent(data, path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _first(book, data, path, is_wanted) if name is None else _named(book, path, name)
        top, left = sheet.start or (0, 0)
        valueless = [(row, column - left) for row, column in valueless_cells(data, sheet.name)]
        return top + 1, _rows(sheet, mark), valueless
    except InputError:
        raise
    except (calamine.CalamineError, *_ZIP_FAULTS, *_XML_FAULTS) as error:
        raise InputError(
            path, f"is not a readable workbook ({error}). Save it again as .xlsx or CSV."
        ) from None


def _rows(sheet: CalamineSheet, mark: str | None, most: int | None = None) -> list[list[str]]:
    """True numbers get the decimal mark of those stored as text, lest 1.234 be read as 1234."""
    try:
        rows = sheet.to_python(nrows=most)
    except BaseException as error:  # calamine's panic is no Exception, and cannot be imported
        if type(error).__name__ not in ("PanicException", "OverflowError"):
            raise
        raise ValueError("a number is too large for its cell's date or time format") from None
    with_comma = {
        column
        for row in rows
        for column, cell in enumerate(row)
        if isinstance(cell, str) and "," in cell and marks_of(cell.strip()) == {","}
    }
    marks = [mark or ("," if c in with_comma else ".") for c in range(sheet.width)]
    return [
        [
            label_of(cell).replace(".", own) if type(cell) is float else str(cell)
            for cell, own in zip(row, marks, strict=True)
        ]
        for row in rows
    ]


def _named(book: CalamineWorkbook, path: Path, name: str) -> CalamineSheet:
    for known in book.sheet_names:
        if known.strip().casefold() == name.strip().casefold():
            return book.get_sheet_by_name(known)
    raise InputError(path, f"has no sheet {shown(name)}. {suggest(name, book.sheet_names)}")


def _first(
    book: CalamineWorkbook, data: bytes, path: Path, is_wanted: Callable[[str], bool]
) -> CalamineSheet:
    """Hidden sheets, and a cover sheet with one column of prose, are passed over."""
    wanted = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    for about in book.sheets_metadata:
        if (about.typ, about.visible) == wanted:
            sheet = book.get_sheet_by_name(about.name)
            cells = (cell.strip() for row in _rows(sheet, None, 100) for cell in row)
            if sheet.width > 1 or any(looks_numeric(cell) or is_wanted(cell) for cell in cells):
                return sheet
            if len(valueless_cells(data, about.name)) > 1:
                return sheet
    raise InputError(path, "has no visible sheet with a table. Add the data.")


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
        columns.add(cell[1].decode())
        rows.add(cell[2])
    return max(map(column_number, columns), default=0) * max(map(int, rows), default=0)
