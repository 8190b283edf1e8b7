"""What an inspector saw: a table with one row for each measurement, or spectrum files."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.disk import read_bytes
from leakgauge.files.sheet import Sheet, read_sheet, sheet_of
from leakgauge.files.spectra import PARSERS, read_spectrum
from leakgauge.numerics import Array

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any]


class TableRecord:
    def __init__(self, sheet: Sheet) -> None:
        if sheet.header is None:
            raise InputError(
                str(sheet.path), "has no header. Add a first row with the revealed names."
            )
        self.sheet, self.header, self.size = sheet, sheet.header, len(sheet.rows)
        self._used: dict[int, str] = {}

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

    def values(self, name: str, as_typed: bool = False) -> Array:
        column = self._column(name)
        return self.sheet.texts(column) if as_typed else self.sheet.labels(column)

    def readings(self, name: str, length: int | None, text: bool) -> Array:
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
        return notices


@dataclass
class SpectraRecord:
    paths: list[Path]
    taken_as: str | None = None

    @property
    def size(self) -> int:
        return len(self.paths)

    def place(self, row: int) -> str:
        return str(self.paths[row])

    def has(self, name: str) -> bool:
        return False

    def values(self, name: str, as_typed: bool = False) -> Array:
        raise InputError(
            self.place(0),
            f"spectrum files give one vector, and the protocol also reveals or needs {name}. "
            "Use a table with a column for each revealed name and channel.",
        )

    def readings(self, name: str, length: int | None, text: bool) -> Array:
        if length is None or self.taken_as is not None:
            return self.values(name)
        self.taken_as, spectra = name, []
        for path in self.paths:
            spectra.append(read_spectrum(read_bytes(path, limits.DATA_BYTES), path))
            if len(spectra[-1]) != length:
                raise InputError(
                    str(path),
                    f"has {len(spectra[-1]):,} channels, and {name} has {length:,} in the study. "
                    "Give a spectrum with the study's binning.",
                )
        return np.array(spectra)

    def notices(self) -> list[str]:
        return []


Record = TableRecord | SpectraRecord


def read_record(source: Source, names: Collection[str]) -> Record:
    """`names` are those that the header may hold."""
    if hasattr(source, "keys"):
        return TableRecord(sheet_of(source, "data"))
    if isinstance(source, str) or not isinstance(source, Iterable):
        source = [source]
    given = list(source)
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("data", "must be a file, several spectrum files, or columns by name.")
    paths = [Path(path) for path in given]
    if all(path.suffix.lower() in PARSERS for path in paths):
        return SpectraRecord(paths)
    if len(paths) > 1:
        raise InputError(
            "data",
            f"is several files, which must all be spectra ({listed(PARSERS)}). "
            "Join tables into one.",
        )
    return TableRecord(read_sheet(paths[0], [*names, *(f"{name}[0]" for name in names)]))
