"""Pairs of a secret and an observation, from a table or from columns in Python."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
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
    secret_names: list[str]
    secrets: list[Values]
    observed_names: list[str]
    observed: list[Values]
    warnings: tuple[str, ...] = ()
    in_order: bool = True
    if_no_leak: tuple[str, ...] = ()
    """Warnings for when none is found."""

    @property
    def name(self) -> str:
        return ", ".join(self.secret_names)

    @property
    def secret(self) -> Values:
        """Where it is a single column."""
        (only,) = self.secrets
        return only


def read_samples(
    source: SampleSource,
    secret: Column | Sequence[Column] | None,
    observed: Column | Sequence[Column] | None,
    layout: Layout = _GUESSED,
    wide: bool = False,
    binned: bool = False,
) -> Samples:
    """With `wide`, each column is a class. `binned` says that the secret is to be cut into bins."""
    hidden, wanted = _listed(secret), _listed(observed)
    if wide:
        if hidden or binned:
            extra = option("secret" if hidden else "bins")
            raise InputError(
                argument("wide"),
                f"takes each column as a class, so {extra} does not apply. Drop one of the two.",
            )
        return _wide_samples(_sheet(source, wanted, layout, wide), wanted)
    if not hidden:
        raise InputError(
            argument("secret"),
            f"is missing. Name the secret's column with {option('secret')}. {_wide_advice()}",
        )
    sheet = _sheet(source, [*hidden, *wanted], layout, wide)
    own: list[int] = []
    try:
        own = _named(sheet, hidden, "secret")
        samples = _long_samples(sheet, own, wanted)
    except InputError as error:
        every = _others(sheet, [])
        is_plain = isinstance(error, TooLargeError) or len(own) > 1 or len(every) < 2
        if is_plain or not may_be_wide(sheet, *every):
            raise
        raise InputError(error.where, f"{error.message} {_wide_advice()}") from None
    if len(own) == 1 and may_be_wide(sheet, *own, *_others(sheet, own)):
        return _pointed_to_wide(samples, binned)
    return samples


def _listed(columns: Column | Sequence[Column] | None) -> list[Column]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return list(columns)
    return [] if columns is None else [columns]


def _long_samples(sheet: Sheet, own: list[int], wanted: list[Column]) -> Samples:
    if len(own) > limits.SECRET_COLUMNS:
        raise TooLargeError(
            argument("secret"),
            f"names {len(own):,} columns, and the limit is {limits.SECRET_COLUMNS}. "
            "Take them in parts.",
        )
    columns = _chosen(sheet, wanted, own)
    if {*own} & {*columns} or not columns:
        raise InputError(
            sheet.path,
            "the observation must be columns other than the secret's, "
            f"{', '.join(map(sheet.name, own))}. Name them with {option('observed')}.",
        )
    secrets = [_secret(sheet, column, len(own) == 1) for column in own]
    observed = [_observed(sheet, column) for column in columns]
    warnings = [*sheet.doubts, *doubts.of_top(sheet)]
    for column in (c for c, values in zip(own, secrets, strict=True) if is_text(values)):
        is_guessed = sheet.header is None and sheet.layout.header is None
        if is_guessed and not comes_again(sheet.rows, sheet.rows[0], column):
            warnings.append(doubts.about_header(sheet))
        warnings += doubts.of_labels(sheet, column, "secret")
    names = [sheet.header[c] if sheet.header else f"column {c + 1}" for c in own]
    once = tuple(dict.fromkeys(warnings))
    return Samples(str(sheet.path), names, secrets, _keys(sheet, columns), observed, once)


def _keys(sheet: Sheet, columns: list[int]) -> list[str]:
    """Each column's name, or its number where it has no name of its own."""
    header = sheet.header or [""] * sheet.width
    uses, keys = Counter(header), []
    for column in columns:
        key = header[column]
        if not key or uses[key] > 1:
            key = str(column + 1)
            while key in uses:
                key = f"column {key}"
        keys.append(key)
    return keys


def _wide_samples(sheet: Sheet, wanted: list[Column]) -> Samples:
    classes, readings, warnings = stacked(sheet, _chosen(sheet, wanted, []), bool(wanted))
    every = (*sheet.doubts, *doubts.of_top(sheet), *warnings)
    return Samples(str(sheet.path), ["column"], [classes], ["reading"], [readings], every, False)


def _wide_advice() -> str:
    return f"If each column holds the readings of one class, give {option('wide', True)} instead."


def _pointed_to_wide(samples: Samples, binned: bool) -> Samples:
    """With one column of timings as the secret of another, no leak would be found."""
    levels, rows = len(np.unique(samples.secret)), len(samples.secret)
    where = f"{samples.where}, secret {shown(samples.name)}"
    if levels == 1:
        raise InputError(where, f"has a single value, so nothing can leak. {_wide_advice()}")
    doubt = f"{where}: its values are like those of the readings. {_wide_advice()}"
    if not binned and not are_learnable(levels, rows):
        return replace(samples, if_no_leak=(doubt,))  # as most continuous secrets are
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


def _chosen(sheet: Sheet, wanted: list[Column], secret: list[int]) -> list[int]:
    if wanted:
        return _named(sheet, wanted, "observed")
    sheet.check_complete()
    return _others(sheet, secret)


def _named(sheet: Sheet, wanted: list[Column], role: str) -> list[int]:
    return list(dict.fromkeys(column for name in wanted for column in _columns(sheet, name, role)))


def _others(sheet: Sheet, secret: list[int]) -> list[int]:
    return [c for c in range(sheet.width) if c not in secret and not _is_index(sheet, c)]


def _is_index(sheet: Sheet, column: int) -> bool:
    """The row numbers that pandas and R save give away a secret that the rows are sorted by."""
    return column == 0 and sheet.header is not None and sheet.header[0] in ("", "Unnamed: 0")


def _columns(sheet: Sheet, name: Column, role: str) -> list[int]:
    """One column, a list with commas, a range FIRST:LAST, or all channels of a vector."""
    if not isinstance(name, str) or sheet.find(name) is not None:
        return [sheet.column(name)]
    if "," in name:
        return [column for part in name.split(",") for column in _columns(sheet, part, role)]
    if ":" in name:
        first, last = (sheet.column(end) for end in name.split(":", 1))
        if last < first:
            raise InputError(role, f"{shown(name)} runs backwards. Write FIRST:LAST.")
        return list(range(first, last + 1))
    return sheet.channels(name) or [sheet.column(name)]


def _secret(sheet: Sheet, column: int, is_alone: bool) -> Values:
    """A lone column of few values may mix words and numbers. Any other is read as a reading is."""
    values = sheet.labels(column)
    if not is_text(values) or (is_alone and are_learnable(len(np.unique(values)), len(values))):
        return values
    return _observed(sheet, column)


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
