"""What an inspector saw: a table with one row for each measurement, or a file for each spectrum."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, listed, shown
from leakgauge.files import doubts
from leakgauge.files.cells import TABLE_TYPES
from leakgauge.files.column_spectrum import HEADINGS, column_spectrum
from leakgauge.files.disk import read_bytes
from leakgauge.files.layout import Layout
from leakgauge.files.separator import Columns
from leakgauge.files.sheet import Sheet
from leakgauge.files.sheet_columns import sheet_of
from leakgauge.files.sheet_file import read_sheet
from leakgauge.files.spectra import PARSERS, Spectrum, read_spectrum
from leakgauge.numerics import Ints, Values

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any]
_MOST_NOTICES = 5
_KNOWN_TYPES = (
    f"Tables are read from {', '.join(TABLE_TYPES)}, and spectra also from {', '.join(PARSERS)}."
)


class Vector(NamedTuple):
    """The one thing that a protocol reveals, where a spectrum can stand for it."""

    name: str
    length: int
    is_counts: bool


class TableRecord:
    def __init__(self, sheet: Sheet) -> None:
        if sheet.header is None:
            raise InputError(sheet.path, "has no header. Add a first row with the revealed names.")
        self.sheet, self.header, self.size = sheet, sheet.header, len(sheet.rows)
        self._used: dict[int, str] = {}
        self._doubts = list(doubts.of_top(sheet))

    def place(self, row: int) -> str:
        return self.sheet.place(row)

    def has(self, name: str) -> bool:
        return self._find(name) is not None or self._find(f"{name}[0]") is not None

    def _find(self, name: str) -> int | None:
        """A study may have both x and X, and one column stands for one of them."""
        column = self.sheet.find(name)
        return None if column is None or self._used.get(column, name) != name else column

    def _column(self, name: str) -> int:
        if (column := self._find(name)) is None:
            raise InputError(
                f"{self.sheet.path}, header row",
                f"has no column {shown(name)}. Its columns are {listed(self.header)}. "
                "Give one for each revealed name.",
            )
        self._used[column] = name
        return column

    def values(self, name: str, as_typed: bool = False) -> Values:
        column = self._column(name)
        return self.sheet.texts(column) if as_typed else self.sheet.labels(column)

    def _columns(self, name: str) -> list[int]:
        """A number's, or those of a vector."""
        return self.sheet.channels(name) if self._find(name) is None else [self._column(name)]

    def filled(self, name: str) -> Ints:
        """The rows that have a value for this name. A name with no column is an error."""
        columns = self._columns(name) or [self._column(name)]
        rows = (any(row[c] for c in columns if c < len(row)) for row in self.sheet.rows)
        return np.flatnonzero(list(rows))

    def take(self, rows: Ints) -> "TableRecord":
        """What is read of these rows counts as read of the whole."""
        part = copy(self)
        part.sheet, part.size = self.sheet.take(rows.tolist()), len(rows)
        return part

    def items(self) -> Values:
        self._doubts += doubts.of_labels(self.sheet, self._column("item"), "item")
        return self.values("item")

    def readings(self, name: str, length: int | None, text: bool) -> Values:
        """[measurements, length or 1]"""
        if length is None:
            column = self._column(name)
            return (self.sheet.texts(column) if text else self.sheet.numbers(column))[:, None]
        found = len(self.sheet.channels(name))
        if found != length:
            raise InputError(
                f"{self.sheet.path}, header row",
                f"has {found:,} channels of {name}, and the study has {length:,}. "
                f"Give the columns {name}[0] to {name}[{length - 1}].",
            )
        return np.hstack([self.readings(f"{name}[{entry}]", None, text) for entry in range(length)])

    def notices(self) -> list[str]:
        ignored = [self.header[c] or c + 1 for c in range(self.sheet.width) if c not in self._used]
        notices = [f"These columns were ignored: {listed(ignored)}."] if ignored else []
        if self.sheet.width == 1 and self.sheet.gaps:
            notices.append(f"Empty rows were skipped: {listed(self.sheet.gaps)}.")
        return [*self.sheet.doubts, *self._doubts, *notices]


@dataclass
class SpectraRecord:
    """One measurement of the protocol's only vector from each file."""

    paths: list[Path]
    spectra: list[Spectrum]

    @property
    def size(self) -> int:
        return len(self.paths)

    def place(self, row: int) -> str:
        return str(self.paths[row])

    def has(self, name: str) -> bool:
        return False

    def filled(self, name: str) -> Ints:
        return np.arange(self.size)

    def take(self, rows: Ints) -> "SpectraRecord":
        return SpectraRecord([self.paths[r] for r in rows], [self.spectra[r] for r in rows])

    def values(self, name: str, as_typed: bool = False) -> Values:
        raise KeyError(name)

    def readings(self, name: str, length: int | None, text: bool) -> Values:
        return np.array([spectrum.counts for spectrum in self.spectra])

    def notices(self) -> list[str]:
        found = [warning for spectrum in self.spectra for warning in spectrum.warnings]
        more = len(found) - _MOST_NOTICES
        return found[:_MOST_NOTICES] + [f"There are {more:,} more such warnings."] * (more > 0)


Record = TableRecord | SpectraRecord


def read_record(
    source: Source, layout: Layout, names: Collection[str], vector: Vector | None
) -> Record:
    """`names` are those that the header may hold."""
    if hasattr(source, "keys"):
        return TableRecord(sheet_of(source, "data", layout))
    if isinstance(source, str) or not isinstance(source, Iterable):
        source = [source]
    given = list(source)
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("data", "must be a file, several spectrum files, or columns by name.")
    paths = [Path(path) for path in given]
    if all(path.suffix.lower() in PARSERS for path in paths):
        layout.check_unused(paths[0], f"a {paths[0].suffix} file")
    spectra = []
    for path in paths:
        found = _read_file(path, layout, names, vector)
        if isinstance(found, Spectrum):
            spectra.append(found)
        elif len(paths) == 1:
            return found
        else:
            raise InputError(
                path,
                "is a table of measurements, and several files must all be spectra. "
                "Join tables into one.",
            )
    return SpectraRecord(paths, spectra)


def _read_file(
    path: Path, layout: Layout, names: Collection[str], vector: Vector | None
) -> TableRecord | Spectrum:
    data, suffix = read_bytes(path, limits.DATA_BYTES), path.suffix.lower()
    if suffix in PARSERS:
        return _spectrum(data, path, vector)
    wanted = [*names, *(f"{name}[0]" for name in names)]
    if vector is not None:  # enough channels to outrank a title that holds one of the headings
        wanted += [*HEADINGS, *(f"{vector.name}[{entry}]" for entry in range(len(HEADINGS)))]
    is_known = suffix in (*TABLE_TYPES, ".xlsm", ".dat", "")
    try:
        # Counts are whole, so 0,5 is a channel and its counts.
        columns: Columns = "counts" if vector and vector.is_counts else "any"
        sheet = read_sheet(path, layout, wanted, data=data, columns=columns)
        if is_known and vector is not None and not sheet.channels(vector.name):
            return column_spectrum(sheet, vector.name, vector.length)
        if not is_known and not _has_any(sheet, names):
            raise InputError(path, "has no header with the revealed names.")
        return TableRecord(sheet)
    except InputError as error:
        if is_known or isinstance(error, TooLargeError):
            raise
        raise InputError(
            path, f"is of no known type. {_KNOWN_TYPES} Tried as a table: {error}"
        ) from None


def _has_any(sheet: Sheet, names: Collection[str]) -> bool:
    return any(sheet.channels(name) or sheet.find(name) is not None for name in names)


def _spectrum(data: bytes, path: Path, vector: Vector | None) -> Spectrum:
    if vector is None:
        raise InputError(
            path,
            "spectrum files give one vector, and the protocol reveals something else. "
            "Use a table with a column for each revealed name and channel.",
        )
    spectrum = read_spectrum(data, path)
    if len(spectrum.counts) != vector.length:
        raise InputError(
            path,
            f"has {len(spectrum.counts):,} channels, and {vector.name} has {vector.length:,} in "
            "the study. Give a spectrum with the study's binning.",
        )
    return spectrum
