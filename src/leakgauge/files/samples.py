"""Pairs of a secret and an observation, from a table or from columns in Python."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge.caller import option
from leakgauge.errors import InputError, shown
from leakgauge.files.header import comes_again
from leakgauge.files.numbers import is_missing, is_name, looks_numeric
from leakgauge.files.sheet import Sheet, check_under_header, read_sheet, sheet_of
from leakgauge.numerics import Array, is_text

Column = str | int
SampleSource = str | os.PathLike[str] | Mapping[str, Any]
_FEW_CATEGORIES = 10
_DRESSED_NUMBER = re.compile(r"\W*\d+([.,]\d+)?(\W*| \w+|[mnµ]?s)")  # (1.5), 15%, 1.5 ms


@dataclass(frozen=True, eq=False)
class Samples:
    where: str
    name: str
    secret: Array
    observed: list[Array]


def read_samples(
    source: SampleSource, secret: Column, observed: Column | Sequence[Column] | None
) -> Samples:
    wanted = [observed] if isinstance(observed, str | int) else list(observed or ())
    sheet = _sheet(source, [secret, *wanted])
    own = sheet.column(secret)
    columns = [column for name in wanted for column in _columns(sheet, name)]
    columns = columns or [c for c in range(sheet.width) if c != own and not _is_index(sheet, c)]
    if own in columns or not columns:
        raise InputError(
            str(sheet.path),
            f"the observation must be columns other than the secret's, {sheet.name(own)}. "
            f"Name them with {option('observed')}.",
        )
    return Samples(
        where=str(sheet.path),
        name=sheet.header[own] if sheet.header else f"column {own + 1}",
        secret=sheet.labels(own),
        observed=[_observed(sheet, column) for column in dict.fromkeys(columns)],
    )


def _sheet(source: SampleSource, wanted: list[Column]) -> Sheet:
    if hasattr(source, "keys"):
        return sheet_of(source, "samples")
    if not isinstance(source, str | os.PathLike):
        raise InputError("samples", "must be a file, a DataFrame, or a dict of columns by name.")
    names = [part for name in wanted for part in (str(name), *re.split("[,:]", str(name)))]
    sheet = read_sheet(Path(source), names)
    if sheet.header is None and len(sheet.rows) > 1 and _starts_with_names(sheet):
        sheet = sheet.under_first_row()
        check_under_header(sheet)
    return sheet


def _starts_with_names(sheet: Sheet) -> bool:
    """A first row is a header if its words never come again, and any numbers count channels."""
    first, second = sheet.rows[:2]
    words = [column for column, cell in enumerate(first) if cell and not looks_numeric(cell)]
    if not words or any(comes_again(sheet.rows, first, column) for column in words):
        return False
    numbers = list(filter(looks_numeric, first))
    counted = [[str(n + start) for n in range(len(numbers))] for start in (0, 1)]
    is_header = not numbers or (len(numbers) > 2 and numbers in counted)
    if is_header and any(is_name(first[column]) for column in words):
        return True
    for column in words:
        if column < len(second) and looks_numeric(second[column]):
            raise InputError(
                sheet.place(0, column),
                f"{shown(first[column])} stands above numbers, in a row that also reads as data. "
                "Correct it; or, if the row is the header, give the secret's column by name.",
            )
    return False


def _is_index(sheet: Sheet, column: int) -> bool:
    """The row numbers that pandas and R save give away a secret that the rows are sorted by."""
    return column == 0 and sheet.header is not None and sheet.header[0] in ("", "Unnamed: 0")


def _columns(sheet: Sheet, name: Column) -> list[int]:
    """One column, a list with commas, a range FIRST:LAST, or all channels of a vector."""
    if not isinstance(name, str) or sheet.find(name) is not None:
        return [sheet.column(name)]
    if "," in name:
        return [column for part in name.split(",") for column in _columns(sheet, part)]
    if ":" in name:
        first, last = (sheet.column(end) for end in name.split(":", 1))
        if last < first:
            raise InputError("observed", f"{shown(name)} runs backwards. Write FIRST:LAST.")
        return list(range(first, last + 1))
    return sheet.channels(name) or [sheet.column(name)]


def _observed(sheet: Sheet, column: int) -> Array:
    """A NaN among numbers, or any word among many different ones, is a fault, not a category."""
    values = sheet.labels(column)
    if not is_text(values):
        return values
    distinct = set(values.tolist())
    if all(re.fullmatch(r"-?[0-9]{1,40}", cell) for cell in distinct):  # too long for a float
        start = min(map(int, distinct))
        return np.array([int(cell) - start for cell in values.tolist()], float)
    words = [cell for cell in distinct if not looks_numeric(cell)]
    numbers = len(distinct) - len(words)
    has_gaps = numbers > len(words) and all(map(is_missing, words))
    numbers += sum(bool(_DRESSED_NUMBER.fullmatch(word)) for word in words)
    is_measured = numbers > max(_FEW_CATEGORIES, len(distinct) / 2)
    return sheet.numbers(column) if has_gaps or is_measured else values
