"""Lists that a study file keeps beside it: `{ file = "NAME.npy" }`, perhaps with labels."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, shown, suggest
from leakgauge.files.disk import read_bytes
from leakgauge.model.table import Table, as_numbers, is_list
from leakgauge.model.values import as_values
from leakgauge.numerics import Values

_SIDES = ("rows", "columns")
_OF_VARIABLE = ("values", "truth", "prior")
_Place = tuple[Any, Any, str]
"""A table or a list, a key of it, and how a message names that."""


@dataclass
class ArrayFiles:
    folder: Path
    digests: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that was read."""
    _arrays: dict[str, Values] = field(default_factory=dict)

    def fill_in(self, keys: dict[str, Any]) -> None:
        """Put what the files hold in place of their names."""
        for owner, key, where in _places(keys):
            if _names_file(owner[key]):
                try:
                    owner[key] = self._contents(owner[key], owner is keys.get("constants"))
                except InputError as error:
                    raise type(error)(where, str(error)) from None

    def _contents(self, given: dict[str, Any], is_constant: bool) -> Any:
        for key in given.keys() - {"file", *_SIDES}:
            raise InputError(key, f"is not a known key. {suggest(key, _SIDES)}")
        values = self._read(given["file"])
        if len(given) == 1:
            return values
        values = as_numbers(values, "a vector or a matrix of numbers")
        rows, columns = (self._labels(given, side, values) for side in _SIDES)
        if values.ndim == 1 and rows is not None and not is_constant:
            return dict(zip(rows.tolist(), values.tolist(), strict=True))
        return Table(values, rows, columns)

    def _labels(self, given: dict[str, Any], side: str, values: Values) -> Values | None:
        if side not in given:
            return None
        labels = self._read(given[side]["file"]) if _names_file(given[side]) else given[side]
        count = (*values.shape, 0)[_SIDES.index(side)]
        if not is_list(labels) or len(labels) != count or not count:
            found = f"{given['file']} has {count:,} {side}"
            raise InputError(side, f"is {shown(labels)}, and {found}. List one label for each.")
        try:
            return np.asarray(as_values(labels))
        except InputError as error:
            raise type(error)(side, error.message) from None

    def _read(self, name: str) -> Values:
        from leakgauge.files.tables import read_npy

        if name not in self._arrays:
            path = self.folder / name
            if path.suffix.lower() != ".npy":
                raise InputError(path, "is no .npy file. Name any other kind under [data].")
            data = read_bytes(path, limits.DATA_BYTES)
            self._arrays[name] = read_npy(data, path)
            self.digests[name] = hashlib.sha256(data).hexdigest()
        return self._arrays[name]


def _names_file(given: Any) -> bool:
    """With a number, `file` is a label."""
    return isinstance(given, dict) and isinstance(given.get("file"), str)


def _entries(owner: Any, key: str, where: str = "") -> Iterator[_Place]:
    """Those of one of its tables. `Study` tells of anything that is no table."""
    table = owner.get(key) if isinstance(owner, dict) else None
    if isinstance(table, dict):
        yield from ((table, name, f"{where}.{key}.{name}".removeprefix(".")) for name in table)


def _places(keys: dict[str, Any]) -> Iterator[_Place]:
    """All that may hold a long list."""
    yield from _entries(keys, "constants")
    variables = list(_entries(keys, "variables"))
    for protocols, name, where in _entries(keys, "protocols"):
        variables += _entries(protocols[name], "variables", where)
        yield from _entries(protocols[name], "choices", where)
    for table, name, where in variables:
        own = _entries(table, name, where.removesuffix(f".{name}"))
        yield from (place for place in own if place[1] in _OF_VARIABLE)
    for hoaxes, hoax, _ in _entries(keys, "hoaxes"):
        for changes, name, where in _entries(hoaxes, hoax, "hoaxes"):
            options = changes[name].get("any") if isinstance(changes[name], dict) else None
            if isinstance(options, list):
                yield from ((options, place, f"{where}.any") for place in range(len(options)))
            yield changes, name, where
