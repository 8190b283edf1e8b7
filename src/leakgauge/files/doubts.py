"""Warnings for a table that can be read in a second way. None of them changes the reading."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from leakgauge.errors import listed, shown
from leakgauge.files.cells import Row
from leakgauge.files.header import SAMPLE_ROWS, Body, comes_again, towers_over
from leakgauge.files.numbers import is_name, looks_numeric, numeric_labels
from leakgauge.files.sheet import Sheet, folded

_NEARLY_A_NUMBER = re.compile(r"\W*\d|[OoIl][.,]\d")  # 12 ms, <5, O.5
_FEWEST_CHANNELS = 3


def of_top(sheet: Sheet) -> Iterator[str]:
    """Was data taken for a title or a header, or a header for data?"""
    layout, body = sheet.layout, Body.of(sheet.rows)
    if lost := next((line for line, row in sheet.titles if _fits(row, line, sheet, body)), None):
        yield (
            f"{sheet.path}, row {lost}: was passed over as a title, and may belong to the table. "
            f"If it is a title, give {layout.say('skip', sheet.top - 1)}; if not, "
            f"{layout.say('skip', lost - 1)}."
        )
    if layout.header is None and not sheet.is_named:
        if sheet.header is None and _labels_columns(sheet):
            yield about_header(sheet)
        elif sheet.header is not None and sheet.header[0]:
            names = body.above_numbers(sheet.header)
            if not names or not all(is_name(n) and not _NEARLY_A_NUMBER.match(n) for n in names):
                yield about_header(sheet)


def about_header(sheet: Sheet) -> str:
    read, say = sheet.header is not None, sheet.layout.say
    kinds = ("data", "the header")
    return (
        f"{sheet.path}, row {sheet.top}: was read as {kinds[read]}, and may be {kinds[not read]}. "
        f"If it is {kinds[read]}, give {say('header', read)}; if not, {say('header', not read)}. "
        f"If it is neither, give {say('skip', sheet.top)}."
    )


def _fits(row: Row, line: int, sheet: Sheet, body: Body) -> bool:
    """Whether a title is like a row of the table, perhaps with its numbers missing."""
    if sheet.layout.header and sheet.header and all(map(looks_numeric, sheet.header)):
        return line == sheet.top - 1  # the header that was meant may have passed for a title
    if sheet.header is not None:
        sample = sheet.rows[:SAMPLE_ROWS]
        return len(row) == sheet.width and all(
            looks_numeric(cell) or comes_again(sample, row, c) for c, cell in enumerate(row)
        )
    may_be_a_row = 0 not in body.numeric and len(row) <= sheet.width and not row[0].startswith("#")
    return line == sheet.top - 1 and may_be_a_row


def _labels_columns(sheet: Sheet) -> bool:
    """Rising whole numbers such as 0, 1, 2, above numbers of another kind."""
    first, below = sheet.rows[0], sheet.rows[1:SAMPLE_ROWS]
    labels = numeric_labels(first) if below and all(map(str.isdecimal, first)) else None
    if labels is None or (np.diff(labels) <= 0).any():
        return False
    if len(labels) == 1 and labels[0]:
        return False
    as_pandas_counts = len(labels) > 2 and labels[-1] == len(labels) - 1
    over_fractions = not any(cell.isdecimal() for row in below for cell in row)
    return as_pandas_counts or over_fractions or towers_over(labels, below)


def of_ends(sheet: Sheet) -> Iterator[str]:
    """Rows such as "Live Time,600" above or below the numbers would pass for channels."""
    body, rows, say = Body.of(sheet.rows), sheet.rows, sheet.layout.say
    numeric = [c for c in range(body.width) if _mostly_numbers(rows, c)]

    def has_words(row: Row) -> bool:
        return any(is_name(row[c]) for c in numeric if c < len(row))

    def is_stray(row: Row) -> bool:
        return has_words(row) or (sheet.header is None and len(row) != body.width)

    above, below = (sum(1 for _ in takewhile(is_stray, end)) for end in (rows, rows[::-1]))
    if sheet.layout.skip is None and 0 < above < len(rows):
        yield (
            f"{sheet.place(0)}: {listed(rows[0], 3)} was read as data, and is unlike the rows "
            f"below. If the data start at row {sheet.lines[above]}, give "
            f"{say('skip', sheet.lines[above] - 1)}; if here, {say('skip', sheet.top - 1)}."
        )
    is_said = sheet.layout.skip is not None and sheet.header is not None
    if below and len(rows) - below >= _FEWEST_CHANNELS and not is_said:
        yield (
            f"{sheet.place(-below)}: {listed(rows[-below], 3)} was read as data, and is unlike "
            "the rows above. If it is a note, remove it"
            + (f"; if not, give {say('skip', sheet.top - 1)}." if sheet.header else ".")
        )


def _mostly_numbers(rows: list[Row], column: int) -> bool:
    """Judged near the end, since settings may outnumber the channels."""
    found = sum(column < len(row) and looks_numeric(row[column]) for row in rows[-SAMPLE_ROWS:])
    return found >= _FEWEST_CHANNELS or 2 * found >= len(rows) > 1


def of_gaps(sheet: Sheet) -> Iterator[str]:
    """Where rows count by their position, an empty one may be a missing one."""
    if gaps := [gap for gap in sheet.gaps if gap > sheet.lines[0]]:
        yield (
            f"{sheet.path}: empty rows were skipped: {listed(gaps)}. If values are missing there, "
            "those below have moved up. Fill the rows in, or remove them."
        )


def of_labels(sheet: Sheet, column: int, what: str) -> Iterator[str]:
    """Labels that look alike and are kept apart, or that differ and are taken as one number."""
    typed, values = sheet.texts(column).tolist(), sheet.labels(column).tolist()
    is_text, seen = isinstance(values[0], str), dict[object, str]()
    for label, value in dict(zip(typed, values, strict=True)).items():
        other = seen.setdefault(_as_seen(label) if is_text else value, label)
        if other != label:
            fault = (
                f"differ only in case or spacing, and were taken as two {what}s. If they are one"
                if is_text
                else f"are the same number, and were taken as one {what}. If they are two, put a "
                "letter before each label; if not"
            )
            yield (
                f"{sheet.place(typed.index(label), column)}: {shown(label)} and {shown(other)} "
                f"{fault}, spell them alike."
            )
            return


def _as_seen(label: str) -> str:
    """Without case, spaces, or characters that show as nothing."""
    return "".join(c for c in folded(label) if unicodedata.category(c) != "Cf")
