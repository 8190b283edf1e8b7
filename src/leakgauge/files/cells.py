"""Cut a text file or a workbook into rows of cells, all of them text."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, shown, suggest
from leakgauge.files.disk import decode
from leakgauge.files.numbers import looks_numeric
from leakgauge.numerics import label_of

WORKBOOK = ""
_NONE = "\0"
_PAIR = re.compile(r"^[ \t]*\((.*)\)[ \t]*\r?$", re.MULTILINE)
_ONE_NUMBER = re.compile(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?")
_FRACTION = re.compile(r"[+-]?\d+,0\d+.*|-0,\d.*")


@dataclass(frozen=True)
class Cells:
    """Row i of the file, counted from 1, is rows[i - 1], without its trailing empty cells."""

    rows: list[list[str]]
    separator: str


def read_cells(data: bytes, path: Path, sheet: str | None, wanted: frozenset[str]) -> Cells:
    """`wanted` holds the folded names of columns that the header should have."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return Cells(_workbook_rows(data, path, sheet), WORKBOOK)
    if sheet is not None:
        raise InputError(str(path), "has no sheets. Remove 'sheet', or use an .xlsx file.")
    text = decode(data, path)
    if max(map(text.count, ",;\t|\n")) > limits.TABLE_CELLS:
        raise _too_many_cells(path)
    if _PAIR.fullmatch(
        text[-2000:].rstrip().rpartition("\n")[2]
    ):  # LeakiEst's (secret, observation)
        text = _PAIR.sub(r"\1", re.sub(r"^//.*$", "", text, flags=re.MULTILINE))
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = _separator(text, path, wanted)
    if separator == " ":
        return Cells([line.split() for line in text.splitlines()], separator)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        return Cells([_trimmed(row) for row in reader], separator)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}", f"{error}. Look for a quote that is never closed."
        ) from None


def _trimmed(row: list[str]) -> list[str]:
    row = [cell.strip() for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def _separator(text: str, path: Path, wanted: frozenset[str]) -> str:
    lines = list(islice(filter(None, map(str.strip, io.StringIO(text[:2_000_000], None))), 200))
    body = lines[len(lines) // 2 :]
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in body]
    for separator in "\t;|":
        if 2 * sum(separator in line for line in unquoted) > len(body):
            return separator
    if (
        path.suffix.lower() == ".txt"
        and body
        and all(
            " " in line and looks_numeric(line.split()[-1]) and ", " not in line
            for line in unquoted
            if line
        )
        and any(unquoted)
        and not any(re.search(r"[^\d\s],|,[^\d\s]", line) for line in unquoted)
    ):
        return " "
    if not all(map(_ONE_NUMBER.fullmatch, body)) or "," not in "".join(body):
        return ","
    # Lines such as 0,5 are two whole numbers, or one with a decimal comma.
    numbers = [line for line in lines if _ONE_NUMBER.fullmatch(line)]
    above = lines[lines.index(numbers[0]) - 1] if lines[0] != numbers[0] else None
    if above is not None and "," in above and above.strip('"').casefold() not in wanted:
        return ","
    if above is not None and above.strip('"').casefold() in wanted:
        return _NONE
    if any(map(_FRACTION.fullmatch, numbers)) or Counter("," in n for n in numbers)[False] > 1:
        return _NONE
    if above is None:
        return ","
    raise InputError(
        str(path),
        f"{shown(numbers[0])} under {shown(above)} can be two numbers under a title, or one with a "
        "decimal comma. Remove the title, or write decimal points.",
    )


def _too_many_cells(path: Path) -> TooLargeError:
    return TooLargeError(str(path), f"has more cells than the limit of {limits.TABLE_CELLS:,}.")


def _workbook_rows(data: bytes, path: Path, name: str | None) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2 * limits.DATA_BYTES:
                raise _too_many_cells(path)
            for member in archive.namelist():  # calamine allocates the whole rectangle
                if (
                    member.startswith("xl/worksheets/")
                    and _area(archive.read(member)) > limits.TABLE_CELLS
                ):
                    raise _too_many_cells(path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is None:
            sheet = book.get_sheet_by_index(0)
        elif found := [
            s for s in book.sheet_names if s.strip().casefold() == name.strip().casefold()
        ]:
            sheet = book.get_sheet_by_name(found[0])
        else:
            raise InputError(
                str(path), f"has no sheet {shown(name)}. {suggest(name, book.sheet_names)}"
            )
        rows = sheet.to_python()
    except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError) as error:
        raise InputError(
            str(path), f"is not a readable workbook ({error}). Save it again as .xlsx or CSV."
        ) from None
    above: list[list[str]] = [[] for _ in range(sheet.start[0] if sheet.start else 0)]
    return above + [
        _trimmed([label_of(c) if type(c) is float else str(c) for c in row]) for row in rows
    ]


def _area(sheet_xml: bytes) -> int:
    columns, rows = 0, 0
    for cell in re.finditer(
        rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d{1,9})"[^>]*[^/>]?(?<!/)>', sheet_xml
    ):
        column = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(cell[1])))
        columns, rows = max(columns, column), max(rows, int(cell[2]))
    return columns * rows
