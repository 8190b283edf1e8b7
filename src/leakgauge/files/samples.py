"""Pairs of a secret and an observation, from a table or from columns in Python."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from leakgauge.errors import InputError, shown
from leakgauge.files.numbers import looks_numeric
from leakgauge.files.sheet import Sheet, folded, read_sheet, sheet_of
from leakgauge.numerics import Array, is_text

Column = str | int
SampleSource = str | os.PathLike[str] | Mapping[str, Any]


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
    if isinstance(source, str | os.PathLike):
        names = [part for name in (secret, *wanted) for part in str(name).split(",")]
        sheet = _with_header_of_labels(read_sheet(Path(source), names))
    elif hasattr(source, "keys"):
        sheet = sheet_of(source, "samples")
    else:
        raise InputError("samples", "must be a file, a DataFrame, or a dict of columns by name.")
    own = sheet.column(secret)
    columns = [c for name in wanted for c in _columns(sheet, name)] or [
        c for c in range(sheet.width) if c != own
    ]
    if own in columns or not columns:
        raise InputError(
            str(sheet.path),
            f"the observation must be columns other than the secret's, {sheet.name(own)}. "
            "Name them with --observed.",
        )
    name = sheet.header[own] if sheet.header else f"column {own + 1}"
    return Samples(
        str(sheet.path),
        name,
        sheet.labels(own),
        [_observed(sheet, c) for c in dict.fromkeys(columns)],
    )


def _with_header_of_labels(sheet: Sheet) -> Sheet:
    """With no numbers to go by, a first row is a header if none of its cells comes again."""
    first, rest = sheet.rows[0], sheet.rows[1:]
    if sheet.header or not rest or any(map(looks_numeric, first)):
        return sheet
    if any(cell == own for row in rest for cell, own in zip(row, first, strict=False)):
        return sheet
    return replace(sheet, header=first, rows=rest, lines=sheet.lines[1:])


def _columns(sheet: Sheet, name: Column) -> list[int]:
    """One column, a list with commas, a range FIRST:LAST, or all channels of a vector."""
    if isinstance(name, str) and sheet.find(name) is None:
        if "," in name:
            return [column for part in name.split(",") for column in _columns(sheet, part)]
        if ":" in name:
            first, last = (sheet.column(end) for end in name.split(":", 1))
            if last < first:
                raise InputError("observed", f"{shown(name)} runs backwards. Write FIRST:LAST.")
            return list(range(first, last + 1))
        if channels := [
            c for c, h in enumerate(sheet.header or ()) if folded(h).startswith(folded(f"{name}["))
        ]:
            return channels
    return [sheet.column(name)]


def _observed(sheet: Sheet, column: int) -> Array:
    """A stray word among many different numbers is a fault, not a category."""
    values = sheet.labels(column)
    if is_text(values):
        distinct = set(values.tolist())
        if sum(map(looks_numeric, distinct)) > max(10, len(distinct) / 2):
            return sheet.numbers(column)
    return values
