"""Pairs of a secret and an observation, from a table or from columns in Python."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.caller import argument, option
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.files import doubts
from leakgauge.files.header import comes_again, counts_up
from leakgauge.files.layout import Layout
from leakgauge.files.numbers import (
    is_missing,
    is_name,
    long_integers,
    looks_numeric,
    numeric_labels,
)
from leakgauge.files.sheet import Sheet
from leakgauge.files.sheet_columns import sheet_of
from leakgauge.files.sheet_file import read_sheet
from leakgauge.files.wide import may_be_wide, stacked
from leakgauge.numerics import Values, is_text

Column = str | int
SampleSource = str | os.PathLike[str] | Mapping[str, Any]
_GUESSED = Layout()
_FEW_CATEGORIES = 10
_DRESSED_NUMBER = re.compile(r"\W*\d+([.,]\d+)?(\W*| \w+|[mnµ]?s)")  # (1.5), 15%, 1.5 ms


@dataclass(frozen=True, eq=False)
class Samples:
    """`in_order` says that the order of the rows is that of the file's runs."""

    where: str
    name: str
    secret: Values
    observed: list[Values]
    warnings: tuple[str, ...] = ()
    in_order: bool = True


def read_samples(
    source: SampleSource,
    secret: Column | None,
    observed: Column | Sequence[Column] | None,
    layout: Layout = _GUESSED,
    wide: bool = False,
    binned: bool = False,
) -> Samples:
    """With `wide`, each column is a class. `binned` says that the secret is to be cut into bins."""
    wanted = [observed] if isinstance(observed, str | int) else list(observed or ())
    if wide:
        if secret is not None or binned:
            extra = option("secret" if secret is not None else "bins")
            raise InputError(
                argument("wide"),
                f"takes each column as a class, so {extra} does not apply. Drop one of the two.",
            )
        return _wide_samples(_sheet(source, wanted, layout, wide), wanted)
    if secret is None:
        raise InputError(
            argument("secret"),
            f"is missing. Name the secret's column with {option('secret')}. {_wide_advice()}",
        )
    sheet = _sheet(source, [secret, *wanted], layout, wide)
    try:
        samples = _long_samples(sheet, secret, wanted)
    except InputError as error:
        every = _others(sheet, None)
        if isinstance(error, TooLargeError) or not every[1:] or not may_be_wide(sheet, *every):
            raise
        raise InputError(error.where, f"{error.message} {_wide_advice()}") from None
    own = sheet.column(secret)
    if may_be_wide(sheet, own, *_others(sheet, own)):
        return _pointed_to_wide(samples, binned)
    return samples


def _long_samples(sheet: Sheet, secret: Column, wanted: list[Column]) -> Samples:
    own = sheet.column(secret)
    columns = _chosen(sheet, wanted, own)
    if own in columns or not columns:
        raise InputError(
            sheet.path,
            f"the observation must be columns other than the secret's, {sheet.name(own)}. "
            f"Name them with {option('observed')}.",
        )
    secrets, observed = sheet.labels(own), [_observed(sheet, column) for column in columns]
    warnings = [*sheet.doubts, *doubts.of_top(sheet)]
    if is_text(secrets):
        is_guessed = sheet.header is None and sheet.layout.header is None
        if is_guessed and not comes_again(sheet.rows, sheet.rows[0], own):
            warnings.append(doubts.about_header(sheet))
        warnings += doubts.of_labels(sheet, own, "secret")
    name = sheet.header[own] if sheet.header else f"column {own + 1}"
    return Samples(str(sheet.path), name, secrets, observed, tuple(warnings))


def _wide_samples(sheet: Sheet, wanted: list[Column]) -> Samples:
    classes, readings, warnings = stacked(sheet, _chosen(sheet, wanted, None), bool(wanted))
    warnings = [*sheet.doubts, *doubts.of_top(sheet), *warnings]
    return Samples(str(sheet.path), "column", classes, [readings], tuple(warnings), in_order=False)


def _wide_advice() -> str:
    return f"If each column holds the readings of one class, give {option('wide', True)} instead."


def _pointed_to_wide(samples: Samples, binned: bool) -> Samples:
    """With one column of timings as the secret of another, no leak would be found."""
    levels, rows = len(np.unique(samples.secret)), len(samples.secret)
    where = f"{samples.where}, secret {shown(samples.name)}"
    if levels == 1:
        raise InputError(where, f"has a single value, so nothing can leak. {_wide_advice()}")
    if not binned and not are_learnable(levels, rows):
        raise InputError(
            where,
            f"has {levels:,} values in {rows:,} rows, too many to learn. {_wide_advice()} "
            f"If it is the secret, cut it, as with {option('bins', 8)}.",
        )
    doubt = f"{where}: its values are like those of the readings. {_wide_advice()}"
    return replace(samples, warnings=(doubt, *samples.warnings))


def are_learnable(levels: int, rows: int) -> bool:
    """Whether a secret has few enough values for this many runs."""
    return levels <= min(limits.SECRET_VALUES, 0.6 * rows)


def _sheet(source: SampleSource, wanted: list[Column], layout: Layout, wide: bool) -> Sheet:
    if hasattr(source, "keys"):
        return sheet_of(source, "samples", layout, uneven=wide)
    if not isinstance(source, str | os.PathLike):
        raise InputError("samples", "must be a file, a DataFrame, or a dict of columns by name.")
    names = [part for name in wanted for part in (str(name), *re.split("[,:]", str(name)))]
    sheet = read_sheet(Path(source), layout, names, columns="uneven" if wide else "several")
    is_open = sheet.header is None and layout.header is None and len(sheet.rows) > 1
    return sheet.under_first_row() if is_open and _starts_with_names(sheet) else sheet


def _starts_with_names(sheet: Sheet) -> bool:
    """A first row is a header if its words never come again, and any numbers count channels."""
    (first, second), say = sheet.rows[:2], sheet.layout.say
    words = [column for column, cell in enumerate(first) if cell and not looks_numeric(cell)]
    if not words or any(comes_again(sheet.rows, first, column) for column in words):
        return False
    numbers = list(filter(looks_numeric, first))
    is_header = not numbers or (len(numbers) > 2 and counts_up(numeric_labels(numbers)))
    if is_header and any(is_name(first[column]) for column in words):
        return True
    for column in words:
        if column < len(second) and looks_numeric(second[column]):
            raise InputError(
                sheet.place(0, column),
                f"{shown(first[column])} stands above numbers, in a row that also reads as data. "
                f"Correct it. If the row is the header, give {say('header', True)}; pass over "
                f"settings with {say('skip', None)}.",
            )
    return False


def _chosen(sheet: Sheet, wanted: list[Column], secret: int | None) -> list[int]:
    if wanted:
        return list(dict.fromkeys(column for name in wanted for column in _columns(sheet, name)))
    sheet.check_complete()
    return _others(sheet, secret)


def _others(sheet: Sheet, secret: int | None) -> list[int]:
    return [c for c in range(sheet.width) if c != secret and not _is_index(sheet, c)]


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


def _observed(sheet: Sheet, column: int) -> Values:
    """A NaN among numbers, or any word among many different ones, is a fault, not a category."""
    values = sheet.labels(column)
    if not is_text(values):
        return values
    if (whole := long_integers(values.tolist())) is not None:
        return whole
    distinct = set(values.tolist())
    words = [cell for cell in distinct if not looks_numeric(cell)]
    numbers = len(distinct) - len(words)
    has_gaps = numbers > len(words) and all(map(is_missing, words))
    numbers += sum(bool(_DRESSED_NUMBER.fullmatch(word)) for word in words)
    is_measured = numbers > max(_FEW_CATEGORIES, len(distinct) / 2)
    return sheet.numbers(column) if has_gaps or is_measured else values
